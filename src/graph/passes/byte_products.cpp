#include "graph/passes/byte_products.hpp"

#include <numeric>

#include "base/sizes/estimate.hpp"
#include "graph/ir/combiners.hpp"
#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

constexpr int bytes_in_a_word = 4;
// With fewer rows or columns, packing the other operand would take as long as the product.
constexpr double min_side_to_pack = 4;
constexpr double min_k_to_pack = 16;
// A zero point is looked at through this many ops.
constexpr int max_ops_of_a_zero = 8;

bool is_byte(DType dtype) { return dtype == int8 || dtype == uint8; }

bool may_change_along(const Program& program, ValueId value, const Index& at, int variable,
                      int depth = max_ops_of_a_zero) {
    const Operation& operation = program.producer(value);
    if (!has_variable(at, variable) || is<Constant>(operation.primitive)) return false;
    if (depth == 0 || !(is_view(operation.primitive) || is<Elementwise>(operation.primitive)))
        return true;
    const Index source =
        is_view(operation.primitive) ? index_in_source(program, operation, at) : at;
    return std::ranges::any_of(operation.operands, [&](ValueId x) {
        return may_change_along(program, x, source, variable, depth - 1);
    });
}

bool is_same_along(const Program& program, const ByteProduct::Operand& x, const Dims& shape,
                   int k_axis) {
    Index at;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
        at = at * shape[axis] + Index::variable(axis, shape[axis]);
    for (auto view = x.views.rbegin(); view != x.views.rbegin() + x.views_of_zero; ++view)
        at = index_in_source(program, **view, at);
    return !may_change_along(program, *x.zero, at, k_axis);
}

std::optional<ByteProduct::Operand> find_bytes(const Program& program, ValueId operand,
                                               int k_axis) {
    ByteProduct::Operand x{operand, {}};
    for (;;) {
        const Operation& operation = program.producer(x.bytes);
        const std::optional<ir::Op> op = scalar_op_of(program, x.bytes);
        const bool is_wide = !is_byte(program.type(x.bytes).dtype);
        if (is_view(operation.primitive)) {
            x.views.insert(x.views.begin(), &operation);
        } else if (!is_wide) {
            break;
        } else if (op == ir::Op::subtract && !x.zero) {
            x.zero = operation.operands[1];
            x.views_of_zero = x.views.size();
        } else if (op != ir::Op::cast || !is_byte(program.type(operation.operands[0]).dtype)) {
            return std::nullopt;
        }
        x.bytes = operation.operands[0];
    }
    if (x.zero && !is_same_along(program, x, program.type(operand).shape, k_axis))
        return std::nullopt;
    return x;
}

ValueId through_views(Builder& out, const Program& program, ValueId x,
                      std::span<const Operation* const> views) {
    for (const Operation* view : views)
        x = out.add(view->primitive, {x},
                    {out.type(x).dtype, program.type(view->first_result).shape});
    return x;
}

// Any order of K will do, so a word takes a byte from each quarter. Neighbouring words then come
// from neighbouring bytes, whichever way those lie.
ValueId in_words_along(Builder& out, ValueId bytes, int k_axis) {
    TensorType type = out.type(bytes);
    const Dim words = ceil_div(type.shape[k_axis], bytes_in_a_word);
    if (!known_multiple(type.shape[k_axis], bytes_in_a_word)) {
        type.shape[k_axis] = words * bytes_in_a_word;
        const ValueId zeros = out.add(Constant{Number::from(0, type.dtype)}, {}, type);
        bytes = out.add(Pad{Dims(type.shape.size())}, {bytes, zeros}, type);
    }
    type.shape[k_axis] = words;
    const auto quarter = [&](int number) {
        Slice slice{Dims(type.shape.size()), Shape(type.shape.size(), 1)};
        slice.starts[k_axis] = words * number;
        return out.cast(out.cast(out.add(slice, {bytes}, type), uint8), int32);
    };
    ValueId word = quarter(0);
    for (int number = 1; number < bytes_in_a_word; ++number) {
        const ValueId shift = out.constant(8 * number, int32);
        word = out.apply(ir::Op::bit_or,
                         {word, out.apply(ir::Op::shift_left, {quarter(number), shift})});
    }
    return word;
}

ValueId summed_along(Builder& out, ValueId x, int axis) {
    TensorType type = out.type(x);
    type.shape[axis] = 1;
    return out.add(Reduce{{axis}, plain_combiner(ir::Op::add, int32)}, {x}, type);
}

ValueId multiply_words(Builder& out, ValueId left, ValueId right) {
    const Dims a = out.type(left).shape;
    const Dims b = out.type(right).shape;
    return sum_over_views(out, ir::Op::dot_bytes, {left, right},
                          {Dims{a[1] * a[2], a[2], 0, 1}, Dims{b[1] * b[2], 0, 1, b[2]}},
                          {a[0], a[1], b[2], a[2]}, 1);
}

}  // namespace

