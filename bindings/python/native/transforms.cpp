// The transforms, on lists of arrays. Trees are Python's business.

#include <fusile/control_flow.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/error.hpp>
#include <fusile/grad.hpp>
#include <fusile/jit.hpp>
#include <fusile/optimizers.hpp>
#include <fusile/vmap.hpp>

#include "native.hpp"

namespace fusile::python {
namespace {

using detail::Tensors;
using Counts = std::vector<std::size_t>;
using LeafAxes = std::vector<std::optional<int>>;

/// A Python function that the library may call and keep.
template <class Result>
auto callback(const nb::object& function) {
    return [held = shared(function)](const auto&... arguments) {
        const nb::gil_scoped_acquire locked;
        return nb::cast<Result>((*held)(arguments...));
    };
}

template <class Transform, class... Arguments>
auto run_inside(Transform transform, const Arguments&... arguments) {
    const CallSite site = callers_site();
    const Inside inside;
    return transform(arguments..., site);
}

std::pair<Tensors, Tensors> as_pair(detail::ResultsAnd both) {
    return {std::move(both.results), std::move(both.derivatives)};
}

struct PullBack {
    detail::FlatFunction function;
};

class Jitted {
public:
    explicit Jitted(int max_signatures)
        : cache_(detail::make_jit_cache({max_signatures}, callers_site())) {}

