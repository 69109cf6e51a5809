#include <fusile/math.hpp>

#include <numbers>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/apply.hpp"
#include "ops/table/op.hpp"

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

Tensor degrees(const Operand& x) { return scaled("degrees", x, 180 / std::numbers::pi); }
Tensor radians(const Operand& x) { return scaled("radians", x, std::numbers::pi / 180); }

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

FUSILE_OP(pow, "base, exponent, /", "A power. Integers stay integers, and wrap.", elementwise);
FUSILE_OP(powi, "base, exponent, /", "A power whose integer exponent is never rounded.",
          elementwise);
FUSILE_OP(degrees, "x, /", "From radians to degrees.", elementwise);
FUSILE_OP(radians, "x, /", "From degrees to radians.", elementwise);

}  // namespace fusile
