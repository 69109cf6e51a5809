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

// A narrower float is computed in float32 and rounded once.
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

Number dot_of_bytes(Operands x, DType dtype) {
    std::int64_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8)
        sum += static_cast<std::uint8_t>(x[0].bits >> shift) *
               static_cast<std::int64_t>(static_cast<std::int8_t>(x[1].bits >> shift));
    return Number::from(sum, dtype);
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

double power_of_ten(double x) { return std::pow(10.0, x); }

using enum Domain;
using enum Signature;
using enum Accuracy;

constexpr decltype(OpInfo::evaluate) meaning_of(Op op) {
    switch (op) {
    case Op::cast: return [](Operands x, DType to) { return x[0].cast(to); };
    case Op::bitcast: return [](Operands x, DType to) { return Number{to, x[0].bits}; };
    case Op::truncate: return [](Operands x, DType to) { return x[0].cast(to); };
    case Op::add: return on_numbers<std::plus{}>;
    case Op::subtract: return on_numbers<std::minus{}>;
    case Op::multiply: return on_numbers<std::multiplies{}, wrapping_product>;
    case Op::divide: return on_floats<std::divides{}>;
    case Op::quotient:
        return on_numbers<[](auto a, auto b) { return float_quotient(a, b, false); },
                          [](Wide a, Wide b) { return b == 0 ? 0 : a / b; }>;
    case Op::fmod:
        return on_numbers<[](auto a, auto b) { return std::fmod(a, b); },
                          [](Wide a, Wide b) { return b == 0 ? 0 : a % b; }>;
    case Op::floor_divide:
        return on_numbers<[](auto a, auto b) { return float_quotient(a, b, true); },
                          [](Wide a, Wide b) {
                              return b == 0 ? 0 : (a - integer_remainder(a, b)) / b;
                          }>;
    case Op::remainder:
        return on_numbers<[](auto a, auto b) { return float_remainder(a, b); }, integer_remainder>;
    case Op::mul_hi: return high_product;
    case Op::dot_bytes: return dot_of_bytes;
    case Op::fma: return on_floats<[](auto a, auto b, auto c) { return std::fma(a, b, c); }>;
    case Op::negative: return on_numbers<std::negate{}>;
    case Op::abs:
        return on_numbers<[](auto a) { return std::fabs(a); },
                          [](Wide a) { return a < 0 ? -a : a; }>;
    case Op::copysign: return on_floats<[](auto a, auto b) { return std::copysign(a, b); }>;
    case Op::minimum: return on_numbers<[](auto a, auto b) { return a < b || is_nan(a) ? a : b; }>;
    case Op::maximum: return on_numbers<[](auto a, auto b) { return b < a || is_nan(a) ? a : b; }>;
    case Op::fmin: return on_numbers<[](auto a, auto b) { return a < b || is_nan(b) ? a : b; }>;
    case Op::fmax: return on_numbers<[](auto a, auto b) { return b < a || is_nan(b) ? a : b; }>;
    case Op::relu: return on_numbers<[](auto a) { return a <= 0 ? 0 : a; }>;
    case Op::sign: return on_numbers<[](auto a) { return is_nan(a) ? a : (0 < a) - (a < 0); }>;
    case Op::nextafter: return next_after;
    case Op::integer_power: return on_integers<ir::integer_power>;
    case Op::floor: return on_floats<[](auto a) { return std::floor(a); }>;
    case Op::ceil: return on_floats<[](auto a) { return std::ceil(a); }>;
    case Op::trunc: return on_floats<[](auto a) { return std::trunc(a); }>;
    case Op::rint: return on_floats<[](auto a) { return std::nearbyint(a); }>;
    case Op::round_away: return on_floats<[](auto a) { return std::round(a); }>;
    case Op::sqrt: return on_floats<[](auto a) { return std::sqrt(a); }>;
    case Op::fence: return [](Operands x, DType) { return x[0]; };
    case Op::scale: return on_floats<[](auto a, auto b) { return a == 0 ? 0 : a * b; }>;
    case Op::bit_and: return on_integers<std::bit_and{}>;
    case Op::bit_or: return on_integers<std::bit_or{}>;
    case Op::bit_xor: return on_integers<std::bit_xor{}>;
    case Op::bit_not: return on_integers<std::bit_not{}>;
    case Op::shift_left:
        return on_integers<[](Wide a, Wide count) { return a << shift_count(count); }>;
    case Op::shift_right:
        return on_integers<[](Wide a, Wide count) { return (a >> shift_count(count)); }>;
    case Op::popcount:
        return [](Operands x, DType dtype) { return wrap(std::popcount(x[0].bits), dtype); };
    case Op::count_leading_zeros: return leading_zeros;
    case Op::count_trailing_zeros: return trailing_zeros;
    case Op::threefry: return random_bits;
    case Op::equal: return on_numbers<std::equal_to{}>;
    case Op::not_equal: return on_numbers<std::not_equal_to{}>;
    case Op::less: return on_numbers<std::less{}>;
    case Op::less_equal: return on_numbers<std::less_equal{}>;
    case Op::isnan: return on_floats<[](auto a) { return std::isnan(a); }>;
    case Op::isinf: return on_floats<[](auto a) { return std::isinf(a); }>;
    case Op::signbit: return sign_bit;
    case Op::select: return [](Operands x, DType) { return x[0].bits != 0 ? x[1] : x[2]; };
    case Op::rsqrt: return math_function<reciprocal_sqrt>;
    case Op::cbrt: return math_function<std::cbrt>;
    case Op::hypot: return math_function_of_two<std::hypot>;
    case Op::rhypot: return math_function_of_two<reciprocal_hypot>;
    case Op::pow: return math_function_of_two<std::pow>;
    case Op::exp: return math_function<std::exp>;
    case Op::exp2: return math_function<std::exp2>;
    case Op::exp10: return math_function<power_of_ten>;
    case Op::expm1: return math_function<std::expm1>;
    case Op::log: return math_function<std::log>;
    case Op::log2: return math_function<std::log2>;
    case Op::log10: return math_function<std::log10>;
    case Op::log1p: return math_function<std::log1p>;
    case Op::logaddexp: return math_function_of_two<log_of_exp_sum>;
    case Op::sigmoid: return math_function<logistic>;
    case Op::sin: return math_function<std::sin>;
    case Op::cos: return math_function<std::cos>;
    case Op::tan: return math_function<std::tan>;
    case Op::asin: return math_function<std::asin>;
    case Op::acos: return math_function<std::acos>;
    case Op::atan: return math_function<std::atan>;
    case Op::atan2: return math_function_of_two<std::atan2>;
    case Op::sinh: return math_function<std::sinh>;
    case Op::cosh: return math_function<std::cosh>;
    case Op::tanh: return math_function<std::tanh>;
    case Op::asinh: return math_function<std::asinh>;
    case Op::acosh: return math_function<std::acosh>;
    case Op::atanh: return math_function<std::atanh>;
    case Op::erf: return math_function<std::erf>;
    case Op::erfc: return math_function<std::erfc>;
    case Op::erfinv: return math_function<inverse_erf>;
    case Op::complex:
    case Op::real:
    case Op::imag: break;
    }
    return nullptr;
}

