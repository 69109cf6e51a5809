#include "kernel/ir/op.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <type_traits>

#include "kernel/ir/meanings.hpp"

namespace fusile::ir {
namespace {

using Operands = std::span<const Number>;

Wide wide(Number x) { return is_signed_integer(x.dtype) ? Wide{x.as_int64()} : Wide{x.bits}; }

Number wrap(Wide value, DType dtype) {
    return Number::from_bits(dtype, static_cast<std::uint64_t>(value));
}

template <auto function, class Convert>
auto call(Operands x, Convert convert) {
    using T = decltype(convert(x[0]));
    if constexpr (std::is_invocable_v<decltype(function), T>) {
        return function(convert(x[0]));
    } else if constexpr (std::is_invocable_v<decltype(function), T, T>) {
        return function(convert(x[0]), convert(x[1]));
    } else {
        return function(convert(x[0]), convert(x[1]), convert(x[2]));
    }
}

// A 16-bit float is computed in float32 and rounded once.
template <auto function>
Number on_floats(Operands x, DType result) {
    if (x[0].dtype == float64) {
        return Number::from(call<function>(x, [](Number n) { return n.as_double(); }), result);
    }
    const auto value =
        call<function>(x, [](Number n) { return static_cast<float>(n.as_double()); });
    if constexpr (std::is_same_v<decltype(value), const float>) {
        if (result == float32) return {float32, std::bit_cast<std::uint32_t>(value)};
    }
    return Number::from(value, result);
}

template <auto function>
Number on_integers(Operands x, DType result) {
    return wrap(call<function>(x, wide), result);
}

template <auto for_floats, auto for_integers = for_floats>
Number on_numbers(Operands x, DType result) {
    return is_float(x[0].dtype) ? on_floats<for_floats>(x, result)
                                : on_integers<for_integers>(x, result);
}

Number rounded(double value, DType dtype) {
    return Number::from(value, widened(dtype)).cast(dtype);
}

template <double (*function)(double)>
Number math_function(Operands x, DType result) {
    return rounded(function(x[0].as_double()), result);
}

template <double (*function)(double, double)>
Number math_function_of_two(Operands x, DType result) {
    return rounded(function(x[0].as_double(), x[1].as_double()), result);
}

template <class T>
T float_remainder(T a, T b) {
    const T rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// `a - rest` is a multiple of `b`, so the quotient is within a rounding of a whole number.
template <class T>
T float_quotient(T a, T b, bool floored) {
    const T rest = std::fmod(a, b);
    if (std::isnan(rest) || std::isinf(b)) return a / b;
    const T below = floored && rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
    return std::copysign(std::nearbyint((a - rest) / b) - below, a / b);
}

Number high_product(Operands x, DType result) {
    return wrap(wrapping_product(wide(x[0]), wide(x[1])) >> bit_width(result), result);
}

Number sign_bit(Operands x, DType result) {
    return {result, x[0].bits >> (bit_width(x[0].dtype) - 1)};
}

Number next_after(Operands x, DType dtype) {
    const double from = x[0].as_double();
    const double to = x[1].as_double();
    if (std::isnan(from)) return x[0];
    if (std::isnan(to) || from == to) return x[1];
    if (from == 0) return {dtype, Number::from(std::copysign(0.0, to), dtype).bits + 1};
    return {dtype, (from < to) == (from > 0) ? x[0].bits + 1 : x[0].bits - 1};
}

Number leading_zeros(Operands x, DType dtype) {
    return wrap(std::countl_zero(x[0].bits) - (64 - bit_width(dtype)), dtype);
}

Number trailing_zeros(Operands x, DType dtype) {
    return wrap(std::min(std::countr_zero(x[0].bits), bit_width(dtype)), dtype);
}

Number random_bits(Operands x, DType dtype) {
    auto high = static_cast<std::uint32_t>(x[1].bits >> 32);
    auto low = static_cast<std::uint32_t>(x[1].bits);
    threefry<std::uint32_t>(x[0].bits >> 32, x[0].bits, high, low);
    return {dtype, std::uint64_t{high} << 32 | low};
}

int shift_count(Wide count) { return count < 0 || count > 64 ? 64 : static_cast<int>(count); }

bool is_nan(Wide /*x*/) { return false; }
bool is_nan(std::floating_point auto x) { return std::isnan(x); }

double reciprocal_sqrt(double x) { return 1 / std::sqrt(x); }

using enum Domain;
using enum Signature;
using enum Accuracy;

// clang-format off
constexpr std::array<OpInfo, op_count> table = {{
    {Op::cast, "cast", 1, any, conversion, exact, 1,
     [](Operands x, DType to) { return x[0].cast(to); }},
    {Op::bitcast, "bitcast", 1, reals, conversion, exact, 0,
     [](Operands x, DType to) { return Number{to, x[0].bits}; }},
    {Op::truncate, "truncate", 1, floats, conversion, exact, 1,
     [](Operands x, DType to) { return x[0].cast(to); }},
    {Op::complex, "complex", 2, floats, joining, exact, 0, nullptr},
    {Op::real, "real", 1, complexes, parting, exact, 0, nullptr},
    {Op::imag, "imag", 1, complexes, parting, exact, 0, nullptr},

    {Op::add, "add", 2, numbers, same, exact, 1, on_numbers<std::plus{}>},
    {Op::subtract, "subtract", 2, numbers, same, exact, 1, on_numbers<std::minus{}>},
    {Op::multiply, "multiply", 2, numbers, same, exact, 1, on_numbers<std::multiplies{}, wrapping_product>},
    {Op::divide, "divide", 2, inexact, same, exact, 8, on_floats<std::divides{}>},
    {Op::quotient, "quotient", 2, reals, same, exact, 40,
     on_numbers<[](auto a, auto b) { return float_quotient(a, b, false); },
                [](Wide a, Wide b) { return b == 0 ? 0 : a / b; }>},
    {Op::fmod, "fmod", 2, reals, same, exact, 40,
     on_numbers<[](auto a, auto b) { return std::fmod(a, b); },
                [](Wide a, Wide b) { return b == 0 ? 0 : a % b; }>},
    {Op::floor_divide, "floor_divide", 2, reals, same, exact, 45,
     on_numbers<[](auto a, auto b) { return float_quotient(a, b, true); },
                [](Wide a, Wide b) { return b == 0 ? 0 : (a - integer_remainder(a, b)) / b; }>},
    {Op::remainder, "remainder", 2, reals, same, exact, 45,
     on_numbers<[](auto a, auto b) { return float_remainder(a, b); }, integer_remainder>},
    {Op::mul_hi, "mul_hi", 2, integers, same, exact, 4, high_product},
    {Op::fma, "fma", 3, inexact, same, exact, 1,
     on_floats<[](auto a, auto b, auto c) { return std::fma(a, b, c); }>},
    {Op::negative, "negative", 1, numbers, same, exact, 1, on_numbers<std::negate{}>},
    {Op::abs, "abs", 1, reals, same, exact, 1,
     on_numbers<[](auto a) { return std::fabs(a); }, [](Wide a) { return a < 0 ? -a : a; }>},
    {Op::copysign, "copysign", 2, floats, same, exact, 2,
     on_floats<[](auto a, auto b) { return std::copysign(a, b); }>},
    {Op::minimum, "minimum", 2, ordered, same, exact, 2,
     on_numbers<[](auto a, auto b) { return a < b || is_nan(a) ? a : b; }>},
    {Op::maximum, "maximum", 2, ordered, same, exact, 2,
     on_numbers<[](auto a, auto b) { return b < a || is_nan(a) ? a : b; }>},
    {Op::fmin, "fmin", 2, ordered, same, exact, 3,
     on_numbers<[](auto a, auto b) { return a < b || is_nan(b) ? a : b; }>},
    {Op::fmax, "fmax", 2, ordered, same, exact, 3,
     on_numbers<[](auto a, auto b) { return b < a || is_nan(b) ? a : b; }>},
    {Op::relu, "relu", 1, ordered, same, exact, 2, on_numbers<[](auto a) { return a <= 0 ? 0 : a; }>},
    {Op::sign, "sign", 1, numbers, same, exact, 4,
     on_numbers<[](auto a) { return is_nan(a) ? a : (0 < a) - (a < 0); }>},
    {Op::nextafter, "nextafter", 2, floats, same, exact, 12, next_after},
    {Op::integer_power, "integer_power", 2, integers, same, exact, 40, on_integers<ir::integer_power>},
    {Op::floor, "floor", 1, floats, same, exact, 1, on_floats<[](auto a) { return std::floor(a); }>},
    {Op::ceil, "ceil", 1, floats, same, exact, 1, on_floats<[](auto a) { return std::ceil(a); }>},
    {Op::trunc, "trunc", 1, floats, same, exact, 1, on_floats<[](auto a) { return std::trunc(a); }>},
    {Op::rint, "rint", 1, inexact, same, exact, 1, on_floats<[](auto a) { return std::nearbyint(a); }>},
    {Op::round_away, "round_away", 1, floats, same, exact, 6, on_floats<[](auto a) { return std::round(a); }>},
    {Op::sqrt, "sqrt", 1, inexact, same, exact, 8, on_floats<[](auto a) { return std::sqrt(a); }>},
    {Op::fence, "fence", 1, floats, same, exact, 1, [](Operands x, DType) { return x[0]; }},
    {Op::scale, "scale", 2, inexact, same, exact, 3,
     on_floats<[](auto a, auto b) { return a == 0 ? 0 : a * b; }>},

    {Op::bit_and, "bit_and", 2, integers_and_bool, same, exact, 1, on_integers<std::bit_and{}>},
    {Op::bit_or, "bit_or", 2, integers_and_bool, same, exact, 1, on_integers<std::bit_or{}>},
    {Op::bit_xor, "bit_xor", 2, integers_and_bool, same, exact, 1, on_integers<std::bit_xor{}>},
    {Op::bit_not, "bit_not", 1, integers_and_bool, same, exact, 1, on_integers<std::bit_not{}>},
    {Op::shift_left, "shift_left", 2, integers, same, exact, 1,
     on_integers<[](Wide a, Wide count) { return a << shift_count(count); }>},
    {Op::shift_right, "shift_right", 2, integers, same, exact, 1,
     on_integers<[](Wide a, Wide count) { return (a >> shift_count(count)); }>},
    {Op::popcount, "popcount", 1, integers, same, exact, 4,
     [](Operands x, DType dtype) { return wrap(std::popcount(x[0].bits), dtype); }},
    {Op::count_leading_zeros, "count_leading_zeros", 1, integers, same, exact, 4, leading_zeros},
    {Op::count_trailing_zeros, "count_trailing_zeros", 1, integers, same, exact, 6, trailing_zeros},
    {Op::threefry, "threefry", 2, integers, same, exact, 80, random_bits},

    {Op::equal, "equal", 2, any, predicate, exact, 1, on_numbers<std::equal_to{}>},
    {Op::not_equal, "not_equal", 2, any, predicate, exact, 1, on_numbers<std::not_equal_to{}>},
    {Op::less, "less", 2, ordered, predicate, exact, 1, on_numbers<std::less{}>},
    {Op::less_equal, "less_equal", 2, ordered, predicate, exact, 1, on_numbers<std::less_equal{}>},
    {Op::isnan, "isnan", 1, inexact, predicate, exact, 1, on_floats<[](auto a) { return std::isnan(a); }>},
    {Op::isinf, "isinf", 1, inexact, predicate, exact, 2, on_floats<[](auto a) { return std::isinf(a); }>},
    {Op::signbit, "signbit", 1, floats, predicate, exact, 1, sign_bit},
    {Op::select, "select", 3, any, selection, exact, 1,
     [](Operands x, DType) { return x[0].bits != 0 ? x[1] : x[2]; }},

    {Op::rsqrt, "rsqrt", 1, inexact, same, approximate, 12, math_function<reciprocal_sqrt>},
    {Op::cbrt, "cbrt", 1, floats, same, approximate, 48, math_function<std::cbrt>},
    {Op::hypot, "hypot", 2, floats, same, approximate, 24, math_function_of_two<std::hypot>},
    {Op::rhypot, "rhypot", 2, floats, same, approximate, 32, math_function_of_two<reciprocal_hypot>},
    {Op::pow, "pow", 2, inexact, same, approximate, 100, math_function_of_two<std::pow>},
    {Op::exp, "exp", 1, inexact, same, approximate, 16, math_function<std::exp>},
    {Op::exp2, "exp2", 1, inexact, same, approximate, 16, math_function<std::exp2>},
    {Op::expm1, "expm1", 1, inexact, same, approximate, 24, math_function<std::expm1>},
    {Op::log, "log", 1, inexact, same, approximate, 24, math_function<std::log>},
    {Op::log2, "log2", 1, inexact, same, approximate, 28, math_function<std::log2>},
    {Op::log10, "log10", 1, inexact, same, approximate, 28, math_function<std::log10>},
    {Op::log1p, "log1p", 1, inexact, same, approximate, 40, math_function<std::log1p>},
    {Op::logaddexp, "logaddexp", 2, floats, same, approximate, 64, math_function_of_two<log_of_exp_sum>},
    {Op::sigmoid, "sigmoid", 1, floats, same, approximate, 28, math_function<logistic>},
    {Op::sin, "sin", 1, inexact, same, approximate, 24, math_function<std::sin>},
    {Op::cos, "cos", 1, inexact, same, approximate, 24, math_function<std::cos>},
    {Op::tan, "tan", 1, inexact, same, approximate, 36, math_function<std::tan>},
    {Op::asin, "asin", 1, inexact, same, approximate, 28, math_function<std::asin>},
    {Op::acos, "acos", 1, inexact, same, approximate, 28, math_function<std::acos>},
    {Op::atan, "atan", 1, inexact, same, approximate, 28, math_function<std::atan>},
    {Op::atan2, "atan2", 2, floats, same, approximate, 44, math_function_of_two<std::atan2>},
    {Op::sinh, "sinh", 1, inexact, same, approximate, 40, math_function<std::sinh>},
    {Op::cosh, "cosh", 1, inexact, same, approximate, 32, math_function<std::cosh>},
    {Op::tanh, "tanh", 1, inexact, same, approximate, 28, math_function<std::tanh>},
    {Op::asinh, "asinh", 1, inexact, same, approximate, 64, math_function<std::asinh>},
    {Op::acosh, "acosh", 1, inexact, same, approximate, 56, math_function<std::acosh>},
    {Op::atanh, "atanh", 1, inexact, same, approximate, 56, math_function<std::atanh>},
    {Op::erf, "erf", 1, floats, same, approximate, 28, math_function<std::erf>},
    {Op::erfc, "erfc", 1, floats, same, approximate, 56, math_function<std::erfc>},
    {Op::erfinv, "erfinv", 1, floats, same, approximate, 60, math_function<inverse_erf>},
}};
// clang-format on

constexpr bool rows_follow_the_enum() {
    for (std::size_t row = 0; row < table.size(); ++row) {
        if (static_cast<std::size_t>(table[row].op) != row) return false;
    }
    return true;
}
static_assert(rows_follow_the_enum());

}  // namespace

const OpInfo& info(Op op) { return table[static_cast<std::size_t>(op)]; }

bool accepts(Domain domain, DType dtype) {
    const Domain kind = is_complex(dtype)   ? complexes
                        : is_float(dtype)   ? floats
                        : is_integer(dtype) ? integers
                                            : bools;
    return (static_cast<int>(domain) & static_cast<int>(kind)) != 0;
}

DType result_dtype(Op op, std::span<const DType> operands) {
    switch (info(op).signature) {
    case predicate: return bool_;
    case joining: return complex_like(operands.back());
    case parting: return real_like(operands.back());
    case same:
    case selection:
    case conversion: break;
    }
    return operands.back();
}

bool is_well_typed(Op op, std::span<const DType> operands, DType result) {
    const OpInfo& row = info(op);
    if (std::ssize(operands) != row.arity || !accepts(row.domain, operands.back())) return false;
    if (op == Op::bitcast)
        return accepts(reals, result) && itemsize(operands[0]) == itemsize(result);
    if (op == Op::truncate) return is_integer(result);
    if (op == Op::threefry && result != uint64) return false;
    if (op == Op::complex && is_half(operands[0])) return false;
    if (row.signature == conversion) return true;
    if (row.signature == selection) {
        if (operands[0] != bool_) return false;
        operands = operands.subspan(1);
    }
    return result == result_dtype(op, operands) &&
           std::count(operands.begin(), operands.end(), operands[0]) == std::ssize(operands);
}

}  // namespace fusile::ir
