#include <vector>

#include "core/text.hpp"
#include "source/c_dialect.hpp"

namespace fusile::source {
namespace {

using ir::Kind;
using ir::Op;

// A vector is kept as the 32-bit words that one instruction moves.
constexpr std::string_view cuda_prelude = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

template <class To, class From>
__device__ To bitcast(From x) { union { From from; To to; } both; both.from = x; return both.to; }
__device__ inline u16 to_bfloat16(float x) { u32 r; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(0.0f), "f"(x)); return r; }
__device__ inline u16 to_float16(float x) { u16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(x)); return r; }
__device__ inline float from_float16(u16 x) { float r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x)); return r; }
__device__ inline float minimum(float a, float b) { float r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
__device__ inline float maximum(float a, float b) { float r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
)";

// The words of a vector: as wide as its elements, but at least 32 bits unless it is shorter.
struct Words {
    DType dtype;
    int count;
    int elements_each;
};

Words words_of(DType element, int width) {
    const int bytes = static_cast<int>(itemsize(element)) * width;
    const DType word = itemsize(element) == 8 ? uint64 : bytes >= 4 ? uint32 : uint16;
    const int count = bytes / static_cast<int>(itemsize(word));
    return {word, count, width / count};
}

std::string vector_type(DType element, int width) {
    const Words words = words_of(element, width);
    return fmt::format("{}{}",
                       words.dtype == uint64   ? "ulonglong"
                       : words.dtype == uint32 ? "uint"
                                               : "ushort",
                       words.count);
}

class CudaDialect final : public CDialect {
public:
    std::string head(const ir::Kernel& kernel) const override {
        std::vector<std::string> parameters;
        std::string shared;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const ir::Array& array = kernel.arrays[i];
            if (array.space == ir::Space::shared) {
                shared += fmt::format("\n    __shared__ __align__(16) {} {}[{}];",
                                      scalar_type(array.dtype), array_name(i), array.length);
            } else {
                parameters.push_back(fmt::format("{}{}* __restrict__ {}",
                                                 array.space == ir::Space::input ? "const " : "",
                                                 scalar_type(array.dtype), array_name(i)));
            }
        }
        for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
            parameters.push_back(
                fmt::format("{} {}", scalar_type(kernel.arguments[i]), argument_name(i)));
        }
        return fmt::format(
            "{}\nextern \"C\" __global__ void __launch_bounds__({}) {}(\n    {}) {{{}",
            cuda_prelude, kernel.group_size, kernel.name, join(parameters, ",\n    "), shared);
    }

    std::string type(DType dtype, int width) const override {
        return width == 1 ? std::string(scalar_type(dtype)) : vector_type(dtype, width);
    }

    std::string builtin(const ir::Kernel& kernel, const ir::Instruction& instruction,
                        Operands x) const override {
        const DType dtype = instruction.dtype;
        switch (instruction.kind) {
        case Kind::argument: return argument_name(instruction.immediate);
        case Kind::group_id: return "blockIdx.x";
        case Kind::local_id: return "threadIdx.x";
        case Kind::pack: return pack(dtype, x);
        case Kind::extract:
            return extract(x[0], dtype, kernel[instruction.operands[0]].width,
                           static_cast<int>(instruction.immediate));
        case Kind::barrier: return "__syncthreads()";
        case Kind::shuffle_xor:
            return fmt::format("__shfl_xor_sync(~0u, {}, {})", x[0], instruction.immediate);
        case Kind::broadcast: return fmt::format("__shfl_sync(~0u, {}, 0)", x[0]);
        default: return access(instruction, x);
        }
    }

private:
    std::string float_bitcast(const std::string& x, DType from, DType to) const override {
        return fmt::format("bitcast<{}, {}>({})", scalar_type(to), scalar_type(from), x);
    }

    std::string converted(const std::string& x, DType from, DType to) const override {
        if (from == bfloat16) return fmt::format("__uint_as_float((u32){} << 16)", x);
        if (from == float16) return fmt::format("from_float16({})", x);
        if (is_half(to)) return fmt::format("to_{}({})", to, x);
        return CDialect::converted(x, from, to);
    }

    std::string function_name(Op op, DType dtype) const override {
        if (op == Op::popcount) return "__popc";
        if (op == Op::count_leading_zeros) return "__clz";
        if (op == Op::mul_hi)
            return fmt::format("__{}mul{}hi", is_signed_integer(dtype) ? "" : "u",
                               itemsize(dtype) == 8 ? "64" : "");
        const bool has_suffix = dtype == float32 && op != Op::minimum && op != Op::maximum;
        return fmt::format("{}{}", op == Op::abs ? "fabs" : ir::info(op).name,
                           has_suffix ? "f" : "");
    }

    std::string pack(DType dtype, Operands elements) const {
        const int width = static_cast<int>(elements.size());
        const Words words = words_of(dtype, width);
        std::vector<std::string> packed(words.count);
        for (int i = 0; i < width; ++i) {
            const int shift = i % words.elements_each * bit_width(dtype);
            packed[i / words.elements_each] +=
                fmt::format("{}({}){}{}", shift > 0 ? " | " : "", scalar_type(words.dtype),
                            reinterpreted(elements[i], dtype, unsigned_like(dtype)),
                            shift > 0 ? fmt::format(" << {}", shift) : "");
        }
        return fmt::format("make_{}({})", vector_type(dtype, width), join(packed, ", "));
    }

    std::string extract(const std::string& vector, DType dtype, int width, int element) const {
        const Words words = words_of(dtype, width);
        const std::string bits = fmt::format("({})({}.{} >> {})", scalar_type(unsigned_like(dtype)),
                                             vector, "xyzw"[element / words.elements_each],
                                             element % words.elements_each * bit_width(dtype));
        return reinterpreted(bits, unsigned_like(dtype), dtype);
    }

    std::string access(const ir::Instruction& instruction, Operands x) const {
        const DType dtype = instruction.dtype;
        std::string place =
            fmt::format("{}[{}]", array_name(instruction.immediate), x[ir::index_operand]);
        if (instruction.width > 1)
            place = fmt::format("*({}*)&{}", type(dtype, instruction.width), place);
        if (instruction.kind == Kind::load) return place;
        if (instruction.kind == Kind::store)
            return fmt::format("{} = {}", place, x[ir::value_operand]);
        return fmt::format("atomic{0}(({1}*)&{2}, ({1}){3})",
                           instruction.kind == Kind::atomic_add ? "Add" : "Exch",
                           scalar_type(dtype == int64 ? uint64 : dtype), place,
                           x[ir::value_operand]);
    }
};

}  // namespace

const Dialect& cuda_dialect() {
    static const CudaDialect dialect;
    return dialect;
}

}  // namespace fusile::source
