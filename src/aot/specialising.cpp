#include "aot/specialising.hpp"

#include <set>

namespace fusile::aot {
namespace {

void specialise_launch(runtime::LaunchStep& launch, ir::Kernel& kernel,
                       std::span<const Number> scalars, std::span<const std::uint64_t> literals,
                       const std::set<int>& counters) {
    std::map<std::uint64_t, int> kept;  // from an argument's old number to its new one
    std::vector<runtime::ScalarBinding> bindings;
    std::vector<DType> dtypes;
    for (const auto [argument, scalar] : launch.scalars) {
        launch.arguments[argument] =
            scalar < std::ssize(scalars) ? scalars[scalar].bits : literals[scalar - scalars.size()];
        if (!counters.contains(scalar)) continue;
        bindings.push_back({kept[argument] = static_cast<int>(bindings.size()), scalar});
        dtypes.push_back(kernel.arguments[argument]);
    }
    for (ir::Instruction& x : kernel.instructions) {
        if (x.kind != ir::Kind::argument) continue;
        if (const auto found = kept.find(x.immediate); found != kept.end()) {
            x.immediate = found->second;
        } else {
            x.kind = ir::Kind::constant;
            x.immediate = Number::from_bits(x.dtype, launch.arguments[x.immediate].value()).bits;
        }
    }
    launch.arguments.assign(bindings.size(), 0);
    launch.scalars = std::move(bindings);
    kernel.arguments = std::move(dtypes);
}

}  // namespace

void specialise(schedule::Draft& draft, std::span<const Number> scalars) {
    std::set<int> counters;
    for (runtime::Step& step : draft.plan.steps) {
        if (const auto* loop = std::get_if<runtime::LoopStep>(&step))
            counters.insert(loop->counter);
        if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
            specialise_launch(*launch, draft.kernels[launch->kernel], scalars, draft.plan.literals,
                              counters);
    }
}

}  // namespace fusile::aot
