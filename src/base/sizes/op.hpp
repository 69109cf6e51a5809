// The arithmetic of sizes. Compiled graphs include this too.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>

namespace fusile::sizes {

__extension__ using Wide = __int128;

enum class Op : std::uint8_t {
    symbol,
    add,       // no atom has this one
    multiply,  // or this
    quotient,
    remainder,
    min,
    max,
    gcd,
    bit_width,  // of the first operand
    /// ceil(2^(bits - 1 + bit_width(divisor - 1)) / divisor), for the operands (divisor, bits).
    reciprocal,
    // On the bits of doubles, for estimates of cost.
    to_real,
    to_integer,  // toward zero, within 0 and 2^62
    real_add,
    real_multiply,
    real_divide,
    real_min,
    real_max,
    real_less,  // 0 or 1
};

/// Nothing if it overflows or divides by zero.
[[gnu::always_inline]] inline std::optional<std::int64_t> evaluate(Op op, std::int64_t a,
                                                                   std::int64_t b) {
    const auto x = std::bit_cast<double>(a);
    const auto y = std::bit_cast<double>(b);
    const auto bits = [](double real) { return std::bit_cast<std::int64_t>(real); };
    const auto width = [](std::int64_t n) { return std::bit_width(static_cast<std::uint64_t>(n)); };
    const bool can_divide = b != 0 && (b != -1 || a >= -std::numeric_limits<std::int64_t>::max());
    std::int64_t result = 0;
    switch (op) {
    case Op::symbol: break;
    case Op::add:
        if (__builtin_add_overflow(a, b, &result)) break;
        return result;
    case Op::multiply:
        if (__builtin_mul_overflow(a, b, &result)) break;
        return result;
    case Op::quotient: return can_divide ? std::optional(a / b) : std::nullopt;
    case Op::remainder: return can_divide ? std::optional(a % b) : std::nullopt;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::gcd: return std::gcd(a, b);
    case Op::bit_width: return width(a);
    case Op::reciprocal:
        if (a < 1) break;
        return static_cast<std::int64_t>(((Wide{1} << (b - 1 + width(a - 1))) + a - 1) / a);
    case Op::to_real: return bits(static_cast<double>(a));
    case Op::to_integer: return x > 0 ? static_cast<std::int64_t>(std::min(x, 0x1p62)) : 0;
    case Op::real_add: return bits(x + y);
    case Op::real_multiply: return bits(x * y);
    case Op::real_divide: return bits(x / y);
    case Op::real_min: return bits(std::min(x, y));
    case Op::real_max: return bits(std::max(x, y));
    case Op::real_less: return x < y;
    }
    return std::nullopt;
}

}  // namespace fusile::sizes
