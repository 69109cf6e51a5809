#include <algorithm>
#include <array>
#include <vector>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/print/c_dialect.hpp"

namespace fusile::source {
namespace {

using ir::Kind;
using ir::Op;

// The name that vector types and `as_` functions are made from. A bool has no size, so memory holds
// bytes.
std::string_view stored_type(DType dtype) {
    constexpr std::array<std::string_view, all_dtypes.size()> names = {
        "uchar", "char",  "short",  "int",    "long",  "uchar", "ushort",
        "uint",  "ulong", "ushort", "ushort", "float", "double"};
    return names[static_cast<int>(is_float8(dtype) ? uint8 : dtype)];
}

std::string_view address_space(const ir::Array& array) {
    return is_buffer(array.space)             ? "__global"
           : array.space == ir::Space::shared ? "__local"
                                              : "__private";
}

std::string extensions_for(const ir::Kernel& kernel) {
    std::string lines;
    const auto enable_if = [&](std::string_view extension, const auto& needs_it) {
        if (std::ranges::any_of(kernel.instructions, needs_it))
            lines += fmt::format("#pragma OPENCL EXTENSION {} : enable\n", extension);
    };
    enable_if("cl_khr_fp64", [](const ir::Instruction& x) { return x.dtype == float64; });
    for (const char* extension : {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"})
        enable_if(extension, [](const ir::Instruction& x) {
            return is_atomic(x.kind) && itemsize(x.dtype) == 8;
        });
    return lines;
}

class OpenClDialect final : public CDialect {
public:
    std::string head(const ir::Kernel& kernel) const override {
        std::vector<std::string> parameters;
        std::string shared;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const ir::Array& array = kernel.arrays[i];
            if (!is_buffer(array.space)) {
                shared += fmt::format("\n    {} {} {}[{}] __attribute__((aligned(16)));",
                                      address_space(array), stored_type(array.dtype), array_name(i),
                                      array.length);
            } else {
                parameters.push_back(fmt::format("__global {}{}* restrict {}",
                                                 array.space == ir::Space::input ? "const " : "",
                                                 stored_type(array.dtype), array_name(i)));
            }
        }
        for (std::size_t i = 0; i < kernel.arguments.size(); ++i)
            parameters.push_back("ulong " + argument_name(i));
        return fmt::format(
            "{}#pragma OPENCL FP_CONTRACT OFF\n\n"
            "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void {}(\n    {}) {{{}",
            extensions_for(kernel), kernel.group_size, kernel.name, join(parameters, ",\n    "),
            shared);
    }

    // Clang tries to fold each use of a `const` variable by evaluating all that it depends on
    // again, which takes exponential time.
    std::string declaration(const std::string& name, const std::string& type,
                            bool /*is_mutable*/) const override {
        return CDialect::declaration(name, type, true);
    }

    std::string type(DType dtype, int width) const override {
        return width == 1 ? std::string(scalar_type(dtype))
                          : fmt::format("{}{}", stored_type(dtype), width);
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
        case Kind::barrier:
            return reads_its_outputs(kernel) ? "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"
                                             : "barrier(CLK_LOCAL_MEM_FENCE)";
        case FUSILE_ACCESS_KINDS:
            return access(kernel.arrays.at(instruction.immediate), instruction, x);
        case FUSILE_SCALAR_KINDS:
        case FUSILE_GRID_KINDS:
        case FUSILE_TENSOR_CORE_KINDS:
        case Kind::prefetch:
        case Kind::shuffle_xor:
        case Kind::shuffle:
        case Kind::broadcast:
        case Kind::ballot: break;
        }
        internal_error("an instruction has no spelling in OpenCL C");
    }

private:
    std::string_view scalar_type(DType dtype) const override {
        return dtype == bool_ ? "bool" : stored_type(dtype);
    }

    std::string_view function_prefix() const override { return ""; }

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
        const std::string_view family = itemsize(array.dtype) == 8 ? "atom" : "atomic";
        if (instruction.kind == Kind::compare_exchange)
            return fmt::format("{}_cmpxchg(&{}, {}, {})", family, place, x[ir::expected_operand],
                               x[ir::value_operand]);
        std::string name(instruction.kind == Kind::atomic ? atomic_name(instruction.op) : "Xchg");
        name[0] += 'a' - 'A';
        return fmt::format("{}_{}(&{}, {})", family, name, place, x[ir::value_operand]);
    }
};

}  // namespace

const Dialect& opencl_dialect() {
    static const auto& dialect = *new OpenClDialect;
    return dialect;
}

}  // namespace fusile::source
