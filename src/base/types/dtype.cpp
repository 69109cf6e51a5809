#include "base/types/dtype.hpp"

#include <ostream>

#include "base/types/error.hpp"

namespace fusile {
namespace {

struct DTypeInfo {
    std::string_view name;
    std::size_t bytes;
    int digits;  // binary digits of the magnitude that are held exactly
};

constexpr std::array<DTypeInfo, all_dtypes.size()> table = {{
    {"bool", 1, 1},
    {"int8", 1, 7},
    {"int16", 2, 15},
    {"int32", 4, 31},
    {"int64", 8, 63},
    {"uint8", 1, 8},
    {"uint16", 2, 16},
    {"uint32", 4, 32},
    {"uint64", 8, 64},
    {"float16", 2, 11},
    {"bfloat16", 2, 8},
    {"float32", 4, 24},
    {"float64", 8, 53},
    {"complex64", 8, 24},
    {"complex128", 16, 53},
    {"float8_e4m3fn", 1, 4},
    {"float8_e5m2", 1, 3},
}};

const DTypeInfo& info(DType dtype) {
    const auto row = static_cast<std::size_t>(dtype);
    if (row >= table.size()) fail<TypeError>("{} is not a dtype", row);
    return table[row];
}

DType integer_of(std::size_t bytes, bool is_signed) {
    switch (bytes) {
    case 1: return is_signed ? int8 : uint8;
    case 2: return is_signed ? int16 : uint16;
    case 4: return is_signed ? int32 : uint32;
    default: return is_signed ? int64 : uint64;
    }
}

}  // namespace

std::string_view to_string(DType dtype) { return info(dtype).name; }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }
std::size_t itemsize(DType dtype) { return info(dtype).bytes; }
DType unsigned_like(DType dtype) { return integer_of(itemsize(dtype), false); }
DType signed_like(DType dtype) { return integer_of(itemsize(dtype), true); }

bool can_cast(DType from, DType to) {
    if (from == to) return true;
    if (is_complex(to)) return can_cast(real_like(from), real_like(to));
    if (is_inexact(from)) return is_float(from) && is_float(to) && itemsize(from) < itemsize(to);
    if (is_signed_integer(from) && is_unsigned_integer(to)) return false;
    return info(from).digits <= info(to).digits;
}

DType result_type(DType a, DType b) {
    if (is_complex(a) || is_complex(b))
        return complex_like(result_type(real_like(a), real_like(b)));
    if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
    if (can_cast(a, b)) return b;
    if (can_cast(b, a)) return a;
    if (is_float(a)) return float32;
    const DType unsigned_one = is_unsigned_integer(a) ? a : b;
    if (unsigned_one == uint64) {
        fail<TypeError>("no dtype holds both {} and {}; convert one with astype", a, b);
    }
    return integer_of(2 * itemsize(unsigned_one), true);
}

}  // namespace fusile
