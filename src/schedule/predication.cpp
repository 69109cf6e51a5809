#include "schedule/predication.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::schedule {
namespace {

constexpr int condition_slot = 0;

lang::Array add_buffer(runtime::LaunchStep& launch, int slot, DType dtype, ir::Space space) {
    launch.slots.push_back(slot);
    launch.writes.push_back(space == ir::Space::output);
    return lang::Array({.dtype = dtype, .space = space});
}

lang::Expr load_condition(runtime::LaunchStep& launch) {
    return add_buffer(launch, condition_slot, bool_, ir::Space::input).load(0);
}

void predicate(ir::Kernel& kernel, runtime::LaunchStep& launch) {
    ir::Kernel predicated = lang::trace_kernel(kernel.name, kernel.group_size, [&] {
        ir::Kernel& fresh = lang::builder().kernel();
        fresh.arrays = kernel.arrays;
        fresh.arguments = kernel.arguments;
        lang::when(load_condition(launch), [&] { lang::Copier(kernel).copy_block(kernel.body); });
    });
    predicated.float_mode = kernel.float_mode;
    kernel = std::move(predicated);
}

struct MovingValue {
    runtime::LoopStep::Carried slots;
    DType dtype;
};

// A pass that does not run must still leave the state in the slots that the next one reads.
void add_idle_pass(Draft& body, std::span<const MovingValue> values, const Target& target) {
    const int group_size = cooperating_group_size(target);
    runtime::LaunchStep launch{.kernel = static_cast<int>(body.kernels.size()),
                               .groups = 1,
                               .slots = {},
                               .arguments = {},
                               .scalars = {}};
    body.kernels.push_back(lang::trace_kernel("idle_pass", group_size, [&] {
        const lang::Expr i = lang::group_id(int32) * group_size + lang::local_id(int32);
        const lang::Expr holds = load_condition(launch);
        for (const auto& [slots, dtype] : values) {
            const Dim length = body.plan.slot_bytes[slots.current] / bytes_of(dtype);
            launch.groups = Dim::max(launch.groups, ceil_div(length, group_size));
            launch.arguments.push_back(length);
            const lang::Expr copies = i < lang::argument(int32) && !holds;
            const lang::Expr value =
                slots.current == condition_slot
                    ? holds
                    : add_buffer(launch, slots.current, dtype, ir::Space::input).load(i, copies);
            add_buffer(launch, slots.next, dtype, ir::Space::output).store(i, value, copies);
        }
    }));
    StepReport& report = body.reports.emplace_back();
    report.kernel.name = body.kernels.back().name;
    report.kernel.schedule = "elementwise";
    report.kernel.ops = {"copy"};
    report.layout = {"{} group{s} of {}, which keep the state once the loop has ended",
                     {launch.groups, group_size}};
    body.plan.steps.emplace_back(std::move(launch));
}

}  // namespace

std::optional<Draft> predicate_passes(Draft body, int passes, const Target& target) {
    constexpr std::int64_t max_copied_bytes = 1 << 30;
    runtime::Plan& plan = body.plan;
    std::map<int, DType> dtypes;  // by slot
    for (runtime::Step& step : plan.steps) {
        auto* launch = std::get_if<runtime::LaunchStep>(&step);
        if (launch == nullptr || std::ssize(launch->slots) == target.max_buffers ||
            std::ranges::count(launch->slots, condition_slot) != 0)
            return std::nullopt;
        ir::Kernel& kernel = body.kernels[launch->kernel];
        for (auto slot = launch->slots.begin(); const ir::Array& array : kernel.arrays) {
            if (is_buffer(array.space)) dtypes[*slot++] = array.dtype;
        }
        predicate(kernel, *launch);
    }

    runtime::LoopStep loop;
    loop.count = passes;
    std::vector<MovingValue> moving;
    for (int current = 0; const int next : plan.outputs) {
        loop.carried.push_back({current, next});
        if (next == current++) continue;
        if (!dtypes.contains(next) || !assume_at_most(plan.slot_bytes[next], max_copied_bytes))
            return std::nullopt;
        moving.push_back({loop.carried.back(), dtypes.at(next)});
    }
    const std::size_t values_per_kernel = (target.max_buffers - 1) / 2;
    for (std::size_t first = 0; first < moving.size(); first += values_per_kernel)
        add_idle_pass(
            body,
            std::span(moving).subspan(first, std::min(values_per_kernel, moving.size() - first)),
            target);

    loop.body = std::exchange(plan.steps, {});
    plan.steps.emplace_back(std::move(loop));
    std::iota(plan.outputs.begin(), plan.outputs.end(), 0);
    return body;
}

}  // namespace fusile::schedule
