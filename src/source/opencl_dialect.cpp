#include <algorithm>
#include <array>
#include <vector>

#include "core/text.hpp"
#include "source/c_dialect.hpp"

namespace fusile::source {
namespace {

using ir::Kind;
using ir::Op;

constexpr std::string_view opencl_prelude = R"(#pragma OPENCL FP_CONTRACT OFF
#ifndef FUSILE_TYPES
#define FUSILE_TYPES
typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
#endif
)";

// The name that vector types and `as_` functions are made from. A bool has no size, so memory holds
// bytes.
std::string stored_type(DType dtype, int width = 1) {
    constexpr std::array<std::string_view, all_dtypes.size()> names = {
        "uchar", "char",  "short",  "int",    "long",  "uchar", "ushort",
        "uint",  "ulong", "ushort", "ushort", "float", "double"};
    return fmt::format("{}{}", names[static_cast<int>(dtype)],
                       width > 1 ? std::to_string(width) : "");
}

std::string_view address_space(const ir::Array& array) {
    return array.space == ir::Space::shared ? "__local" : "__global";
}

std::string extensions_for(const ir::Kernel& kernel) {
    std::string lines;
    const auto enable_if = [&](std::string_view extension, const auto& needs_it) {
        if (std::ranges::any_of(kernel.instructions, needs_it))
            lines += fmt::format("#pragma OPENCL EXTENSION {} : enable\n", extension);
    };
    enable_if("cl_khr_fp64", [](const ir::Instruction& x) { return x.dtype == float64; });
    enable_if("cl_khr_int64_base_atomics",
              [](const ir::Instruction& x) { return is_atomic(x.kind) && itemsize(x.dtype) == 8; });
    return lines;
}

class OpenClDialect final : public CDialect {
public:
    std::string head(const ir::Kernel& kernel) const override {
        std::vector<std::string> parameters;
        std::string shared;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const ir::Array& array = kernel.arrays[i];
            if (array.space == ir::Space::shared) {
                shared += fmt::format("\n    __local {} {}[{}] __attribute__((aligned(16)));",
                                      stored_type(array.dtype), array_name(i), array.length);
            } else {
                parameters.push_back(fmt::format("__global {}{}* restrict {}",
                                                 array.space == ir::Space::input ? "const " : "",
                                                 stored_type(array.dtype), array_name(i)));
            }
        }
        for (std::size_t i = 0; i < kernel.arguments.size(); ++i)
            parameters.push_back("u64 " + argument_name(i));
        return fmt::format(
            "{}{}\n__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void {}(\n    {}) {{{}",
            extensions_for(kernel), opencl_prelude, kernel.group_size, kernel.name,
            join(parameters, ",\n    "), shared);
    }

    std::string type(DType dtype, int width) const override {
        return width == 1 ? std::string(scalar_type(dtype)) : stored_type(dtype, width);
    }

    std::string builtin(const ir::Kernel& kernel, const ir::Instruction& instruction,
                        Operands x) const override {
        const DType dtype = instruction.dtype;
        switch (instruction.kind) {
        case Kind::argument:
            return reinterpreted(argument_name(instruction.immediate), unsigned_like(dtype), dtype);
        case Kind::group_id: return "get_group_id(0)";
        case Kind::local_id: return "get_local_id(0)";
        case Kind::pack:
            return fmt::format("({})({})", type(dtype, instruction.width), join(x, ", "));
        case Kind::extract: return fmt::format("{}.s{:x}", x[0], instruction.immediate);
        case Kind::barrier: return "barrier(CLK_LOCAL_MEM_FENCE)";
        default: return access(kernel.arrays.at(instruction.immediate), instruction, x);
        }
    }

private:
    std::string float_bitcast(const std::string& x, DType from, DType to) const override {
        return fmt::format("as_{}(({}){})", stored_type(to), scalar_type(from), x);
    }

    std::string function_name(Op op, DType /*dtype*/) const override {
        if (op == Op::count_leading_zeros) return "clz";
        return std::string(op == Op::abs ? "fabs" : ir::info(op).name);
    }

    std::string access(const ir::Array& array, const ir::Instruction& instruction,
                       Operands x) const {
        std::string place =
            fmt::format("{}[{}]", array_name(instruction.immediate), x[ir::index_operand]);
        if (instruction.width > 1) {
            place = fmt::format("*({} {}{}*)&{}", address_space(array),
                                array.space == ir::Space::input ? "const " : "",
                                type(array.dtype, instruction.width), place);
        }
        if (instruction.kind == Kind::load) return place;
        if (instruction.kind == Kind::store)
            return fmt::format("{} = {}", place, x[ir::value_operand]);
        return fmt::format("{}_{}(&{}, {})", itemsize(array.dtype) == 8 ? "atom" : "atomic",
                           instruction.kind == Kind::atomic_add ? "add" : "xchg", place,
                           x[ir::value_operand]);
    }
};

}  // namespace

const Dialect& opencl_dialect() {
    static const OpenClDialect dialect;
    return dialect;
}

}  // namespace fusile::source
