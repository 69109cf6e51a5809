// A user's scalar lambda on tensors.

#include <algorithm>

#include <fusile/lambda.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/dsl/function.hpp"
#include "ops/reduction.hpp"

namespace fusile::detail {
namespace {

std::vector<Tensor> as_parameters(const Call& call, const ir::Function& function,
                                  Operands operands) {
    const Frame frame = common_frame(call, operands);
    std::vector<Tensor> tensors;
    for (const Operand* operand : operands) {
        const DType wanted = function.parameters[tensors.size()];
        const std::optional<Scalar>& number = operand->number();
        const DType given = number ? number->dtype() : operand->tensor(call.op()).dtype();
        if (are_numbers(call, {operand})
                ? is_complex(given) || (is_float(given) && !is_float(wanted))
                : !can_cast(given, wanted)) {
            fail<TypeError>("{}: operand {} is {}, and the lambda takes {}; convert it with astype",
                            call.op(), tensors.size() + 1, given, wanted);
        }
        tensors.push_back(conform(call, *operand, wanted, frame));
    }
    return tensors;
}

CombinerPtr combiner_of(const Call& call, const FunctionPtr& combine,
                        std::span<const Scalar> identity, bool commutes) {
    const auto tuple = std::span(combine->parameters).first(identity.size());
    if (!std::ranges::equal(tuple, combine->results)) {
        fail<TypeError>(
            "{}: the lambda takes {} twice, and must return the same, not {}; use fu::cast",
            call.op(), join(tuple, ", "), join(combine->results, ", "));
    }
    std::vector<Number> numbers;
    for (const Scalar number : identity)
        numbers.push_back(number_as(call, number, tuple[numbers.size()]));
    return make_combiner(combine, std::move(numbers), std::ranges::any_of(tuple, is_float),
                         commutes);
}

}  // namespace

std::vector<Tensor> map(const FunctionPtr& function, const std::vector<const Operand*>& operands) {
    const Call call("map", *operands[0]);
    const std::vector<Tensor> tensors = as_parameters(call, *function, operands);
    std::vector<Tensor> results;

    for (const DType dtype : function->results) {
        results.push_back(call.add(graph::Map{function, static_cast<int>(results.size())}, tensors,
                                   {{dtype, tensors[0].dims()}}));
    }
    return results;
}

std::vector<Tensor> reduce(const FunctionPtr& combine, std::span<const Scalar> identity,
                           const std::vector<const Operand*>& operands, const Axes& axes,
                           ReduceOptions options) {
    const Call call("reduce", *operands[0]);
    const std::vector<Tensor> tuple = as_parameters(call, *combine, operands);
    const CombinerPtr combiner = combiner_of(call, combine, identity, true);
    return Reduction(call, tuple[0], axes, options).reduce(combiner, tuple);
}

std::vector<Tensor> associative_scan(const FunctionPtr& combine, std::span<const Scalar> identity,
                                     const std::vector<const Operand*>& operands, Axis axis) {
    const Call call("associative_scan", *operands[0]);
    std::vector<Tensor> tuple = as_parameters(call, *combine, operands);
    const CombinerPtr combiner = combiner_of(call, combine, identity, false);
    const int along = resolve_axis(call.op(), axis, tuple[0].dims());
    if (is_empty(tuple[0]) || known_equal(tuple[0].dim(along), 1)) return tuple;
    std::vector<graph::TensorType> types;
    for (const Tensor& x : tuple) types.push_back({x.dtype(), x.dims()});
    return call.add_all(graph::Scan{along, combiner}, tuple, std::move(types), tuple[0].device());
}

}  // namespace fusile::detail
