#include <fusile/math.hpp>

#include <numbers>

#include <fusile/elementwise.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/apply.hpp"

namespace fusile {
namespace {

using ir::Op;

Tensor scaled(const char* name, const Operand& x, double factor) {
    const Call call(name, x);
    const DType dtype = as_float(x.tensor(name).dtype());
    require_kind(call, ir::Domain::floats, dtype);
    if (are_numbers(call, {&x})) return x * factor;
    return call.cast(call.cast(x.tensor(name), widened(dtype)) * factor, dtype);
}

}  // namespace

Tensor sqrt(const Operand& x) { return in_floats("sqrt", Op::sqrt, {&x}); }
Tensor rsqrt(const Operand& x) { return in_floats("rsqrt", Op::rsqrt, {&x}); }
Tensor cbrt(const Operand& x) { return in_floats("cbrt", Op::cbrt, {&x}); }
Tensor exp(const Operand& x) { return in_floats("exp", Op::exp, {&x}); }
Tensor exp2(const Operand& x) { return in_floats("exp2", Op::exp2, {&x}); }
Tensor expm1(const Operand& x) { return in_floats("expm1", Op::expm1, {&x}); }
Tensor log(const Operand& x) { return in_floats("log", Op::log, {&x}); }
Tensor log2(const Operand& x) { return in_floats("log2", Op::log2, {&x}); }
Tensor log10(const Operand& x) { return in_floats("log10", Op::log10, {&x}); }
Tensor log1p(const Operand& x) { return in_floats("log1p", Op::log1p, {&x}); }
Tensor sin(const Operand& x) { return in_floats("sin", Op::sin, {&x}); }
Tensor cos(const Operand& x) { return in_floats("cos", Op::cos, {&x}); }
Tensor tan(const Operand& x) { return in_floats("tan", Op::tan, {&x}); }
Tensor asin(const Operand& x) { return in_floats("asin", Op::asin, {&x}); }
Tensor acos(const Operand& x) { return in_floats("acos", Op::acos, {&x}); }
Tensor atan(const Operand& x) { return in_floats("atan", Op::atan, {&x}); }
Tensor sinh(const Operand& x) { return in_floats("sinh", Op::sinh, {&x}); }
Tensor cosh(const Operand& x) { return in_floats("cosh", Op::cosh, {&x}); }
Tensor tanh(const Operand& x) { return in_floats("tanh", Op::tanh, {&x}); }
Tensor asinh(const Operand& x) { return in_floats("asinh", Op::asinh, {&x}); }
Tensor acosh(const Operand& x) { return in_floats("acosh", Op::acosh, {&x}); }
Tensor atanh(const Operand& x) { return in_floats("atanh", Op::atanh, {&x}); }
Tensor erf(const Operand& x) { return in_floats("erf", Op::erf, {&x}); }
Tensor erfc(const Operand& x) { return in_floats("erfc", Op::erfc, {&x}); }
Tensor erfinv(const Operand& x) { return in_floats("erfinv", Op::erfinv, {&x}); }
Tensor sigmoid(const Operand& x) { return in_floats("sigmoid", Op::sigmoid, {&x}); }

Tensor degrees(const Operand& x) { return scaled("degrees", x, 180 / std::numbers::pi); }
Tensor radians(const Operand& x) { return scaled("radians", x, std::numbers::pi / 180); }

Tensor atan2(const Operand& y, const Operand& x) { return in_floats("atan2", Op::atan2, {&y, &x}); }
Tensor hypot(const Operand& a, const Operand& b) { return in_floats("hypot", Op::hypot, {&a, &b}); }
Tensor rhypot(const Operand& a, const Operand& b) {
    return in_floats("rhypot", Op::rhypot, {&a, &b});
}
Tensor logaddexp(const Operand& a, const Operand& b) {
    return in_floats("logaddexp", Op::logaddexp, {&a, &b});
}

Tensor pow(const Operand& base, const Operand& exponent) {
    const Call call("pow", base);
    DType dtype = common_dtype(call, {&base, &exponent});
    // As in the languages themselves, a negative power of a plain integer is a fraction.
    if (!is_inexact(dtype) && are_numbers(call, {&base, &exponent}))
        dtype = exponent.number() && !fits(*exponent.number(), uint64) ? default_float() : int64;
    // The commonest power needs no math function, which is slow, and which some devices lack.
    if (const auto& number = exponent.number();
        number && is_float(dtype) && Number::from(*number, float64).as_double() == 2)
        return apply_in(dtype, call, Op::multiply, {&base, &base});
    return apply_in(dtype, call, is_inexact(dtype) ? Op::pow : Op::integer_power,
                    {&base, &exponent});
}

Tensor powi(const Operand& base, const Operand& exponent) {
    const Call call("powi", base);
    const DType given = common_dtype(call, {&exponent});
    if (!is_integer(given))
        fail<TypeError>("{}: exponents must be integers, not {}; use pow", call.op(), given);
    const DType dtype = common_dtype(call, {&base, &exponent});
    if (!is_float(dtype) || are_numbers(call, {&base, &exponent})) return pow(base, exponent);

    const Frame frame = common_frame(call, {&base, &exponent});
    const Tensor x = call.cast(conform(call, base, dtype, frame), widened(dtype));
    const Tensor count = conform(call, exponent, given, frame);
    if (can_cast(given, x.dtype()) || (exponent.number() && fits(*exponent.number(), int16)))
        return call.cast(pow(x, count), dtype);
    // The low bits are a factor of their own where a float would lose them, and the sign with them.
    const std::int64_t exact_up_to = std::int64_t{1} << (x.dtype() == float32 ? 24 : 53);
    const Tensor low = where(quotient(count, exact_up_to) == 0, 0, count % 256);
    return call.cast(pow(x, count - low) * pow(x, low), dtype);
}

}  // namespace fusile
