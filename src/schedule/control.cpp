// A body is planned by itself. Its slots then become the outer plan's, so that its temporaries
// share memory with all the others.

#include "schedule/control.hpp"

#include "schedule/fusion/loop_body.hpp"
#include "schedule/paging.hpp"
#include "schedule/policy/residency.hpp"
#include "schedule/predication.hpp"
#include "schedule/sequential_loop.hpp"

namespace fusile::schedule {
namespace {

constexpr int unmapped = -1;

// Where it pays, this makes a body that runs many passes, and a loop that repeats that.
void batch_passes(const graph::Operation& operation, const Target& target, Draft& body,
                  runtime::LoopStep& loop) {
    const auto& control = std::get<graph::Control>(operation.primitive);
    // Nothing tells how long a user's kernel or a loop of theirs takes.
    const auto is_users = [](const graph::Operation& x) {
        return graph::is<graph::Launch>(x.primitive) || watches_loops(x.primitive);
    };
    if (control.carried != operation.result_count ||
        std::ranges::any_of(control.bodies[0]->operations, is_users))
        return;
    const PlannedLoop planned{fmt::format("fused_{}", operation.origin.op), body,
                              loop.condition ? std::nullopt : std::optional(loop.count),
                              loop.counter};
    const std::optional<Residency> residency = choose_residency(planned, target);
    if (auto resident = residency ? make_resident(planned, *residency, target) : std::nullopt) {
        body = std::move(*resident);
        loop.has_long_passes = true;
        if (loop.condition) return;
        loop.count = ceil_div(loop.count, residency->passes_per_launch);
        loop.counter = loop.counter.value_or(runtime::LoopStep::unnamed_counter);
    } else if (const int passes = passes_between_waits(planned, target); passes > 1) {
        if (auto predicated = predicate_passes(body, passes, target)) body = std::move(*predicated);
    }
}

}  // namespace

void plan_control(const graph::Program& program, const graph::Operation& operation,
                  FirstNumbers first, const BodyPlanner& planner, const Target& target,
                  const Options& options, PlanWriter& writer) {
    const auto& control = std::get<graph::Control>(operation.primitive);
    std::vector<int> operands;
    for (const graph::ValueId operand : operation.operands)
        operands.push_back(writer.slot_of(program.before_reshapes(operand)));

    runtime::LoopStep loop;
    loop.count = control.count;
    if (control.kind == graph::Control::Kind::conditional) loop.condition = operands[0];
    if (const std::optional<int> counter = counter_of(*control.bodies[0]))
        loop.counter = first.scalar + control.bodies[0]->operations[*counter].first_scalar.value();
    std::vector<runtime::Region> regions;
    for (const auto& body : control.bodies) {
        // A kernel that runs many passes binds all the body's tensors at once.
        const bool joins = options.fuse && !has_pages(*body, target);
        std::optional<Draft> by_rows =
            joins ? plan_sequential_loop(operation, first, planner, target, loop) : std::nullopt;
        Draft draft = by_rows ? std::move(*by_rows) : planner.plan(*body, first);
        if (joins && !by_rows) batch_passes(operation, target, draft, loop);
        first.scalar += body->scalar_count;
        first.check += body->check_count;

        const runtime::Plan& inner = draft.plan;
        std::vector<int> slots = operands;
        slots.resize(inner.slot_bytes.size(), unmapped);
        if (inner.status_slot) slots[*inner.status_slot] = *writer.plan().status_slot;
        for (int result = control.carried; result < operation.result_count; ++result)
            slots[inner.outputs[result]] = writer.slot_of(operation.first_result + result);
        for (std::size_t slot = 0; slot < slots.size(); ++slot) {
            if (slots[slot] == unmapped) slots[slot] = writer.new_slot(inner.slot_bytes[slot]);
        }
        for (int result = 0; result < control.carried; ++result)
            loop.carried.push_back({operands[result], slots[inner.outputs[result]]});
        regions.push_back(writer.adopt(std::move(draft), slots));
    }

    if (control.kind == graph::Control::Kind::branch) {
        writer.plan().steps.emplace_back(
            runtime::BranchStep{operands[0], std::move(regions[0]), std::move(regions[1])});
    } else {
        loop.body = std::move(regions[0]);
        writer.plan().steps.emplace_back(std::move(loop));
    }
}

}  // namespace fusile::schedule
