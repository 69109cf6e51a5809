#include "transforms/control.hpp"

#include <algorithm>
#include <cmath>

#include <fusile/control_flow.hpp>
#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/regions.hpp"
#include "transforms/numbers.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

Tensor as_condition(const Call& call, const Tensor& x) {
    if (!known_equal(x.count(), 1)) {
        fail<ShapeError>(
            "{}: the condition has shape {}, not one element; reduce it with all or any, or use "
            "where",
            call.op(), format_shape(x.dims()));
    }
    return call.reshape(call.cast(x, bool_), {});
}

Tensors add_structured(const Call& call, const graph::Primitive& primitive, const Tensors& operands,
                       const graph::Subgraph& body, const Types& types) {
    if (types.empty()) return {};
    const Device device = device_of(body, body.program.outputs[0]);
    require_on(call, body, device);
    return add_primitive(call, primitive, operands, types, device);
}

Tensor with_first_axes(const Call& call, const Tensor& x, int dropped, Dims first) {
    first.insert(first.end(), x.dims().begin() + dropped, x.dims().end());
    return call.reshape(x, first);
}

// Checkpoints the scan in runs: the VJP keeps the state before each run, and the states inside only
// one run at a time.
Tensors scan_in_runs(const Call& call, const FlatFunction& body, const Tensors& initial,
                     const Tensors& inputs, const Dim& length, bool is_reversed) {
    constexpr std::int64_t usual_length = 4096;  // for one that has no bound
    const std::int64_t longest = length.bounds().max.value_or(usual_length);
    const auto run = static_cast<std::int64_t>(std::sqrt(static_cast<double>(longest)));
    const Dim runs = length / run;
    const Dim rest = length - runs * run;
    Tensors in_runs;
    Tensors left_over;
    for (const Tensor& x : inputs) {
        in_runs.push_back(with_first_axes(call, narrow(x, 0, is_reversed ? rest : 0, runs * run), 1,
                                          {runs, run}));
        left_over.push_back(narrow(x, 0, is_reversed ? 0 : runs * run, rest));
    }
    const std::size_t carried = initial.size();
    const auto one_run = [&](const Tensors& x) {
        return add_scan_loop(call, body, head(x, carried), tail(x, carried), run, is_reversed);
    };
    const Tensors most = add_scan_loop(call, one_run, initial, in_runs, runs, is_reversed);
    Tensors results = add_scan_loop(call, body, head(most, carried), left_over, rest, is_reversed);
    for (std::size_t i = carried; i < results.size(); ++i) {
        const Tensor stacked = with_first_axes(call, most[i], 2, {runs * run});
        results[i] = is_zero(rest) ? stacked
                                   : concat(is_reversed ? Tensors{results[i], stacked}
                                                        : Tensors{stacked, results[i]});
    }
    return results;
}

Dim common_length(const Call& call, const Tensors& inputs) {
    if (inputs.empty())
        fail<ValueError>("{}: there is no tensor to scan; give a number of steps", call.op());
    for (const Tensor& x : inputs) {
        if (x.ndim() == 0 || x.dim(0) != inputs[0].dim(0)) {
            fail<ShapeError>(
                "{}: the inputs need a first axis of one length, and have shapes {} and {}",
                call.op(), format_shape(inputs[0].dims()), format_shape(x.dims()));
        }
    }
    return inputs[0].dim(0);
}

Device device_of_state(const Tensors& state) {
    return state.empty() ? default_device() : state[0].device();
}

bool may_be_transformed() {
    const TensorTrace* trace = TensorTrace::innermost();
    return trace != nullptr && trace->purpose() != TensorTrace::Purpose::planning;
}

bool is_kept_whole(const Tensors& arguments) {
    return may_be_transformed() || awaits_transform(arguments);
}

