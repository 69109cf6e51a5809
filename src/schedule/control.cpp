// A body is planned by itself. Its slots then become the outer plan's, so that its temporaries
// share memory with all the others.

#include "schedule/control.hpp"

namespace fusile::schedule {
namespace {

constexpr int unmapped = -1;

std::optional<int> counter_of(const graph::Program& body, int first_scalar) {
    for (const graph::Operation& operation : body.operations) {
        const auto* constant = std::get_if<graph::Constant>(&operation.primitive);
        if (constant != nullptr && constant->argument)
            return first_scalar + operation.first_scalar.value();
    }
    return std::nullopt;
}

}  // namespace

void plan_control(const graph::Program& program, const graph::Operation& operation,
                  FirstNumbers first, const BodyPlanner& plan_body, PlanWriter& writer) {
    const auto& control = std::get<graph::Control>(operation.primitive);
    std::vector<int> operands;
    for (const graph::ValueId operand : operation.operands)
        operands.push_back(writer.slot_of(program.before_reshapes(operand)));

    runtime::LoopStep loop;
    loop.count = control.count;
    if (control.kind == graph::Control::Kind::conditional) loop.condition = operands[0];
    loop.counter = counter_of(*control.bodies[0], first.scalar);
    std::vector<runtime::Region> regions;
    for (const auto& body : control.bodies) {
        Draft draft = plan_body(*body, first);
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
