#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "support/reference.hpp"

namespace fusile::reference {
namespace {

__extension__ using Whole = __int128;
__extension__ using Bits = unsigned __int128;

constexpr Real infinity = std::numeric_limits<Real>::infinity();
constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

int width(DType dtype) { return 8 * static_cast<int>(itemsize(dtype)); }
bool is_signed(DType dtype) {
    return dtype == int8 || dtype == int16 || dtype == int32 || dtype == int64;
}
Real lowest(DType dtype) { return is_signed(dtype) ? -std::ldexp(Real{1}, width(dtype) - 1) : 0; }
Real highest(DType dtype) { return lowest(dtype) + (std::ldexp(Real{1}, width(dtype)) - 1); }

// An IEEE format.
struct Format {
    explicit Format(DType dtype)
        : fraction_bits(dtype == float16    ? 10
                        : dtype == bfloat16 ? 7
                        : dtype == float32  ? 23
                                            : 52),
          bias((1 << (width(dtype) - fraction_bits - 2)) - 1) {}

    int exponent_of(Real x) const { return x == 0 ? 1 - bias : std::max(std::ilogb(x), 1 - bias); }

    int fraction_bits;
    int bias;
};

Real round_to(Format format, Real x) {
    if (!std::isfinite(x)) return x;
    const int unit = format.exponent_of(x) - format.fraction_bits;
    const Real rounded = std::ldexp(std::nearbyint(std::ldexp(x, -unit)), unit);
    return format.exponent_of(rounded) > format.bias ? x * infinity : rounded;
}

Real wrap(Whole value, DType dtype) {
    if (dtype == bool_) return value != 0 ? 1 : 0;
    const int unused = 128 - width(dtype);
    return static_cast<Real>(
        is_signed(dtype) ? value << unused >> unused
                         : static_cast<Whole>(static_cast<Bits>(value) << unused >> unused));
}

std::uint64_t encode(Real x, DType dtype) {
    if (!is_real(dtype)) return static_cast<std::uint64_t>(static_cast<Whole>(x));
    const Format format(dtype);
    const std::uint64_t sign = std::uint64_t{std::signbit(x)} << (width(dtype) - 1);
    const std::uint64_t unit = std::uint64_t{1} << format.fraction_bits;
    if (!std::isfinite(x))
        return sign + (2 * format.bias + 1) * unit + (std::isnan(x) ? unit / 2 : 0);
    const int exponent = format.exponent_of(x);
    return sign + (exponent + format.bias - 1) * unit +
           static_cast<std::uint64_t>(std::ldexp(std::abs(x), format.fraction_bits - exponent));
}

Real decode(std::uint64_t bits, DType dtype) {
    if (!is_real(dtype)) return dtype == bool_ ? bits : wrap(bits, dtype);
    const Format format(dtype);
    const std::uint64_t unit = std::uint64_t{1} << format.fraction_bits;
    const int field = static_cast<int>(bits / unit) & (2 * format.bias + 1);
    const Real sign = bits >> (width(dtype) - 1) != 0 ? -1 : 1;
    if (field == 2 * format.bias + 1) return bits % unit == 0 ? sign * infinity : not_a_number;
    return sign * std::ldexp(static_cast<Real>(bits % unit + (field > 0 ? unit : 0)),
                             std::max(field, 1) - format.bias - format.fraction_bits);
}

// NumPy's npy_divmod, in the precision that it would use.
template <class T>
std::pair<T, T> floored_division(T a, T b) {
    const T rest = std::fmod(a, b);
    const bool steps_down = rest != 0 && (rest < 0) != (b < 0);
    const T remainder = steps_down ? rest + b : rest;
    if (b == 0 || std::isinf(a) || std::isinf(b)) return {std::floor(a / b), remainder};
    return {std::nearbyint((a - rest) / b - (steps_down ? 1 : 0)), remainder};
}

template <class T>
T real_arithmetic(std::string_view op, T a, T b) {
    if (op == "add") return a + b;
    if (op == "subtract") return a - b;
    if (op == "multiply") return a * b;
    if (op == "divide") return a / b;
    if (op == "fmod") return std::fmod(a, b);
    if (op == "remainder") return floored_division(a, b).second;
    if (op == "floor_divide") return floored_division(a, b).first;
    if (op == "quotient")
        return std::copysign(floored_division(std::abs(a), std::abs(b)).first, a / b);
    throw std::logic_error("no such op");
}

Whole whole_arithmetic(std::string_view op, Whole a, Whole b) {
    if (op == "add") return a + b;
    if (op == "subtract") return a - b;
    if (op == "multiply") return static_cast<Whole>(static_cast<Bits>(a) * static_cast<Bits>(b));
    if (b == 0) return 0;
    const bool is_floored = op == "floor_divide" || op == "remainder";
    const Whole quotient = a / b - (is_floored && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    return op == "quotient" || op == "floor_divide" ? quotient : a - quotient * b;
}

std::optional<bool> test(std::string_view op, Real a, Real b) {
    if (op == "equal") return a == b;
    if (op == "not_equal") return a != b;
    if (op == "less") return a < b;
    if (op == "less_equal") return a <= b;
    if (op == "greater") return a > b;
    if (op == "greater_equal") return a >= b;
    if (op == "logical_and") return a != 0 && b != 0;
    if (op == "logical_or") return a != 0 || b != 0;
    if (op == "logical_xor") return (a != 0) != (b != 0);
    return {};
}

Real arithmetic(std::string_view op, Real a, Real b, DType dtype) {
    if (op == "minimum" || op == "maximum") {
        return std::isunordered(a, b) ? not_a_number
               : op == "minimum"      ? std::min(a, b)
                                      : std::max(a, b);
    }
    if (!is_real(dtype))
        return wrap(whole_arithmetic(op, static_cast<Whole>(a), static_cast<Whole>(b)), dtype);
    if (dtype == float64)
        return real_arithmetic(op, static_cast<double>(a), static_cast<double>(b));
    return round_to(Format(dtype),
                    real_arithmetic(op, static_cast<float>(a), static_cast<float>(b)));
}

Real function(std::string_view op, Real x) {
    if (op == "negative") return -x;
    if (op == "abs") return std::abs(x);
    if (op == "floor") return std::floor(x);
    if (op == "ceil") return std::ceil(x);
    if (op == "trunc") return std::trunc(x);
    if (op == "round") return std::nearbyint(x);
    if (op == "sqrt") return std::sqrt(static_cast<double>(x));
    if (op == "exp") return std::exp(x);
    if (op == "sin") return std::sin(x);
    if (op == "tanh") return std::tanh(x);
    if (op == "erf") return std::erf(x);
    if (op == "isnan") return std::isnan(x) ? 1 : 0;
    if (op == "isinf") return std::isinf(x) ? 1 : 0;
    if (op == "logical_not") return x == 0 ? 1 : 0;
    throw std::logic_error("no such op");
}

Shape broadcast_shapes(Shape a, Shape b) {
    if (a.size() < b.size()) std::swap(a, b);
    std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(),
                   [](std::int64_t x, std::int64_t y) { return x == 1 ? y : x; });
    return a;
}

}  // namespace

bool is_real(DType dtype) {
    return dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64;
}

Real rounding_error(Real size, DType dtype) {
    const Format format(dtype);
    return std::ldexp(std::max(size, std::ldexp(Real{1}, 1 - format.bias)),
                      -1 - format.fraction_bits);
}

Real convert(Real value, DType from, DType to) {
    if (to == bool_) return value != 0 ? 1 : 0;
    if (is_real(to)) return round_to(Format(to), value);
    if (!is_real(from)) return wrap(static_cast<Whole>(value), to);
    return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest(to), highest(to)) + 0;
}