// The rules get the function's numbers as it does, and may give their cotangents in any float.
detail::CustomRules taking(const WeakPlaces& numbers, const Call& call, detail::CustomRules rules) {
    const graph::Origin origin = call.origin();
    const auto weakened = [=](const Tensors& x) { return numbers.weakened(Call(origin), x); };
    if (rules.jvp) {
        rules.jvp = [=, rule = rules.jvp](const Tensors& x, const Tensors& y, const Tensors& dx) {
            return rule(weakened(x), y, weakened(dx));
        };
    }
    if (rules.vjp) {
        rules.vjp = [=, rule = rules.vjp](const Tensors& x, const Tensors& y, const Tensors& dy) {
            Tensors cotangents = rule(weakened(x), y, dy);
            return numbers.in_dtypes_of(Call(origin), std::move(cotangents), x);
        };
    }
    if (rules.vmap)
        rules.vmap = [=, rule = rules.vmap](const Tensors& x) { return rule(weakened(x)); };
    return rules;
}

}  // namespace

Tensors add_cond(const Call& call, const Tensor& condition, const FlatFunction& if_true,
                 const FlatFunction& if_false) {
    WeakPlaces numbers;
    const auto reconcile = [&](std::vector<Tensors>& results) {
        numbers = unify_numbers(call, results[0], results[1]);
        require_types(call, "the branches' results", types_of(results[0]), results[1]);
    };
    const Tensors operands{as_condition(call, condition)};
    const Closure closure =
        trace_functions(call, {}, {if_true, if_false}, Tracing::by_types, reconcile);
    return numbers.weakened(
        call, add_structured(call, graph::Cond{{closure.graphs[0], closure.graphs[1]}},
                             joined(operands, closure.captured), closure.body(),
                             output_types(closure.body())));
}

Tensors add_while(const Call& call, const FlatFunction& test, const FlatFunction& body,
                  const Tensors& initial, bool is_masked) {
    const Types types = types_of(initial);
    const auto checked_test = [&](const Tensors& state) {
        return Tensors{as_condition(call, test(state)[0])};
    };
    const auto checked_body = [&](const Tensors& state) {
        Tensors next = body(state);
        require_types(call, "the state and the next", types, next);
        return next;
    };
    const Closure closure = trace_functions(call, initial, {checked_test, checked_body});
    return add_structured(call, graph::While{closure.graphs[0], closure.graphs[1], is_masked},
                          joined(initial, closure.captured), closure.body(), types);
}

Tensors add_scan_loop(const Call& call, const FlatFunction& body, const Tensors& initial,
                      const Tensors& inputs, const Dim& length, bool is_reversed) {
    const Tensors examples = joined(initial, one_of_each(call, inputs));
    const auto checked = [&](const Tensors& arguments) {
        Tensors results = body(arguments);
        require_types(call, "the state and the next", types_of(initial),
                      head(results, std::min(results.size(), initial.size())));
        return results;
    };
    const Closure closure = trace_functions(call, examples, {checked});
    Types types = output_types(closure.body());
    Tensors unchanged = initial;
    for (std::size_t i = initial.size(); i < types.size(); ++i) {
        types[i].shape.insert(types[i].shape.begin(), length);
        unchanged.push_back(
            call.empty(types[i], device_of(closure.body(), closure.body().program.outputs[i])));
    }
    if (is_zero(length)) return unchanged;
    const graph::ScanLoop loop{closure.graphs[0], static_cast<int>(initial.size()),
                               static_cast<int>(inputs.size()), length, is_reversed};
    return add_structured(call, loop, joined(initial, inputs, closure.captured), closure.body(),
                          types);
}

Tensors add_custom(const Call& call, graph::Custom custom, const FlatFunction& body,
                   const Tensors& arguments) {
    if (custom.kind != graph::Custom::Kind::recomputation && !is_kept_whole(arguments))
        return body(arguments);
    const Closure closure = trace_functions(call, arguments, {body});
    custom.body = closure.graphs[0];
    custom.arguments = static_cast<int>(arguments.size());
    return add_structured(call, custom, joined(arguments, closure.captured), closure.body(),
                          output_types(closure.body()));
}

}  // namespace fusile::transforms

