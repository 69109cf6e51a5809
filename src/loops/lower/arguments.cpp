#include "loops/lower/arguments.hpp"

#include <ranges>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "kernel/dsl/memory.hpp"

namespace fusile::loops {

using lang::Expr;

SizedText describe_groups(const Dim& groups, int group_size) {
    return {"{} group{s} of {}", {groups, group_size}};
}

// For n-bit words, s = ceil(log2(d)) and m = ceil(2^(n-1+s) / d), m * d exceeds 2^(n-1+s) by less
// than 2^s. That is too little to change x * m >> (n-1+s) for any x below 2^(n-1).
Divisor Arguments::divisor(const Dim& value) {
    const DType word = unsigned_like(index_dtype_);
    return {size(value), add(sizes::apply(sizes::Op::reciprocal, value, bit_width(word)), word),
            add(ceil_log2(value), word)};
}

lang::TensorMap Arguments::tensor_map(const lang::Array& input, graph::Layout layout) {
    lang::TensorMap map{input, static_cast<int>(values_.size()), {}};
    expect(capacity_ >= 2 * std::ssize(layout.shape), "a tensor map's sizes are arguments");
    std::ranges::reverse(layout.shape);
    std::ranges::reverse(layout.strides);
    add(layout.offset, int64);
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
        map.repeats.push_back(axis > 1 && known_equal(layout.strides[axis], 0));
        add(map.repeats.back() ? 1 : layout.shape[axis], int64);
    }
    for (const Dim& stride : layout.strides | std::views::drop(1)) add(stride, int64);
    return map;
}

Expr Divisor::quotient(Expr x) const {
    const DType word = multiplier_.dtype();
    // The mask tells the passes that the shift is in range and needs no guard.
    return bitcast(mul_hi(bitcast(x, word) << 1, multiplier_) >> (shift_ & (bit_width(word) - 1)),
                   x.dtype());
}

Expr Arguments::add(const Dim& value, DType dtype) {
    constexpr std::int64_t max_small_size = 512;
    const bool is_small = compiles_in_small_sizes_ && !value.is_symbolic() &&
                          value >= -max_small_size && value <= max_small_size;
    if (capacity_ == 0 || is_small) return lang::constant(Number::from(value.value(), dtype));
    --capacity_;
    values_.push_back(value);
    return lang::argument(dtype);
}

Expr Arguments::scalar(int number, DType dtype) {
    if (!scalars_.contains(number)) {
        bindings_.push_back({static_cast<int>(values_.size()), number});
        values_.emplace_back();
        scalars_.emplace(number, lang::argument(dtype));
    }
    return scalars_.at(number);
}

runtime::LaunchStep Arguments::launch_of(const Dim& groups, const Estimate& work) const {
    return {.groups = groups,
            .work = work.truncated(),
            .slots = {},
            .arguments = values_,
            .scalars = bindings_};
}

}  // namespace fusile::loops
