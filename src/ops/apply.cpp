#include "ops/apply.hpp"

#include <array>

#include "api/weak.hpp"

namespace fusile {

using ir::Op;

Tensor apply_in(DType dtype, const Call& call, Op op, Operands operands) {
    require_kind(call, ir::info(op).domain, dtype);
    if (are_numbers(call, operands)) return apply_to_numbers(call, op, dtype, operands);
    const Frame frame = common_frame(call, operands);
    std::array<Tensor, 3> tensors;  // no scalar op takes more
    for (std::size_t i = 0; i < operands.size(); ++i)
        tensors.at(i) = conform(call, *operands[i], dtype, frame);
    return call.apply(op, std::span(tensors).first(operands.size()));
}

Tensor promoted(const char* name, Op op, Operands operands) {
    const Call call(name, **operands.begin());
    DType dtype = common_dtype(call, operands);
    // Plain bools count as 0 and 1, as they do in C++ and Python.
    if (dtype == bool_ && !accepts(ir::info(op).domain, bool_) && are_numbers(call, operands))
        dtype = int64;
    // As in NumPy, bools add as `or` and multiply as `and`.
    if (dtype == bool_) op = op == Op::add ? Op::bit_or : op == Op::multiply ? Op::bit_and : op;
    return apply_in(dtype, call, op, operands);
}

Tensor in_floats(const char* name, Op op, Operands operands) {
    const Call call(name, **operands.begin());
    return apply_in(as_float(common_dtype(call, operands)), call, op, operands);
}

}  // namespace fusile
