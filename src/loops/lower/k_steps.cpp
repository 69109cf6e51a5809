#include "loops/lower/k_steps.hpp"

#include "kernel/dsl/control.hpp"

namespace fusile::loops {

using lang::Expr;

KSteps::KSteps(const Tensorise& tiling, Arguments& arguments)
    : axes_(tiling.k_axes), lanes_(tiling.threads_across()) {
    if (axes_.run) periods_in_a_run_ = arguments.divisor(*axes_.run / axes_.period());
}

void KSteps::for_each_period(Expr first, Expr end, const Body& body) const {
    const int period = axes_.period();
    first = first / period;
    end = end / period;
    if (!periods_in_a_run_)
        return lang::loop(first, end, 1, [&](Expr i) { body(steps_of(i * period, 0, i)); });
    const Divisor& length = *periods_in_a_run_;
    lang::loop(length.quotient(first), length.quotient(end - 1) + 1, 1, [&](Expr run) {
        const Expr start = run * length.size();
        lang::loop(maximum(first - start, 0), minimum(end - start, length.size()), 1,
                   [&](Expr i) { body(steps_of((start + i) * period, run, i)); });
    });
}

std::vector<KStep> KSteps::steps_of(Expr first, Expr run, Expr period) const {
    std::vector<KStep> steps = {{first, true, {{GemmLoop::run, run}, {GemmLoop::period, period}}}};
    int stride = axes_.period();
    for (int axis = 0; const int extent : axes_.unrolled) {
        const bool has_lanes = axes_.lane_axis == axis;
        const Loop loop{GemmLoop::first_unrolled + axis++};
        const Expr start =
            has_lanes ? lang::local_id(first.dtype()) : lang::constant(0, first.dtype());
        stride /= extent;
        for (const KStep& outer : std::exchange(steps, {})) {
            for (int position = 0; position < extent; position += has_lanes ? lanes_ : 1) {
                KStep& step = steps.emplace_back(outer);
                step.number = outer.number + (start + position) * stride;
                step.axes.push_back({loop, start + position});
                step.advanced |= position > 0 ? only(loop) : 0;
            }
        }
    }
    return steps;
}

KStep KSteps::numbered(Expr number) const {
    const Expr period = number / axes_.period();
    const auto& length = periods_in_a_run_;
    KStep step{number,
               true,
               {{GemmLoop::run, length ? length->quotient(period) : 0},
                {GemmLoop::period, length ? length->remainder(period) : period}}};
    for (int axis = 0, stride = axes_.period(); const int extent : axes_.unrolled) {
        stride /= extent;
        step.axes.push_back({Loop{GemmLoop::first_unrolled + axis++}, number / stride % extent});
    }
    return step;
}

KStep KSteps::moved(KStep step, Expr from, Expr to) const {
    step.number = step.number + (to - from);
    from = from / axes_.period();
    to = to / axes_.period();
    Expr& run = step.axes[0].position;
    Expr& period = step.axes[1].position;
    if (const auto& length = periods_in_a_run_) {
        run = run + (length->quotient(to) - length->quotient(from));
        period = period + (length->remainder(to) - length->remainder(from));
    } else {
        period = period + (to - from);
    }
    return step;
}

}  // namespace fusile::loops
