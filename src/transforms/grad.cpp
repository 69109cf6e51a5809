#include <fusile/grad.hpp>

#include <fusile/views.hpp>

#include "core/error.hpp"
#include "transforms/batching.hpp"
#include "transforms/derivatives.hpp"

namespace fusile::transforms {
namespace {

Closure trace_at(const Call& call, const FlatFunction& f, const Tensors& primals) {
    if (primals.empty())
        fail<TypeError>("{}: the argument to differentiate holds no tensor; make one with fu::full",
                        call.op());
    for (const Tensor& x : primals) {
        if (!is_inexact(x.dtype())) {
            fail<TypeError>(
                "{}: a tensor of {} has no derivative; convert it with astype, or pass it as "
                "another argument",
                call.op(), x.dtype());
        }
    }
    return trace_functions(call, primals, {as_callers(f)}, Tracing::with_values);
}

Tape tape_at(const Closure& closure, const Tensors& primals) {
    return {closure.graphs[0], joined(primals, closure.captured), Flags(primals.size(), true)};
}

Tensors cotangents_of(const Call& call, const Tape& tape, const Tensors& primals,
                      const Tensors& given) {
    return or_zeros(call, head(tape.pull_back(given), primals.size()), primals);
}

void require_directions(const Call& call, const char* which, const Tensors& points,
                        const Tensors& directions) {
    require_types(call, which, types_of(points), directions);
    for (std::size_t i = 0; i < points.size(); ++i)
        call.require_same_device(points[i], directions[i]);
}

// What a linear function gives for each element of one of its arguments, along new first axes.
Tensors along_basis(const Call& call, const FlatFunction& linear, const Tensors& models,
                    std::size_t place) {
    const Tensor& model = models[place];
    if (is_complex(model.dtype()))
        fail<TypeError>(
            "{}: {} is not supported; differentiate by the real and the imaginary parts", call.op(),
            model.dtype());
    const auto in_place = [&](const Tensors& direction) {
        Tensors directions(models.size());
        directions[place] = direction[0];
        return linear(directions);
    };
    const Tensor basis = call.reshape(eye(model.size(), {.dtype = model.dtype()}, model.device()),
                                      joined(Shape{model.size()}, model.shape()));
    return map_batch(call, in_place, {basis}, model.size());
}

}  // namespace
}  // namespace fusile::transforms

namespace fusile::detail {

using namespace transforms;

ResultsAnd value_and_grad(const FlatFunction& f, const Tensors& arguments, CallSite site) {
    const Call call("grad", site);
    const Tape tape = tape_at(trace_at(call, f, arguments), arguments);
    Tensors results = tape.outputs();
    const Tensor& value = results[0];
    if (value.ndim() != 0)
        fail<ShapeError>("grad: the result has shape {}, not (); sum it, or use vjp or jacobian",
                         format_shape(value.shape()));
    if (!is_float(value.dtype()))
        fail<TypeError>("grad: the result is {}, not a real float; use vjp", value.dtype());
    Tensors gradients = cotangents_of(call, tape, arguments, {call.constant_like(1, value)});
    return {std::move(results), std::move(gradients)};
}

ResultsAnd jvp(const FlatFunction& f, const Tensors& primals, const Tensors& tangents,
               CallSite site) {
    const Call call("jvp", site);
    const Closure closure = trace_at(call, f, primals);
    require_directions(call, "the primals and their tangents", primals, tangents);
    const Duals duals = push_forward(closure.body(), joined(primals, closure.captured), tangents);
    return {duals.primals, or_zeros(call, duals.tangents, duals.primals)};
}

FlatVjp vjp(const FlatFunction& f, const Tensors& primals) {
    const auto tape =
        std::make_shared<Tape>(tape_at(trace_at({"vjp", CallSite()}, f, primals), primals));
    return {tape->outputs(), [tape, primals](const Tensors& cotangents) {
                const Call call("vjp", CallSite());
                require_directions(call, "the results and their cotangents", tape->outputs(),
                                   cotangents);
                return cotangents_of(call, *tape, primals, cotangents);
            }};
}

Tensors jacobian(const FlatFunction& f, const Tensors& arguments, JacobianOptions options,
                 CallSite site) {
    const Call call("jacobian", site);
    const Closure closure = trace_at(call, f, arguments);
    const Types types = output_types(closure.body());
    std::int64_t surplus = 0;
    for (const Tensor& x : arguments) surplus += x.size();
    for (const graph::TensorType& type : types) surplus -= type.size();

    Tensors blocks(types.size() * arguments.size());
    const auto set_block = [&](std::size_t result, std::size_t argument, const Tensor& block) {
        blocks[result * arguments.size() + argument] =
            call.reshape(block, joined(types[result].shape, arguments[argument].shape()));
    };
    if (options.mode == DerivativeMode::automatic ? surplus <= 0
                                                  : options.mode == DerivativeMode::forward) {
        const auto push = [&](const Tensors& tangents) {
            const auto duals =
                push_forward(closure.body(), joined(arguments, closure.captured), tangents);
            return or_zeros(call, duals.tangents, duals.primals);
        };
        for (std::size_t argument = 0; argument < arguments.size(); ++argument) {
            const Tensors columns = along_basis(call, push, arguments, argument);
            for (std::size_t result = 0; result < types.size(); ++result)
                set_block(result, argument, moveaxis(columns[result], 0, -1));
        }
    } else {
        const Tape tape = tape_at(closure, arguments);
        const auto pull = [&](const Tensors& cotangents) {
            return cotangents_of(call, tape, arguments, cotangents);
        };
        for (std::size_t result = 0; result < types.size(); ++result) {
            const Tensors rows = along_basis(call, pull, tape.outputs(), result);
            for (std::size_t argument = 0; argument < arguments.size(); ++argument)
                set_block(result, argument, rows[argument]);
        }
    }
    return blocks;
}

Tensor detach(const Tensor& x, CallSite site) { return Call("detach", site).detach(x); }

}  // namespace fusile::detail