constexpr Signature signature_of(detail::Rule rule) {
    return rule >= detail::Rule::test ? predicate : same;
}

// clang-format off
#define FUSILE_ROW(name, ...) {Op::name, #name, __VA_ARGS__, meaning_of(Op::name)},
#define FUSILE_EXACT_ROW(name, arity, domain, rule, cost, meaning) \
    FUSILE_ROW(name, arity, domain, signature_of(detail::Rule::rule), exact, cost)
#define FUSILE_APPROXIMATE_ROW(name, arity, domain, rule, cost, meaning) \
    FUSILE_ROW(name, arity, domain, signature_of(detail::Rule::rule), approximate, cost)

constexpr std::array<OpInfo, op_count> table = {{
    FUSILE_INTERNAL_OP_LIST(FUSILE_ROW)
    FUSILE_BASIC_OP_LIST(FUSILE_EXACT_ROW)
    FUSILE_COMPOUND_OP_LIST(FUSILE_EXACT_ROW)
    FUSILE_LIBRARY_FUNCTION_LIST(FUSILE_APPROXIMATE_ROW)
    FUSILE_DERIVED_FUNCTION_LIST(FUSILE_APPROXIMATE_ROW)
}};

#undef FUSILE_APPROXIMATE_ROW
#undef FUSILE_EXACT_ROW
#undef FUSILE_ROW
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

bool is_derived(Op op) {
#define FUSILE_ITEM(name, ...) Op::name,
    return std::ranges::count(std::array{FUSILE_DERIVED_FUNCTION_LIST(FUSILE_ITEM)}, op) != 0;
#undef FUSILE_ITEM
}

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
    if (op == Op::dot_bytes && result != int32) return false;
    if (op == Op::threefry && result != uint64) return false;
    if (op == Op::complex && is_narrow_float(operands[0])) return false;
    if (row.signature == conversion) return true;
    if (row.signature == selection) {
        if (operands[0] != bool_) return false;
        operands = operands.subspan(1);
    }
    return result == result_dtype(op, operands) &&
           std::count(operands.begin(), operands.end(), operands[0]) == std::ssize(operands);
}

}  // namespace fusile::ir
