#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "support/devices.hpp"
#include "support/ops.hpp"
#include "support/program_writer.hpp"

namespace fusile::testing {
namespace {

Drawn with_one(ProgramWriter& writer, const Drawn& x) {
    const UnaryOp op = writer.pick(exact_unary_ops);
    return writer.note(
        std::string(op.name), {x}, [=](const Tensors& v) { return op.function(v[0]); },
        reference::unary(op.name, x.array));
}

Drawn with_two(ProgramWriter& writer, const BinaryOp& op, const Drawn& a, const Drawn& b) {
    return writer.note(
        std::string(op.name), {a, b}, [=](const Tensors& v) { return op.function(v[0], v[1]); },
        reference::binary(op.name, a.array, b.array));
}

// Division is left out, because it depends on the sign of a zero.
Drawn combined(ProgramWriter& writer, const Drawn& a, const Drawn& b) {
    return with_two(writer, arithmetic_ops[writer.below(5)], a, b);
}

Drawn with_scalar(ProgramWriter& writer, const Drawn& x) {
    const bool divides = reference::is_real(x.dtype()) && writer.below(3) == 0;
    const BinaryOp op = divides ? BinaryOp{"divide", divide} : writer.pick(arithmetic_ops);
    const int drawn = 1 + writer.below(7);
    const int scalar = divides && !is_ieee(writer.program.device) ? 2 : drawn;
    return writer.note(
        fmt::format("{}[{}]", op.name, scalar), {x},
        [=](const Tensors& v) { return op.function(v[0], scalar); },
        reference::binary(op.name, x.array, {x.dtype(), {}, {reference::Real(scalar)}}));
}

Drawn chosen(ProgramWriter& writer, const Drawn& x) {
    const Drawn other = writer.partner(x);
    const Drawn condition = with_two(writer, writer.pick(binary_tests), x, other);
    return writer.note(
        "where", {condition, x, other}, [](const Tensors& v) { return where(v[0], v[1], v[2]); },
        reference::where(condition.array, x.array, other.array));
}

Drawn regrouped(ProgramWriter& writer, const Drawn& x) {
    Shape shape;
    std::int64_t rest = x.size();
    for (int axes = writer.below(4); axes > 0; --axes) {
        const bool is_own = x.ndim() > 0 && writer.below(2) == 0;
        const std::int64_t wanted = writer.pick(is_own ? x.shape() : Shape{1, 2, 3, 4, 6, 8});
        shape.push_back(std::max<std::int64_t>(std::gcd(rest, wanted), 1));
        rest /= shape.back();
    }
    shape.insert(shape.begin() + writer.below(std::ssize(shape) + 1), rest);
    return writer.reshaped(x, shape);
}

Drawn permuted(ProgramWriter& writer, const Drawn& x) {
    std::vector<int> axes;
    for (int axis = 0; axis < x.ndim(); ++axis)
        axes.insert(axes.begin() + writer.below(axis + 1), axis);
    return writer.note(
        "permute_dims" + ::testing::PrintToString(axes), {x},
        [=](const Tensors& v) { return permute_dims(v[0], axes); },
        reference::permute_dims(x.array, axes));
}

Drawn repeated(ProgramWriter& writer, const Drawn& x) {
    Shape shape = x.shape();
    const int axis = writer.below(x.ndim() + 1);
    shape.insert(shape.begin() + axis, 1);
    const Drawn column = writer.reshaped(x, shape);
    shape[axis] =
        std::min(writer.any_extent(), max_drawn_size / std::max<std::int64_t>(x.size(), 1));
    return writer.note(
        "broadcast_to", {column}, [=](const Tensors& v) { return broadcast_to(v[0], shape); },
        reference::broadcast_to(column.array, shape));
}

Drawn drawn_reduction(ProgramWriter& writer, const Drawn& given, bool keep_axes) {
    const ReduceOp op =
        given.size() == 0 || writer.below(2) == 0 ? reduce_ops[0] : writer.pick(reduce_ops);
    const Drawn x = op.name == "sum" ? writer.summable(given) : given;
    const std::vector<int> axes = writer.any_axes(x);
    return writer.note(
        std::string(op.name) + ::testing::PrintToString(axes), {x},
        [=](const Tensors& v) { return op.function(v[0], axes, {keep_axes}); },
        reference::reduce(op.name, x.array, axes, keep_axes));
}

}  // namespace

Drawn any_fusable_op(ProgramWriter& writer, const Drawn& x) {
    switch (writer.below(14)) {
    case 0: return writer.cast(x, writer.any_dtype());
    case 1: return with_one(writer, writer.numeric(x));
    case 2: return with_scalar(writer, writer.numeric(x));
    case 3:
    case 4:
    case 5: {
        const Drawn number = writer.numeric(x);
        return combined(writer, number, writer.partner(number));
    }
    case 6: return chosen(writer, x);
    case 7: return regrouped(writer, x);
    case 8: return permuted(writer, x);
    case 9: return x.ndim() < 5 ? repeated(writer, x) : regrouped(writer, x);
    case 10:
    case 11: return drawn_reduction(writer, x, writer.below(2) == 0);
    default: {
        const Drawn number = writer.numeric(x);
        return combined(writer, number,
                        writer.cast(drawn_reduction(writer, number, true), number.dtype()));
    }
    }
}

}  // namespace fusile::testing
