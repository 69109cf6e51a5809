#include "kernel/print/c_dialect.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "base/types/text.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::source {

using ir::Op;

// Arithmetic goes through unsigned words, because signed overflow is undefined in C and narrow
// operands would be promoted to a signed int.
std::optional<std::string> CDialect::wrapping_op(Op op, Operands x, DType dtype) const {
    const std::string_view type = scalar_type(dtype);
    const std::string_view word = scalar_type(itemsize(dtype) == 8 ? uint64 : uint32);
    const auto wrapped = [&](const std::string& a, std::string_view sign, const std::string& b) {
        if (type == word) return fmt::format("{} {} {}", a, sign, b);
        return fmt::format("({0})(({1}){2} {3} ({1}){4})", type, word, a, sign, b);
    };
    switch (op) {
    case Op::add: return wrapped(x[0], "+", x[1]);
    case Op::subtract: return wrapped(x[0], "-", x[1]);
    case Op::multiply: return wrapped(x[0], "*", x[1]);
    case Op::shift_left: return wrapped(x[0], "<<", x[1]);
    case Op::negative: return wrapped("0", "-", x[0]);
    case Op::abs:
        return is_signed_integer(dtype)
                   ? fmt::format("{0} < 0 ? {1} : {0}", x[0], wrapped("0", "-", x[0]))
                   : x[0];
    case Op::minimum: return fmt::format("{0} < {1} ? {0} : {1}", x[0], x[1]);
    case Op::maximum: return fmt::format("{0} > {1} ? {0} : {1}", x[0], x[1]);
    case Op::mul_hi:
        return fmt::format("({})(({}){} * {} >> {})", type, scalar_type(int64), x[0], x[1],
                           bit_width(dtype));
    case FUSILE_CONVERSION_OPS:
    case FUSILE_LOWERED_OPS:
    case FUSILE_TRUNCATED_DIVISION_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case Op::dot_bytes:
    case FUSILE_COMPARISON_OPS:
    case FUSILE_MATH_OPS:
    case Op::divide:
    case Op::fma:
    case Op::copysign:
    case Op::sqrt:
    case Op::fence:
    case Op::shift_right:
    case Op::isnan:
    case Op::select: break;
    }
    return std::nullopt;
}

std::string_view CDialect::scalar_type(DType dtype) const {
    constexpr std::array<std::string_view, all_dtypes.size()> names = {"bool",
                                                                       "signed char",
                                                                       "short",
                                                                       "int",
                                                                       "long long",
                                                                       "unsigned char",
                                                                       "unsigned short",
                                                                       "unsigned",
                                                                       "unsigned long long",
                                                                       "unsigned short",
                                                                       "unsigned short",
                                                                       "float",
                                                                       "double"};
    return names[static_cast<int>(is_float8(dtype) ? uint8 : dtype)];
}

std::string CDialect::function_head(const std::string& name, std::span<const Parameter> parameters,
                                    std::span<const Parameter> results) const {
    std::vector<std::string> list;
    for (const Parameter& x : parameters)
        list.push_back(fmt::format("{} {}", scalar_type(x.dtype), x.name));
    for (const Parameter& x : results.first(results.size() > 1 ? results.size() : 0))
        list.push_back(fmt::format("{}* {}", scalar_type(x.dtype), x.name));
    return fmt::format("{}{} {}({}) {{", function_prefix(),
                       results.size() > 1 ? "void" : scalar_type(results[0].dtype), name,
                       join(list, ", "));
}

std::string CDialect::argument_name(std::uint64_t number) {
    return fmt::format("argument{}", number);
}

std::string CDialect::reinterpreted(const std::string& x, DType from, DType to) const {
    const auto is_real = [](DType dtype) { return dtype == float32 || dtype == float64; };
    return is_real(from) || is_real(to) ? float_bitcast(x, from, to)
                                        : CDialect::converted(x, from, to);
}

std::string CDialect::converted(const std::string& x, DType /*from*/, DType to) const {
    return fmt::format("({}){}", scalar_type(to), x);
}

std::string CDialect::literal(Number number) const {
    const DType dtype = number.dtype;
    if (dtype == bool_ || (dtype == int32 && number.as_int64() >= 0)) return to_string(number);
    const std::string bits = fmt::format("{:#x}", number.bits);
    if (dtype != float32 && dtype != float64) return CDialect::converted(bits, uint64, dtype);
    if (!std::isfinite(number.as_double())) return float_bitcast(bits, unsigned_like(dtype), dtype);
    const std::string digits = to_string(number);
    const bool is_whole = digits.find_first_of(".e") == std::string::npos;
    const std::string text = digits + (is_whole ? ".0" : "") + (dtype == float32 ? "f" : "");
    return text[0] == '-' ? '(' + text + ')' : text;
}

std::string CDialect::declaration(const std::string& name, const std::string& type,
                                  bool is_mutable) const {
    return fmt::format("{}{} {}", is_mutable ? "" : "const ", type, name);
}

std::optional<std::string> CDialect::op(Op op, Operands x, DType operand, DType result) const {
    if (op == Op::cast || op == Op::truncate) return converted(x[0], operand, result);
    if (op == Op::bitcast) return reinterpreted(x[0], operand, result);
    if (op == Op::fence) return x[0];
    if (op == Op::select) return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    if (op == Op::isnan) return fmt::format("{0} != {0}", x[0]);
    if (result == bool_) return std::nullopt;
    const bool is_call = op == Op::popcount || op == Op::count_leading_zeros ||
                         (op == Op::mul_hi && itemsize(result) >= 4);
    if (is_integer(result) && !is_call) return wrapping_op(op, x, result);
    if (op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::divide ||
        op == Op::negative)
        return std::nullopt;
    return fmt::format("{}({})", function_name(op, result), join(x, ", "));
}

}  // namespace fusile::source
