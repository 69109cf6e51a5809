#include "schedule/launch.hpp"

#include "kernel/passes/user_kernels.hpp"
#include "schedule/cost/limits.hpp"
#include "schedule/loop_watch.hpp"

namespace fusile::schedule {

void plan_launch(const graph::Program& program, int operation, const Numbering& numbering,
                 const Target& target, PlanWriter& writer) {
    const graph::Operation& node = program.operations[operation];
    const auto& launch = std::get<graph::Launch>(node.primitive);
    const graph::UserKernel& kernel = *launch.kernel;
    require_launchable(kernel.name, launch.groups, 0, target);
    require_supported(kernel.code, "kernel " + kernel.name, target);

    lower::CheckedKernel checked{kernel.code, {}};
    if (kernel.is_portable) {
        checked = lower::add_checks(kernel.code, kernel.name, target);
        checked.code = lower::fit_to_target(std::move(checked.code), kernel.name,
                                            kernel.checked_accesses, target);
    }
    ir::Kernel& code = checked.code;

    const Estimate work = ir::cost_of(code) * code.group_size * Estimate(launch.groups);
    runtime::LaunchStep step = Arguments(int32, 0).launch_of(launch.groups, work);
    StepReport report;
    report.kernel.name = kernel.name;
    report.kernel.schedule = "user kernel";
    report.layout = describe_groups(launch.groups, launch.group_size);
    for (const auto& [operand, result] : kernel.bindings) {
        const graph::ValueId value =
            result ? node.first_result + *result : program.before_reshapes(node.operands[*operand]);
        step.slots.push_back(writer.slot_of(value));
        if (operand) report.bytes_read += program.type(value).bytes();
        if (!result) continue;
        report.bytes_written += program.type(value).bytes();
        report.kernel.reasons.push_back(describe(program, value) +
                                        ": the program's own kernel writes it");
    }
    step.arguments.resize(launch.arguments.size());
    for (int i = 0; i < std::ssize(launch.arguments); ++i) {
        if (std::ranges::count(launch.sizes, i, &graph::SizeArgument::place) == 0)
            step.scalars.push_back({i, numbering.scalars[operation] + i});
    }
    for (const graph::SizeArgument& size : launch.sizes) step.arguments[size.place] = size.value;
    for (const auto& [buffer, dtype] : checked.lengths) {
        step.arguments.push_back(Dim::min(program.type(node.operands[buffer]).size(),
                                          Number::highest(dtype).as_int64()));
    }
    if (checks_indices(node.primitive)) {
        step.slots.push_back(*writer.plan().status_slot);
        step.arguments.emplace_back(numbering.checks[operation]);
    }
    if (kernel.watches_loops && target.limits_loops())
        watch_loops(code, step, *writer.plan().status_slot, {&numbering.checks[operation], 1},
                    target);
    writer.add(std::move(code), std::move(step), std::move(report));
}

}  // namespace fusile::schedule