std::optional<ByteProduct> ByteProduct::find(const Program& program, const Operation& operation) {
    const DType dtype = program.type(operation.first_result).dtype;
    if (!is<Matmul>(operation.primitive) || !is_integer(dtype) || itemsize(dtype) > 4)
        return std::nullopt;
    auto left = find_bytes(program, operation.operands[0], 2);
    auto right = left ? find_bytes(program, operation.operands[1], 1) : std::nullopt;
    if (!right) return std::nullopt;
    return ByteProduct(program, operation, *std::move(left), *std::move(right));
}

// A change of sign moves the bytes and their zero point alike, by 128.
ValueId ByteProduct::bytes_as(Builder& out, const Operand& x, DType dtype) const {
    const ValueId bytes = through_views(out, *program_, out[x.bytes], x.views);
    if (out.type(bytes).dtype == dtype) return bytes;
    return out.cast(out.apply(ir::Op::bit_xor, {out.cast(bytes, uint8), out.constant(128, uint8)}),
                    dtype);
}

bool ByteProduct::has_zero(const Operand& x, DType dtype) const {
    return x.zero || program_->type(x.bytes).dtype != dtype;
}

ValueId ByteProduct::zero_as(Builder& out, const Operand& x, DType dtype, int k_axis) const {
    const int shift = program_->type(x.bytes).dtype == dtype ? 0 : dtype == uint8 ? 128 : -128;
    if (!x.zero) return out.constant(shift, int32);
    const ValueId all =
        through_views(out, *program_, out[*x.zero], std::span(x.views).last(x.views_of_zero));
    Dims shape = out.type(all).shape;
    shape[k_axis] = 1;
    return out.apply(ir::Op::add,
                     {out.cast(out.crop(all, shape), int32), out.constant(shift, int32)});
}

ValueId ByteProduct::left_words(Builder& out) const {
    return in_words_along(out, bytes_as(out, left_, uint8), 2);
}

ValueId ByteProduct::right_words(Builder& out) const {
    return in_words_along(out, bytes_as(out, right_, int8), 1);
}

std::optional<ValueId> ByteProduct::column_sums(Builder& out) const {
    if (!has_zero(left_, uint8)) return std::nullopt;
    return summed_along(out, out.cast(bytes_as(out, right_, int8), int32), 1);
}

ValueId ByteProduct::finish(Builder& out, ValueId dots, ValueId left_words,
                            std::optional<ValueId> column_sums) const {
    const auto less_product = [&](ValueId x, ValueId a, ValueId b) {
        return out.apply(ir::Op::subtract, {x, out.apply(ir::Op::multiply, {a, b})});
    };
    const ValueId left_zero = zero_as(out, left_, uint8, 2);
    if (column_sums) dots = less_product(dots, left_zero, *column_sums);
    if (has_zero(right_, int8)) {
        const ValueId ones = out.constant(0x01010101, int32);
        const ValueId row_sums =
            summed_along(out, out.apply(ir::Op::dot_bytes, {left_words, ones}), 2);
        const Dim& k = program_->type(product_->operands[0]).shape[2];
        const ValueId steps = out.cast(out.add(Iota{k, 0}, {}, {int64, {}}), int32);
        dots = less_product(dots, zero_as(out, right_, int8, 1),
                            less_product(row_sums, steps, left_zero));
    }
    return out.cast(dots, program_->type(product_->first_result).dtype);
}

ValueId sum_over_views(Builder& out, ir::Op op, const std::array<ValueId, 2>& sources,
                       const std::array<Dims, 2>& strides, const Dims& shape, int summed_axes) {
    const DType dtype = out.type(sources[0]).dtype;
    const auto view = [&](int side) {
        return out.add(AsStrided{strides[side]}, {sources[side]}, {dtype, shape});
    };
    std::vector<int> axes(summed_axes);
    std::iota(axes.begin(), axes.end(), static_cast<int>(shape.size()) - summed_axes);
    return out.add(Reduce{axes, contraction_combiner(Contraction::tiled, dtype)},
                   {out.apply(op, {view(0), view(1)})},
                   {dtype, {shape.begin(), shape.end() - summed_axes}});
}

Program pack_byte_products(Program program, const Target& target) {
    if (!target.features.dot_bytes) return program;
    Replacements changes;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& operation = program.operations[number];
        const std::optional<ByteProduct> product = ByteProduct::find(program, operation);
        if (!product) continue;
        const Dims& shape = program.type(operation.first_result).shape;
        if (Estimate::min(shape[1], shape[2]) < min_side_to_pack ||
            Estimate(program.type(operation.operands[0]).shape[2]) < min_k_to_pack)
            continue;
        changes[number] = [product](Builder& out) {
            const ValueId left = product->left_words(out);
            const ValueId dots = multiply_words(out, left, product->right_words(out));
            return product->finish(out, dots, left, product->column_sums(out));
        };
    }
    return replaced(std::move(program), changes);
}

}  // namespace fusile::graph
