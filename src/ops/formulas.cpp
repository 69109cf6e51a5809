#include "ops/formulas.hpp"

#include "base/types/error.hpp"
#include "kernel/dsl/function.hpp"

namespace fusile {

Tensor map_formula(const Call& call, Formula formula, std::span<const Tensor> operands,
                   const Target* target) {
    std::vector<DType> dtypes;
    for (const Tensor& x : operands) dtypes.push_back(x.dtype());
    const auto function = std::make_shared<ir::Function>(*lang::trace_function(
        dtypes, [&](std::span<const lang::Expr> x) { return std::vector{formula(x)}; }));
    const graph::TensorType type{function->results[0], operands[0].dims()};
    // A decomposition cannot have its loops watched. So where a device limits them, a thread gets
    // just one element.
    if (target == nullptr || !std::exchange(function->has_loops, false) || !target->limits_loops())
        return call.add(graph::Map{function}, operands, {type});
    const Dims column = {type.size(), 1};
    std::vector<Tensor> columns;
    for (const Tensor& x : operands) columns.push_back(call.reshape(x, column));
    return call.reshape(call.add(graph::RowMap{function, {1}}, columns, {{type.dtype, column}}),
                        type.shape);
}

graph::TensorType type_of_formula(const Application& x, std::initializer_list<DType> leading) {
    const Tensor& last = x.operands.back();
    require_kind(x.call, ir::Domain::floats, last.dtype());
    for (const auto* dtype = leading.begin(); const Tensor& operand : x.operands) {
        require_dtype(x.call, operand, dtype != leading.end() ? *dtype++ : widened(last.dtype()));
        if (operand.dims() != last.dims()) {
            fail<ShapeError>("{}: shapes {} and {} differ", x.call.op(),
                             format_shape(operand.dims()), format_shape(last.dims()));
        }
    }
    return {last.dtype(), last.dims()};
}

}  // namespace fusile
