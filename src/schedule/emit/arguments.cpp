#include "schedule/emit/arguments.hpp"

#include <algorithm>
#include <bit>

#include "base/types/shape.hpp"
#include "kernel/dsl/memory.hpp"

namespace fusile::schedule {

using lang::Expr;

std::string describe_groups(std::int64_t groups, int group_size) {
    return fmt::format("{} group{} of {}", groups, groups == 1 ? "" : "s", group_size);
}

// For n-bit words, s = ceil(log2(d)) and m = ceil(2^(n-1+s) / d), m * d exceeds 2^(n-1+s) by less
// than 2^s. That is too little to change x * m >> (n-1+s) for any x below 2^(n-1).
Divisor Arguments::divisor(std::int64_t value) {
    __extension__ using Wide = unsigned __int128;
    const DType word = unsigned_like(index_dtype_);
    const auto shift = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1)));
    const Wide multiplier = ((Wide{1} << (bit_width(word) - 1 + shift)) + value - 1) / value;
    return {size(value), add({word, static_cast<std::uint64_t>(multiplier)}),
            add(Number::from(shift, word))};
}

Expr Divisor::quotient(Expr x) const {
    const DType word = multiplier_.dtype();
    // The mask tells the passes that the shift needs no guard.
    return bitcast(mul_hi(bitcast(x, word) << 1, multiplier_) >> (shift_ & (bit_width(word) - 1)),
                   x.dtype());
}

Expr Arguments::add(Number value) {
    if (capacity_ == 0) return lang::constant(value);
    --capacity_;
    values_.push_back(value.bits);
    return lang::argument(value.dtype);
}

Expr Arguments::scalar(int number, DType dtype) {
    if (!scalars_.contains(number)) {
        bindings_.push_back({static_cast<int>(values_.size()), number});
        values_.push_back(0);
        scalars_.emplace(number, lang::argument(dtype));
    }
    return scalars_.at(number);
}

runtime::LaunchStep Arguments::launch_of(std::int64_t groups, double work) const {
    return {.groups = groups,
            .work = static_cast<std::int64_t>(std::min(work, static_cast<double>(max_elements))),
            .slots = {},
            .arguments = values_,
            .scalars = bindings_};
}

}  // namespace fusile::schedule
