#include "ops/composite.hpp"

#include <algorithm>

#include "api/promotion.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

graph::TensorType checked_type(const Application& x) {
    const graph::CompositeOp& op = *x.composite.op;
    const auto count = std::ssize(x.operands);
    if (count < op.least_operands || count > op.most_operands)
        fail<ValueError>("{}: it cannot take {} operands", op.name, count);
    return op.result_type(x);
}

// An exported graph keeps its ops whole, in its loops and branches too. It is decomposed for a
// transform when that meets it.
bool needs_rules(std::span<const Tensor> operands) {
    const TensorTrace* trace = TensorTrace::innermost();
    while (trace != nullptr && trace->purpose() == TensorTrace::Purpose::transforming)
        trace = trace->outer();
    return (trace == nullptr || trace->purpose() != TensorTrace::Purpose::exporting) &&
           awaits_transform(operands);
}

}  // namespace

Tensor add_composite(const Call& call, graph::Composite composite,
                     std::span<const Tensor> operands) {
    const Application x{call, composite, operands};
    graph::TensorType type = checked_type(x);
    if ((composite.op->jvp == nullptr && needs_rules(operands)) ||
        std::ranges::any_of(operands, is_empty))
        return composite.op->decompose(x);
    composite.is_stored = composite.op->is_stored != nullptr && composite.op->is_stored(x);
    return call.add(std::move(composite), operands, {std::move(type)});
}

graph::TensorType same_floats(const Application& x) {
    require_kind(x.call, ir::Domain::floats, x[0].dtype());
    return {x[0].dtype(), x[0].dims()};
}

void require_dtype(const Call& call, const Tensor& operand, DType dtype) {
    if (operand.dtype() != dtype)
        fail<TypeError>("{}: an operand is {}, and needs {}", call.op(), operand.dtype(), dtype);
}

graph::TensorType graph::result_type(const Composite& composite,
                                     std::span<const TensorType> operands) {
    const OutsideTraces outside;
    const Call call(composite.op->name, CallSite());
    std::vector<Tensor> stand_ins;
    for (const TensorType& type : operands) stand_ins.push_back(call.empty(type, any_device()));
    return checked_type({call, composite, stand_ins});
}

}  // namespace fusile
