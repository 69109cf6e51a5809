// The transforms, on lists of arrays. Trees are Python's business.

#include <fusile/control_flow.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/error.hpp>
#include <fusile/grad.hpp>
#include <fusile/optimizers.hpp>
#include <fusile/solvers.hpp>
#include <fusile/vmap.hpp>

#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

using detail::Tensors;
using Counts = std::vector<std::size_t>;
using LeafAxes = std::vector<std::optional<int>>;

/// A Python function that the library may call and keep. `convert` takes its result.
template <class Convert>
auto callback(const nb::object& function, Convert convert) {
    return [held = shared(function), convert](const auto&... arguments) {
        const WithGil locked;
        return convert(call_python(*held, arguments...));
    };
}

auto callback(const nb::object& function) { return callback(function, read_all); }

// Gives the function's results, the older arrays that it wrote with their new values, and all that
// it reached. It sees `values` in the `hidden` arrays.
nb::tuple run_in_scope(nb::handle function, const nb::list& hidden, const nb::list& values) {
    const Tensors bound = read_all(values);
    Scope scope;
    for (std::size_t i = 0; i < bound.size(); ++i)
        scope.bind(handle_of(hidden[i]).storage, bound[i]);
    const Tensors results = read_all(call_python(function));
    nb::list written;
    nb::list reached;
    for (const Scope::Access& access : scope.accesses()) {
        const nb::object array = to_array(Handle{access.storage});
        reached.append(array);
        if (access.is_written) written.append(nb::make_tuple(array, access.local->read(nullptr)));
    }
    return nb::make_tuple(results, written, reached);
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

// `f` gives its results with an axis for each, which is known only then.
Tensors map_over(const nb::object& f, nb::handle arrays, const LeafAxes& in_axes) {
    const Tensors arguments = read_all(arrays);
    BatchAxes out_axes(LeafAxes{});
    const auto both = callback(f, [](const nb::object& pair) {
        return std::pair(read_all(pair[0]), nb::cast<LeafAxes>(pair[1]));
    });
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
    return callback(rule, [](nb::handle given) {
        Tensors derivatives;
        for (const nb::handle x : given)
            derivatives.push_back(x.is_none() ? Tensor() : handle_of(x).read());
        return derivatives;
    });
}

void define_derivatives(nb::module_& module) {
    nb::class_<PullBack>(module, "PullBack")
        .def("__call__", [](const PullBack& self, nb::handle cotangents) {
            return inside([&, given = read_all(cotangents)] { return self.function(given); });
        });
    module.def("value_and_grad", [](const nb::object& f, nb::handle x) {
        return as_pair(run_inside(detail::value_and_grad, callback(f), read_all(x)));
    });
    module.def("jvp", [](const nb::object& f, nb::handle x, nb::handle tangents) {
        return as_pair(run_inside(detail::jvp, callback(f), read_all(x), read_all(tangents)));
    });
    module.def("vjp", [](const nb::object& f, nb::handle x) {
        const auto flat = callback(f);
        const Tensors primals = read_all(x);
        const Inside inside;
        auto [results, pull_back] = detail::vjp(flat, primals);
        return std::pair(std::move(results), PullBack{std::move(pull_back)});
    });
    module.def("jacobian", [](const nb::object& f, nb::handle x, int mode) {
        return run_inside(detail::jacobian, callback(f), read_all(x),
                          JacobianOptions{static_cast<DerivativeMode>(mode)});
    });
    module.def("detach",
               [](nb::handle x) { return run_inside(detail::detach, handle_of(x).read()); });
    module.def("checkpoint",
               [](const nb::object& f) { return run_inside(detail::checkpoint, callback(f)); });
    module.def(
        "call_with_rules",
        [](const nb::object& f, nb::handle x, const nb::object& forward, const nb::object& reverse,
           const nb::object& batched) {
            detail::CustomRules rules{derivative_rule(forward), derivative_rule(reverse)};
            if (!batched.is_none()) rules.vmap = callback(batched);
            return run_inside(detail::call_with_rules, callback(f), read_all(x), rules);
        },
        nb::arg(), nb::arg(), nb::arg("jvp") = nb::none(), nb::arg("vjp") = nb::none(),
        nb::arg("vmap") = nb::none());
}

void define_control_flow(nb::module_& module) {
    module.def("cond", [](nb::handle array, const nb::object& yes, const nb::object& no) {
        const Tensor condition = handle_of(array).read();
        const auto choose = [&](const auto& first, const auto& second, CallSite site) {
            return detail::cond({condition, site}, first, second);
        };
        return run_inside(choose, callback(yes), callback(no));
    });
    module.def("while_loop", [](const nb::object& test, const nb::object& body, nb::handle x) {
        return run_inside(detail::while_loop, callback(test), callback(body), read_all(x));
    });
    module.def("scan", [](const nb::object& body, nb::handle state, nb::handle inputs, bool reverse,
                          bool checkpoint) {
        return run_inside(detail::scan, callback(body), read_all(state), read_all(inputs),
                          ScanOptions{reverse, checkpoint});
    });
}

// The operators are the matrix and the preconditioner. The limits are in the options' order.
Tensors solve_iteratively(const std::string& method, const nb::list& operators, nb::handle b,
                          nb::handle start, const nb::list& limits) {
    const auto as_operator = [](nb::handle function) -> sparse::LinearOperator {
        return [flat = callback(nb::borrow(function))](const Tensor& x) {
            return flat(Tensors{x}).at(0);
        };
    };
    sparse::SolverOptions options{.rtol = nb::cast<double>(limits[0]),
                                  .atol = nb::cast<double>(limits[1]),
                                  .restart = nb::cast<std::int64_t>(limits[3])};
    if (!limits[2].is_none()) options.max_iterations = as_size(limits[2]).value_or(-1);
    if (!start.is_none()) options.start = handle_of(start).read();
    if (!operators[1].is_none()) options.preconditioner = as_operator(operators[1]);
    const auto solve = [&, side = handle_of(b).read()](const sparse::LinearOperator& a,
                                                       CallSite site) {
        const auto solver = method == "cg"      ? sparse::cg
                            : method == "gmres" ? sparse::gmres
                                                : sparse::bicgstab;
        return tree::leaves(solver(a, {side, site}, options));
    };
    return run_inside(solve, as_operator(operators[0]));
}

Operand to_operand(nb::handle object) {
    const dynamic::Any value = to_any(object);
    if (const auto* number = std::get_if<Scalar>(&value)) return {*number, callers_site()};
    if (const auto* tensor = std::get_if<Tensor>(&value)) return {*tensor, callers_site()};
    throw TypeError("the learning rate is neither a number nor an array");
}

void define_optimizers(nb::module_& module) {
    module.def("no_history", [](nb::handle parameter) {
        return inside([x = handle_of(parameter).read()] { return detail::no_history(x); });
    });
    module.def("no_steps", [](nb::handle parameters) {
        return inside([x = read_all(parameters)] { return detail::no_steps(x); });
    });
    module.def("sgd_step", [](nb::handle state, nb::handle gradients, nb::handle rate,
                              double momentum, double decay, bool nesterov) {
        const Operand given = to_operand(rate);
        return inside([&, x = read_all(state), slopes = read_all(gradients)] {
            return detail::sgd_step(x, slopes, given, {momentum, decay, nesterov});
        });
    });
    module.def("adamw_step", [](nb::handle state, nb::handle gradients, nb::handle rate,
                                double beta1, double beta2, double epsilon, double decay) {
        const Operand given = to_operand(rate);
        return inside([&, x = read_all(state), slopes = read_all(gradients)] {
            return detail::adamw_step(x, slopes, given, {beta1, beta2, epsilon, decay});
        });
    });
}

}  // namespace

void define_transforms(nb::module_& module) {
    module.def("run_in_scope", run_in_scope).def("vmap", map_over);
    module.def("solve_iteratively", solve_iteratively, nb::arg(), nb::arg(), nb::arg(),
               nb::arg().none(), nb::arg());
    define_derivatives(module);
    define_control_flow(module);
    define_optimizers(module);
}

}  // namespace fusile::python