    /// `function` takes the arrays and the numbers, and gives its results with their structure.
    nb::tuple call(nb::handle function, Tensors tensors, const nb::list& numbers) const {
        detail::JitCall given;
        given.tensors = std::move(tensors);
        for (const nb::handle number : numbers)
            given.numbers.push_back(std::get<Scalar>(to_any(number)));
        const auto trace = [&](Tensors& traced, Tensors& traced_numbers, Tensors& results) {
            const nb::gil_scoped_acquire locked;
            const nb::object both = function(traced, traced_numbers);
            results = nb::cast<Tensors>(both[0]);
            return std::shared_ptr<const void>(shared(both[1]));
        };
        std::shared_ptr<const void> structure;
        {
            const Inside inside;
            structure = detail::run_jitted(*cache_, given, trace);
        }
        return nb::make_tuple(given.results, *static_cast<const nb::object*>(structure.get()));
    }

private:
    std::shared_ptr<detail::JitCache> cache_;
};

// `f` gives its results with an axis for each, which is known only then.
Tensors map_over(const nb::object& f, const Tensors& arguments, const LeafAxes& in_axes) {
    BatchAxes out_axes(LeafAxes{});
    const auto both = callback<std::pair<Tensors, LeafAxes>>(f);
    const detail::FlatFunction flat = [&](const Tensors& leaves) {
        Tensors results;
        std::tie(results, out_axes.axes) = both(leaves);
        return results;
    };
    const std::function<Counts()> result_counts = [&] { return Counts(out_axes.axes.size(), 1); };
    return run_inside(detail::vmap, flat, arguments, Counts(arguments.size(), 1), result_counts,
                      BatchAxes(in_axes), out_axes);
}

// None among a rule's results stands for zeros.
detail::CustomRules::Derivative derivative_rule(const nb::object& rule) {
    if (rule.is_none()) return {};
    return [given = callback<std::vector<std::optional<Tensor>>>(rule)](const auto&... lists) {
        Tensors derivatives;
        for (const std::optional<Tensor>& x : given(lists...))
            derivatives.push_back(x.value_or(Tensor()));
        return derivatives;
    };
}

void define_derivatives(nb::module_& module) {
    nb::class_<PullBack>(module, "PullBack")
        .def(
            "__call__",
            [](const PullBack& self, const Tensors& cotangents) {
                return self.function(cotangents);
            },
            nb::call_guard<Inside>());
    module.def("value_and_grad", [](const nb::object& f, const Tensors& x) {
        return as_pair(run_inside(detail::value_and_grad, callback<Tensors>(f), x));
    });
    module.def("jvp", [](const nb::object& f, const Tensors& x, const Tensors& tangents) {
        return as_pair(run_inside(detail::jvp, callback<Tensors>(f), x, tangents));
    });
    module.def("vjp", [](const nb::object& f, const Tensors& x) {
        const auto flat = callback<Tensors>(f);
        const Inside inside;
        auto [results, pull_back] = detail::vjp(flat, x);
        return std::pair(std::move(results), PullBack{std::move(pull_back)});
    });
    module.def("jacobian", [](const nb::object& f, const Tensors& x, int mode) {
        return run_inside(detail::jacobian, callback<Tensors>(f), x,
                          JacobianOptions{static_cast<DerivativeMode>(mode)});
    });
    module.def("detach", [](const Tensor& x) { return run_inside(detail::detach, x); });
    module.def("checkpoint", [](const nb::object& f) {
        return run_inside(detail::checkpoint, callback<Tensors>(f));
    });
    module.def(
        "call_with_rules",
        [](const nb::object& f, const Tensors& x, const nb::object& forward,
           const nb::object& reverse, const nb::object& batched) {
            detail::CustomRules rules{derivative_rule(forward), derivative_rule(reverse)};
            if (!batched.is_none()) rules.vmap = callback<Tensors>(batched);
            return run_inside(detail::call_with_rules, callback<Tensors>(f), x, rules);
        },
        nb::arg(), nb::arg(), nb::arg("jvp") = nb::none(), nb::arg("vjp") = nb::none(),
        nb::arg("vmap") = nb::none());
}

void define_control_flow(nb::module_& module) {
    module.def("cond", [](const Tensor& condition, const nb::object& yes, const nb::object& no) {
        const auto choose = [&](const auto& first, const auto& second, CallSite site) {
            return detail::cond({condition, site}, first, second);
        };
        return run_inside(choose, callback<Tensors>(yes), callback<Tensors>(no));
    });
    module.def("while_loop", [](const nb::object& test, const nb::object& body, const Tensors& x) {
        return run_inside(detail::while_loop, callback<Tensors>(test), callback<Tensors>(body), x);
    });
    module.def("scan", [](const nb::object& body, const Tensors& state, const Tensors& inputs,
                          bool reverse, bool checkpoint) {
        return run_inside(detail::scan, callback<Tensors>(body), state, inputs,
                          ScanOptions{reverse, checkpoint});
    });
}

Operand to_operand(nb::handle object) {
    const dynamic::Any value = to_any(object);
    if (const auto* number = std::get_if<Scalar>(&value)) return {*number, callers_site()};
    if (const auto* tensor = std::get_if<Tensor>(&value)) return {*tensor, callers_site()};
    throw TypeError("the learning rate is neither a number nor an array");
}

void define_optimizers(nb::module_& module) {
    module.def("no_history", detail::no_history, nb::call_guard<Inside>());
    module.def("no_steps", detail::no_steps, nb::call_guard<Inside>());
    module.def("sgd_step", [](const Tensors& state, const Tensors& gradients, nb::handle rate,
                              double momentum, double decay, bool nesterov) {
        const Operand given = to_operand(rate);
        const Inside inside;
        return detail::sgd_step(state, gradients, given, {momentum, decay, nesterov});
    });
    module.def("adamw_step", [](const Tensors& state, const Tensors& gradients, nb::handle rate,
                                double beta1, double beta2, double epsilon, double decay) {
        const Operand given = to_operand(rate);
        const Inside inside;
        return detail::adamw_step(state, gradients, given, {beta1, beta2, epsilon, decay});
    });
}

}  // namespace

void define_transforms(nb::module_& module) {
    nb::class_<Jitted>(module, "Jitted").def(nb::init<int>()).def("__call__", &Jitted::call);
    module.def("vmap", map_over);
    define_derivatives(module);
    define_control_flow(module);
    define_optimizers(module);
}

}  // namespace fusile::python