namespace fusile::detail {

using namespace transforms;

Tensors cond(const Operand& condition, const FlatFunction& if_true, const FlatFunction& if_false) {
    const Call call("cond", condition);
    return add_cond(call, condition.tensor(call.op()), as_callers(if_true), as_callers(if_false));
}

Tensors while_loop(const FlatFunction& test, const FlatFunction& body, const Tensors& initial,
                   CallSite site) {
    const Call call("while_loop", site);
    return with_numbers_in_state(
        call, initial, as_callers(body),
        [&](const Tensors& state, const FlatFunction& pass, const WeakPlaces& numbers) {
            return add_while(call, numbers.taken_by(call, as_callers(test)), pass, state);
        });
}

Tensors scan(const FlatFunction& body, const Tensors& initial, const Tensors& inputs,
             ScanOptions options, CallSite site) {
    const Call call("scan", site);
    const Dim length = common_length(call, inputs);
    const bool is_in_runs = options.checkpoint && !known_at_most(length, 3) && may_be_transformed();
    return with_numbers_in_state(
        call, initial, as_callers(body),
        [&](const Tensors& state, const FlatFunction& pass, const WeakPlaces&) {
            return (is_in_runs ? scan_in_runs : add_scan_loop)(call, pass, state, inputs, length,
                                                               options.reverse);
        });
}

Tensor step_numbers(const Dim& steps, const Tensors& state, CallSite site) {
    if (exceeds(0, steps)) fail<ValueError>("scan: {} steps were asked for; use 0 or more", steps);
    return Call("scan", site).iota(int64, {steps}, device_of_state(state));
}

Tensors fori_loop(const Position& lower, const Position& upper, const FlatFunction& body,
                  const Tensors& initial, CallSite site) {
    const Call call("fori_loop", site);
    const Frame frame{device_of_state(initial), {}};
    const std::optional<Dim> first = known_position(call, lower);
    const std::optional<Dim> end = known_position(call, upper);
    if (first && end)
        return scan(body, initial,
                    {call.iota(int64, {Dim::max(*end - *first, 0)}, frame.device, {*first})}, {},
                    site);

    const auto as_counter = [&](const Position& bound) {
        return std::visit([&](const auto& x) { return conform(call, x, int64, frame); }, bound);
    };
    const Tensor limit = as_counter(upper);
    const auto test = [&](const Tensors& state) { return Tensors{state.back() < limit}; };
    const auto pass = [&](const Tensors& state) {
        return joined(body(state), Tensors{state.back() + 1});
    };
    return head(while_loop(test, pass, joined(initial, Tensors{as_counter(lower)}), site),
                initial.size());
}

Tensors call_with_rules(const FlatFunction& f, const Tensors& arguments, CustomRules rules,
                        CallSite site) {
    const Call call(rules.vjp ? "custom_vjp" : rules.jvp ? "custom_jvp" : "custom_vmap", site);
    if (!is_kept_whole(arguments)) return as_callers(f)(arguments);
    const WeakPlaces numbers(arguments);
    return add_custom(call,
                      {graph::Custom::Kind::with_rules, nullptr, 0,
                       std::make_shared<CustomRules>(taking(numbers, call, std::move(rules)))},
                      numbers.taken_by(call, as_callers(f)), widened(call, arguments));
}

Tensors checkpoint(const FlatFunction& f, CallSite site) {
    const Call call("checkpoint", site);
    WeakPlaces numbers;
    Tensors results = add_custom(call, {graph::Custom::Kind::checkpoint, nullptr},
                                 numbers.given_by(call, as_callers(f)));
    return numbers.weakened(call, std::move(results));
}

}  // namespace fusile::detail
