#include <fusile/grad.hpp>

#include <fusile/views.hpp>

#include "base/types/error.hpp"
#include "transforms/batching.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/numbers.hpp"

namespace fusile::transforms {
namespace {

const Tensors& differentiable(const Call& call, const Tensors& primals) {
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
    return primals;
}

Tensors as_directions(const Call& call, const char* which, const Tensors& points, Tensors given) {
    given = numbers_like(call, std::move(given), points);
    require_types(call, which, types_of(points), given);
    for (std::size_t i = 0; i < points.size(); ++i) call.require_same_device(points[i], given[i]);
    return given;
}

/// A function that is traced at a point. The numbers among its arguments and results are widened.
class TracedAt {
public:
    TracedAt(const Call& call, const FlatFunction& f, const Tensors& arguments)
        : numbers_(WeakPlaces::with_values(arguments)),
          primals_(widened(call, differentiable(call, arguments))),
          closure_(trace_functions(
              call, primals_, {results_.given_by(call, numbers_.taken_by(call, as_callers(f)))},
              Tracing::with_values)) {}

    const Tensors& primals() const { return primals_; }
    Types result_types() const { return output_types(closure_.body()); }

    Tape tape() const {
        return {closure_.graphs[0], joined(primals_, closure_.captured),
                Flags(primals_.size(), true)};
    }

    /// A number's is in the default float, unless a result is wider.
    Tensors cotangents(const Call& call, const Tape& tape, const Tensors& given) const {
        DType real = default_float();
        for (const Tensor& x : results_.narrowed(call, tape.outputs(), real)) {
            if (real_like(x.dtype()) == float64) real = float64;
        }
        return numbers_.narrowed(
            call, or_zeros(call, head(tape.vjp(given), primals_.size()), primals_), real);
    }

    Duals jvp(const Call& call, const Tensors& tangents) const {
        const Duals duals = run_jvp(closure_.body(), joined(primals_, closure_.captured), tangents);
        return {as_results(call, duals.primals),
                results_.narrowed(call, or_zeros(call, duals.tangents, duals.primals),
                                  default_float())};
    }

    Tensors as_results(const Call& call, Tensors outputs) const {
        return results_.weakened(call, std::move(outputs));
    }

    Tensors as_cotangents(const Call& call, const Tape& tape, const Tensors& given) const {
        const Tensors outputs = tape.outputs();
        return as_directions(call, "the results and their cotangents", outputs,
                             results_.in_dtypes_of(call, given, outputs));
    }

    Tensors as_tangents(const Call& call, const Tensors& given) const {
        return as_directions(call, "the primals and their tangents", primals_,
                             numbers_.in_dtypes_of(call, given, primals_));
    }

private:
    WeakPlaces numbers_;
    WeakPlaces results_;
    Tensors primals_;
    Closure closure_;
};

// Applies a linear function to each basis vector of one of its arguments, stacked along new first
// axes.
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
    const Tensor basis = call.reshape(eye(model.count(), {.dtype = model.dtype()}, model.device()),
                                      joined(Dims{model.count()}, model.dims()));
    return map_batch(call, in_place, {basis}, model.count());
}

}  // namespace
}  // namespace fusile::transforms

namespace fusile::detail {

using namespace transforms;

ResultsAnd value_and_grad(const FlatFunction& f, const Tensors& arguments, CallSite site) {
    const Call call("grad", site);
    const TracedAt traced(call, f, arguments);
    const Tape tape = traced.tape();
    Tensors results = tape.outputs();
    const Tensor& value = results[0];
    if (value.ndim() != 0)
        fail<ShapeError>("grad: the result has shape {}, not (); sum it, or use vjp or jacobian",
                         format_shape(value.dims()));
    if (!is_float(value.dtype()))
        fail<TypeError>("grad: the result is {}, not a real float; use vjp", value.dtype());
    Tensors gradients = traced.cotangents(call, tape, {call.constant_like(1, value)});
    return {traced.as_results(call, std::move(results)), std::move(gradients)};
}

ResultsAnd jvp(const FlatFunction& f, const Tensors& primals, const Tensors& tangents,
               CallSite site) {
    const Call call("jvp", site);
    const TracedAt traced(call, f, primals);
    Duals duals = traced.jvp(call, traced.as_tangents(call, tangents));
    return {std::move(duals.primals), std::move(duals.tangents)};
}

FlatVjp vjp(const FlatFunction& f, const Tensors& primals) {
    const Call call("vjp", CallSite());
    const auto traced = std::make_shared<TracedAt>(call, f, primals);
    const auto tape = std::make_shared<Tape>(traced->tape());
    return {traced->as_results(call, tape->outputs()), [traced, tape](const Tensors& given) {
                const Call backward("vjp", CallSite());
                return traced->cotangents(backward, *tape,
                                          traced->as_cotangents(backward, *tape, given));
            }};
}

Tensors jacobian(const FlatFunction& f, const Tensors& arguments, JacobianOptions options,
                 CallSite site) {
    const Call call("jacobian", site);
    const TracedAt traced(call, f, arguments);
    const Types types = traced.result_types();
    std::int64_t surplus = 0;
    for (const Tensor& x : arguments) surplus += example_of(x.count());
    for (const graph::TensorType& type : types) surplus -= example_of(type.size());

    Tensors blocks(types.size() * arguments.size());
    const auto set_block = [&](std::size_t result, std::size_t argument, const Tensor& block) {
        blocks[result * arguments.size() + argument] =
            call.reshape(block, joined(types[result].shape, arguments[argument].dims()));
    };
    if (options.mode == DerivativeMode::automatic ? surplus <= 0
                                                  : options.mode == DerivativeMode::forward) {
        const auto column_for = [&](const Tensors& tangents) {
            return traced.jvp(call, tangents).tangents;
        };
        for (std::size_t argument = 0; argument < arguments.size(); ++argument) {
            const Tensors columns = along_basis(call, column_for, traced.primals(), argument);
            for (std::size_t result = 0; result < types.size(); ++result)
                set_block(result, argument, moveaxis(columns[result], 0, -1));
        }
    } else {
        const Tape tape = traced.tape();
        const auto row_for = [&](const Tensors& cotangents) {
            return traced.cotangents(call, tape, cotangents);
        };
        for (std::size_t result = 0; result < types.size(); ++result) {
            const Tensors rows = along_basis(call, row_for, tape.outputs(), result);
            for (std::size_t argument = 0; argument < arguments.size(); ++argument)
                set_block(result, argument, rows[argument]);
        }
    }
    return blocks;
}

Tensor detach(const Tensor& x, CallSite site) {
    const Call call("detach", site);
    const graph::Weak* number = as_weak(x);
    if (number == nullptr) return call.detach(x);
    return make_weak(call, {number->known, number->known ? Tensor() : call.detach(number->wide)},
                     x.device());
}

}  // namespace fusile::detail
