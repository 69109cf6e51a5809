#include "schedule/sequential_loop.hpp"

#include "base/types/error.hpp"
#include "loops/lower/lower_sequential.hpp"
#include "schedule/contractions.hpp"
#include "schedule/cost/limits.hpp"
#include "schedule/flops.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/loop_body.hpp"
#include "schedule/policy/sequential.hpp"

namespace fusile::schedule {
namespace {

// The mode of all the ops that compute. Fails if they were called under different options.
std::optional<FloatMode> common_float_mode(const Program& body, std::span<const int> operations) {
    std::optional<Numerics> common;
    for (const int number : operations) {
        const Operation& operation = body.operations[number];
        if (operation.operands.empty() || is_view(operation.primitive)) continue;
        if (common && !common->rounds_like(operation.origin.numerics)) return std::nullopt;
        common = operation.origin.numerics;
    }
    return common ? FloatMode{common->flush_subnormals, common->fast_math} : FloatMode();
}

// The body's inputs alone. Each carried value stays in its buffer, until an output says otherwise.
Program inputs_of(const Program& body, int carried) {
    Program program;
    for (const Operation& operation : body.operations) {
        if (graph::is<graph::Input>(operation.primitive))
            program.copy(operation, body.result_types(operation));
    }
    for (ValueId input = 0; input < carried; ++input) program.outputs.push_back(input);
    return program;
}

// Adds the kernels that tell the host whether any row is unfinished.
void plan_any_flag(const Program& body, const Operation& any, int flags_slot,
                   const BodyPlanner& planner, PlanWriter& writer) {
    Program program;
    const ValueId flags = program.add(graph::Input(), {}, {body.type(any.operands[0])});
    program.outputs = {program.add(any.primitive, {flags}, body.result_types(any), any.origin)};

    Draft draft = planner.plan(program, {});
    std::vector<int> slots = {flags_slot};
    for (int slot = 1; slot < std::ssize(draft.plan.slot_bytes); ++slot) {
        slots.push_back(slot == draft.plan.outputs[0]
                            ? writer.slot_of(0)
                            : writer.new_slot(draft.plan.slot_bytes[slot]));
    }
    std::ranges::move(writer.adopt(std::move(draft), slots),
                      std::back_inserter(writer.plan().steps));
}

StepReport report_of(const ScheduledLoop& loop) {
    const auto& [nest, schedule] = loop;
    StepReport report;
    report.kernel.schedule = nest.is_unrolled ? "loop in registers" : "loop in a group";
    report.layout = nest.count ? SizedText("{} step{s}", {*nest.count}) : SizedText("steps");
    report.layout += {" in order, {} row{s} in parallel; ", {nest.rows}};
    report.layout += describe_groups(schedule.groups(nest), schedule.stages[0].group_size());
    report.transforms = schedule.text();
    for (const LoopTensor& tensor : nest.tensors) {
        if (tensor.role == LoopTensor::Role::temporary) continue;
        if (tensor.is_cached() || !tensor.is_written()) report.bytes_read += tensor.type.bytes();
        if (tensor.is_written()) report.bytes_written += tensor.type.bytes();
    }
    return report;
}

}  // namespace

std::optional<Draft> plan_sequential_loop(const graph::Operation& operation, FirstNumbers first,
                                          const BodyPlanner& planner, const Target& target,
                                          runtime::LoopStep& step) {
    const auto& control = std::get<graph::Control>(operation.primitive);
    if (control.carried != operation.result_count) return std::nullopt;
    const Program body = expand_contractions(*control.bodies[0], {}, target);
    // A user's own loops could run past the device's limit.
    const auto is_unbounded = [&](const Operation& x) {
        return target.limits_loops() && watches_loops(x.primitive);
    };
    if (std::ranges::any_of(body.operations, is_unbounded)) return std::nullopt;
    const std::optional<BuiltLoop> built = build_loop_body(control, body, target);
    if (!built || built->nest.scalar_count() > target.max_arguments / 2) return std::nullopt;
    const std::optional<FloatMode> float_mode = common_float_mode(body, built->operations);
    const std::optional<ScheduledLoop> loop =
        schedule_loop(built->nest, target, planner.reschedule);
    if (!float_mode || !loop) return std::nullopt;
    require_supported(body, {{}, built->operations}, target);

    const auto& [nest, schedule] = *loop;
    const int counter = step.counter.value_or(runtime::LoopStep::unnamed_counter);
    auto [kernel, launch] =
        lower_sequential(fmt::format("fused_{}", operation.origin.op), nest, schedule, target,
                         planner.number(body, first), counter);
    const auto buffers = std::ranges::count_if(kernel.arrays, ir::is_buffer, &ir::Array::space);
    // Where subgroup ops are emulated, they go through shared memory too.
    const bool exchanges = !target.features.subgroup_ops && contains(kernel, ir::Kind::shuffle_xor);
    const std::int64_t shared_bytes =
        ir::shared_bytes(kernel) + (exchanges ? exchange_bytes * kernel.group_size : 0);
    if (buffers > target.max_buffers || shared_bytes > target.shared_bytes ||
        !assume_at_most(launch.groups, target.max_groups))
        return std::nullopt;

    Program interface = inputs_of(body, control.carried);
    std::vector<ValueId> bound;
    for (const LoopTensor& tensor : nest.tensors) {
        if (tensor.role != LoopTensor::Role::temporary) bound.push_back(tensor.value);
        if (nest.is_double_buffered(tensor))
            bound.push_back(interface.outputs[tensor.value] =
                                interface.add(graph::Empty(), {}, {tensor.type}));
    }
    PlanWriter writer(interface);
    for (const ValueId value : bound) launch.slots.push_back(writer.slot_of(value));
    if (std::ranges::any_of(nest.stages, &Nest::checks_indices)) {
        writer.plan().status_slot =
            writer.new_slot((first.check + body.check_count) * bytes_of(int32));
        launch.slots.push_back(*writer.plan().status_slot);
    }
    StepReport report = report_of(*loop);
    report.kernel.name = kernel.name;
    report.kernel.ops = names_of(body, built->operations);
    if (operation.origin.site.line != 0) report.kernel.line = to_string(operation.origin.site);
    if (nest.count) {
        step.count = ceil_div(*nest.count, schedule.passes.find<ChunkPasses>()->passes);
        step.counter = counter;
        // The mean of its launches. A loop with a condition has no count to give.
        report.flops = flops_of(body, built->operations) * *nest.count / Dim::max(step.count, 1);
    }
    writer.set_float_mode(*float_mode);
    writer.add(std::move(kernel), std::move(launch), std::move(report));
    if (built->any_flag) {
        // Flags that the rows share end in a buffer of their own.
        const ValueId last_flags = interface.outputs[nest.tensors[nest.condition].value];
        plan_any_flag(body, body.operations[*built->any_flag], writer.slot_of(last_flags), planner,
                      writer);
    }

    step.has_long_passes = !nest.count || !known_equal(step.count, 1);
    return std::move(writer).finish();
}

}  // namespace fusile::schedule