Array astype(const Array& x, DType dtype) {
    Array result{dtype, x.shape, x.values};
    for (Real& value : result.values) value = convert(value, x.dtype, dtype);
    return result;
}

Array awkward_values(DType dtype) {
    std::vector<Real> values = {0,   1,   2,     3,     7,        41,         82,
                                255, 257, 65504, 65520, 16777217, 2000000001, 3e9};
    if (is_real(dtype)) {
        const Format format(dtype);
        values.insert(values.end(), {0.1, 0.5, 1.0003, 1.5, 2.5, 1.00390625 + 0x1p-30, 0x1p31,
                                     0x1p63, 0x1p64, 5e11, infinity, not_a_number, decode(1, dtype),
                                     std::ldexp(Real{1}, 1 - format.bias),
                                     decode(encode(infinity, dtype) - 1, dtype)});
    } else {
        // The last is just past a tie of bfloat16, which rounding through a float would lose.
        values.insert(values.end(), {highest(dtype), highest(dtype) + 1, 0x1.01p62L + 1});
    }
    for (const Real value : std::vector(values)) values.push_back(-value);
    return astype({is_real(dtype) ? float64 : int64, {std::ssize(values)}, values}, dtype);
}

Tensor upload(const Array& x, Device device) {
    const std::size_t bytes_each = itemsize(x.dtype);
    std::vector<std::byte> bytes(x.values.size() * bytes_each);
    for (std::size_t i = 0; i < x.values.size(); ++i) {
        const std::uint64_t bits = encode(x.values[i], x.dtype);
        std::memcpy(&bytes[i * bytes_each], &bits, bytes_each);
    }
    return from_bytes(bytes, x.dtype, x.shape, device);
}

Array download(const Tensor& x) {
    std::vector<std::byte> bytes(x.nbytes());
    x.copy_to_host(bytes.data());
    Array result{x.dtype(), x.shape(), {}};
    const std::size_t bytes_each = itemsize(x.dtype());
    for (std::size_t offset = 0; offset < bytes.size(); offset += bytes_each) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &bytes[offset], bytes_each);
        result.values.push_back(decode(bits, result.dtype));
    }
    return result;
}

Array unary(std::string_view op, const Array& x) {
    if (op == "square") return binary("multiply", x, x);
    const bool is_test = op.starts_with("is") || op == "logical_not";
    Array result{is_test ? bool_ : x.dtype, x.shape, x.values};
    for (Real& value : result.values) value = convert(function(op, value), x.dtype, result.dtype);
    return result;
}

Array binary(std::string_view op, const Array& a, const Array& b) {
    const bool is_test = test(op, 0, 0).has_value();
    return generate(is_test ? bool_ : a.dtype, broadcast_shapes(a.shape, b.shape),
                    [&](const Shape& place) {
                        if (is_test) return Real(test(op, at(a, place), at(b, place)).value());
                        return arithmetic(op, at(a, place), at(b, place), a.dtype);
                    });
}

Array where(const Array& condition, const Array& a, const Array& b) {
    return generate(
        a.dtype, broadcast_shapes(condition.shape, broadcast_shapes(a.shape, b.shape)),
        [&](const Shape& place) { return at(at(condition, place) != 0 ? a : b, place); });
}

}  // namespace fusile::reference
