#include "plan/plan_analysis.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <span>

#include "base/sizes/assumptions.hpp"
#include "base/types/overloaded.hpp"

namespace fusile::runtime {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();
// Starting a step takes a microsecond or two.
constexpr double work_per_command = 1 << 13;

// Of the steps that are not loops, with each pass counted. Both arms of a branch count.
double sum_over_passes(std::span<const Step> steps, const auto& cost_of) {
    double total = 0;
    for (std::size_t i = 0; i < steps.size(); ++i) {
        const auto* loop = std::get_if<LoopStep>(&steps[i]);
        if (loop == nullptr) {
            total += cost_of(steps[i]);
            continue;
        }
        if (loop->condition >= 0) return unbounded;
        if (loop->count > 0) {
            total += static_cast<double>(loop->count.value()) *
                     sum_over_passes(steps.subspan(i + 1, loop->length), cost_of);
        }
        i += loop->length;
    }
    return total;
}

double product_of(auto... factors) { return (1.0 * ... * static_cast<double>(factors)); }

double work_of(const LibraryCall& call) {
    return std::visit(
        Overloaded{
            [](const MatmulCall& x) { return product_of(x.batches, x.rows, x.columns, x.depth); },
            [](const ConvCall& x) {
                const Convolution& shape = x.shape;
                double work = product_of(shape.images, shape.groups, shape.inputs_per_group,
                                         shape.outputs_per_group);
                for (const auto& axis : shape.axes) work *= product_of(axis.output, axis.window);
                return work;
            }},
        call);
}

}  // namespace

double count_commands(const Plan& plan) {
    return sum_over_passes(plan.steps, [](const Step& step) {
        const bool needs_host = std::holds_alternative<BranchStep>(step) ||
                                std::holds_alternative<FactorStep>(step) ||
                                std::holds_alternative<CollectiveStep>(step);
        return needs_host ? unbounded : 1.0;
    });
}

double count_repeated_steps(const Plan& plan) {
    return sum_over_passes(plan.steps, [](const Step&) { return 1.0; }) -
           static_cast<double>(plan.steps.size());
}

double estimate_work(const Plan& plan) {
    return sum_over_passes(plan.steps, [](const Step& step) {
        double work = work_per_command;
        if (const auto* factor = std::get_if<FactorStep>(&step)) {
            const FactorCall& x = factor->call;
            work += product_of(x.batches, x.rows, x.columns, std::min(x.rows, x.columns));
        }
        if (const auto* launch = std::get_if<LaunchStep>(&step))
            work += static_cast<double>(launch->work.value());
        if (const auto* library = std::get_if<LibraryStep>(&step))
            work += work_of(map_sizes(library->call, example_of));
        return work;
    });
}

OverwrittenInputs overwritten_inputs(const Plan& plan) {
    int first_step = 0;
    std::set<int> written;
    const auto add = [&](std::span<const int> slots) {
        for (const int slot : slots) {
            if (slot < plan.input_count) written.insert(slot);
        }
    };
    const auto add_launch = [&](const LaunchStep& launch) {
        const std::vector<bool>& writes = plan.kernels[launch.kernel].writes;
        for (std::size_t i = 0; i < writes.size(); ++i) {
            if (writes[i]) add({&launch.slots[i], 1});
        }
    };
    for (const Step& step : plan.steps) {
        std::visit(Overloaded{add_launch,
                              [&](const ClearStep& x) {
                                  add({&x.slot, 1});
                              },
                              [&](const LibraryStep& x) { add(std::span(x.slots).last(1)); },
                              [&](const FactorStep& x) { add(std::span(x.slots).subspan(1)); },
                              [&](const CollectiveStep& x) { add(std::span(x.slots).last(1)); },
                              [&](const LoopStep& x) {
                                  for (const auto& both : x.carried) {
                                      if (both[0] != both[1]) add(both);
                                  }
                              },
                              [](const BranchStep&) {}},
                   step);
        if (written.empty()) ++first_step;
    }
    return {{written.begin(), written.end()}, first_step};
}

}  // namespace fusile::runtime
