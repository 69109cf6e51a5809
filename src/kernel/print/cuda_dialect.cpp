#include <algorithm>
#include <vector>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/ir/tile_copy.hpp"
#include "kernel/ir/tile_product.hpp"
#include "kernel/print/c_dialect.hpp"
#include "kernel/print/cuda_tile_products.hpp"

namespace fusile::source {
namespace {

using ir::Kind;
using ir::Op;

constexpr std::string_view cuda_prelude = R"(typedef unsigned short u16;

__device__ inline u16 to_bfloat16(float x) { unsigned r; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(0.0f), "f"(x)); return r; }
__device__ inline u16 to_float16(float x) { u16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(x)); return r; }
__device__ inline float from_float16(u16 x) { float r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x)); return r; }
__device__ inline float from_float8_e4m3fn(u16 x) { unsigned r; asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(r) : "h"(x)); return from_float16(r); }
__device__ inline float minimum(float a, float b) { float r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
__device__ inline float maximum(float a, float b) { float r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
)";

// The groups' additions come to 2^31, so the last to arrive flips the top bit and leaves the others
// ready for the next barrier. A phase takes microseconds, so a wait of many seconds ends in an
// error.
constexpr std::string_view grid_prelude = R"(
__device__ inline void grid_barrier(unsigned* word) {
    __syncthreads();
    if (threadIdx.x == 0) {
        const unsigned share = blockIdx.x == 0 ? 0x80000001u - gridDim.x : 1u;
        unsigned before, now;
        asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(word), "r"(share) : "memory");
        for (int polls = 0;; ++polls) {
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(word) : "memory");
            if ((int)(before ^ now) < 0) break;
            if (polls == 1 << 25) __trap();
        }
    }
    __syncthreads();
}
)";

constexpr std::string_view tensor_core_prelude = R"(
template <class T>
__device__ unsigned address_in(T* array, int index) { return (unsigned)__cvta_generic_to_shared(array) + index * (unsigned)sizeof(T); }
__device__ inline void copy_async(unsigned to, const void* from, bool enabled) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "r"(enabled ? 16 : 0) : "memory");
}
#define LOAD_BLOCKS(name, form) __device__ inline uint4 name(unsigned row) { uint4 r; \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(row) : "memory"); return r; }
LOAD_BLOCKS(load_blocks, "")
LOAD_BLOCKS(load_blocks_transposed, ".trans")
#define MULTIPLY(name, type) __device__ inline uint4 name(unsigned a0, unsigned a1, unsigned a2, unsigned a3, \
        unsigned b0, unsigned b1, float c0, float c1, float c2, float c3) { \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1)); \
    return make_uint4(__float_as_uint(c0), __float_as_uint(c1), __float_as_uint(c2), __float_as_uint(c3)); }
MULTIPLY(multiply_float16, "f16")
MULTIPLY(multiply_bfloat16, "bf16")
#define ROUND_PAIR(name, type) __device__ inline unsigned name(float low, float high) { unsigned r; \
    asm("cvt.rn." type "x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r; }
ROUND_PAIR(round_pair_float16, "f16")
ROUND_PAIR(round_pair_bfloat16, "bf16")
#define FMA_PAIRS(name, type) __device__ inline unsigned name(unsigned a, unsigned b, unsigned c) { unsigned r; \
    asm("fma.rn." type "x2 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c)); return r; }
FMA_PAIRS(fma_pairs_float16, "f16")
FMA_PAIRS(fma_pairs_bfloat16, "bf16")
)";

// A wait that lasts many seconds is a deadlock, and ends in an error.
constexpr std::string_view mbarrier_prelude = R"(
struct __align__(64) TensorMap { unsigned long long words[16]; };
__device__ inline void init_mbarrier(unsigned mbarrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;" :: "r"(mbarrier), "r"(arrivals) : "memory");
}
__device__ inline void arrive(unsigned mbarrier, int bytes) {
    if (bytes == 0) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(mbarrier) : "memory");
    else asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(mbarrier), "r"(bytes) : "memory");
}
__device__ inline void wait_for_phase(unsigned mbarrier, int parity) {
    asm volatile("{ .reg .pred p; .reg .u32 polls; mov.u32 polls, 0;\n"
                 "POLL: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE;\n"
                 "add.u32 polls, polls, 1; setp.lt.u32 p, polls, 0x4000000; @p bra POLL; trap;\n"
                 "DONE: }" :: "r"(mbarrier), "r"(parity) : "memory");
}
)";

// A vector is kept as the words that one instruction moves. A word is as wide as an element, but at
// least 32 bits unless the whole vector is shorter.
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

// The compiler takes a `__restrict__` buffer to be untouched by anything that is not given its
// address. It would then move loads before the wait, or make them through the read-only cache,
// which is not for memory that changes while the kernel runs. So an `asm` is given each address.
std::string wait_for_launches(const ir::Kernel& kernel) {
    std::string text;
    for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
        if (is_buffer(kernel.arrays[i].space))
            text += fmt::format(R"(asm volatile("" :: "l"({}) : "memory"); )", array_name(i));
    }
    return text +
           R"(asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory"))";
}

class CudaDialect final : public CDialect {
public:
    std::string head(const ir::Kernel& kernel) const override {
        std::vector<std::string> parameters;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const ir::Array& array = kernel.arrays[i];
            if (!is_buffer(array.space)) continue;
            parameters.push_back(fmt::format(
                "{}{}* {}{}", array.space == ir::Space::input ? "const " : "",
                scalar_type(array.dtype), array.coherent ? "" : "__restrict__ ", array_name(i)));
        }
        for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
            parameters.push_back(
                fmt::format("{} {}", scalar_type(kernel.arguments[i]), argument_name(i)));
        }
        for (std::size_t i = 0; i < tensor_maps_of(kernel).size(); ++i)
            parameters.push_back(fmt::format("const __grid_constant__ TensorMap map{}", i));
        const bool uses_tensor_cores =
            std::ranges::any_of(kernel.instructions, [](const ir::Instruction& x) {
                return is_copy(x.kind) || x.kind >= Kind::load_blocks;
            });
        return fmt::format(
            "{}{}{}{}\nextern \"C\" __global__ void __launch_bounds__({}{}) {}(\n    {}) {{{}",
            cuda_prelude, contains(kernel, Kind::grid_barrier) ? grid_prelude : "",
            uses_tensor_cores ? tensor_core_prelude : "",
            contains(kernel, Kind::init_mbarrier) ? mbarrier_prelude : "", kernel.group_size,
            contains(kernel, Kind::limit_registers) ? ", 1" : "", kernel.name,
            join(parameters, ",\n    "), own_arrays(kernel));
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
        case Kind::group_count: return "gridDim.x";
        case Kind::local_id: return "threadIdx.x";
        case Kind::pack: return pack(dtype, x);
        case Kind::extract:
            return extract(x[0], dtype, kernel[instruction.operands[0]].width,
                           static_cast<int>(instruction.immediate));
        case Kind::extract_word: return fmt::format("{}.{}", x[0], "xyzw"[instruction.immediate]);
        case Kind::permute_bytes:
            return fmt::format("__byte_perm({}, {}, {:#x})", x[0], x[1], instruction.immediate);
        case Kind::fma_pairs:
            return fmt::format("fma_pairs_{}({})", static_cast<DType>(instruction.immediate),
                               join(x, ", "));
        case Kind::wait_for_launches: return wait_for_launches(kernel);
        case Kind::grid_barrier:
            return fmt::format("grid_barrier({})", array_name(instruction.immediate));
        case Kind::barrier: return "__syncthreads()";
        case Kind::shuffle_xor:
            return fmt::format("__shfl_xor_sync(~0u, {}, {})", x[0], instruction.immediate);
        case Kind::broadcast: return fmt::format("__shfl_sync(~0u, {}, 0)", x[0]);
        case Kind::shuffle: return fmt::format("__shfl_sync(~0u, {}, {})", x[0], x[1]);
        case Kind::ballot: return fmt::format("__ballot_sync(~0u, {})", x[0]);
        case Kind::prefetch:
            return fmt::format(R"(asm volatile("prefetch.global.L2 [%0];" :: "l"(&{}[{}])))",
                               array_name(instruction.immediate), x[0]);
        case Kind::copy_async:
            return fmt::format("copy_async(address_in({}, {}), &{}[{}], {})",
                               array_name(instruction.immediate), x[0],
                               array_name(instruction.detail), x[1], x[2]);
        case Kind::commit_copies: return R"(asm volatile("cp.async.commit_group;" ::: "memory"))";
        case Kind::wait_for_copies:
            // wgmma reads shared memory by another path than that by which the copies wrote it.
            return fmt::format(
                R"(asm volatile("cp.async.wait_group {};{}" ::: "memory"))", instruction.immediate,
                contains(kernel, Kind::multiply_tiles) ? " fence.proxy.async.shared::cta;" : "");
        case Kind::copy_tile: return tile_copy_in_cuda(kernel, instruction, x);
        case Kind::init_mbarrier: return on_mbarrier("init_mbarrier", instruction, x);
        case Kind::arrive: return on_mbarrier("arrive", instruction, x);
        case Kind::wait_for_phase: return on_mbarrier("wait_for_phase", instruction, x);
        case Kind::limit_registers: return register_limit_in_cuda(kernel, instruction);
        case Kind::round_pair:
            return fmt::format("round_pair_{}({})", static_cast<DType>(instruction.immediate),
                               join(x, ", "));
        case Kind::multiply_tiles: return tile_product_in_cuda(kernel, instruction, x);
        case Kind::wait_for_tiles: return tile_wait_in_cuda(kernel, instruction);
        case Kind::load_blocks:
            return fmt::format("load_blocks{}(address_in({}, {}))",
                               instruction.detail != 0 ? "_transposed" : "",
                               array_name(instruction.immediate), x[0]);
        case Kind::multiply_blocks:
            return fmt::format("multiply_{}({})", static_cast<DType>(instruction.immediate),
                               join(x, ", "));
        case FUSILE_ACCESS_KINDS: return access(instruction, x);
        case FUSILE_SCALAR_KINDS: break;
        }
        internal_error("an instruction has no spelling in CUDA");
    }

private:
    std::string_view function_prefix() const override { return "__device__ "; }

    static std::string on_mbarrier(std::string_view function, const ir::Instruction& instruction,
                                   Operands x) {
        return fmt::format("{}(address_in({}, {}), {})", function,
                           array_name(instruction.immediate), x[0], x[1]);
    }

    std::string own_arrays(const ir::Kernel& kernel) const {
        const bool is_dynamic = ir::shared_bytes(kernel) > static_shared_bytes;
        const int alignment = needs_warpgroups(kernel) ? ir::tile_alignment : is_dynamic ? 128 : 16;
        std::string text =
            is_dynamic
                ? fmt::format("\n    extern __shared__ __align__({}) char all_shared[];", alignment)
                : "";
        std::int64_t offset = 0;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const ir::Array& array = kernel.arrays[i];
            const std::string_view type = scalar_type(array.dtype);
            if (array.space == ir::Space::shared && is_dynamic) {
                text += fmt::format("\n    {0}* const {1} = ({0}*)(all_shared + {2});", type,
                                    array_name(i), offset);
                offset += ir::shared_bytes(array);
            } else if (!is_buffer(array.space)) {
                text += fmt::format("\n    {}{} {}[{}];",
                                    array.space == ir::Space::shared
                                        ? fmt::format("__shared__ __align__({}) ", alignment)
                                        : "",
                                    type, array_name(i), array.length);
            }
        }
        return text;
    }

    std::string float_bitcast(const std::string& x, DType from, DType to) const override {
        if (to == float32) return fmt::format("__uint_as_float({})", x);
        if (to == float64) return fmt::format("__longlong_as_double({})", x);
        const std::string bits =
            fmt::format("__{}({})", from == float32 ? "float_as_uint" : "double_as_longlong", x);
        return to == uint32 || to == int64 ? bits : CDialect::converted(bits, from, to);
    }

    std::string converted(const std::string& x, DType from, DType to) const override {
        if (from == bfloat16) return fmt::format("__uint_as_float((unsigned){} << 16)", x);
        if (is_narrow_float(from)) return fmt::format("from_{}({})", from, x);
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
        if (instruction.kind == Kind::load)
            return instruction.detail == 0
                       ? place
                       : fmt::format("*(volatile {}*)&{}", scalar_type(dtype), place);
        if (instruction.kind == Kind::store)
            return fmt::format("{} = {}", place, x[ir::value_operand]);
        // CUDA has signed 64-bit atomics only for minimum and maximum, where the sign matters.
        const bool compares = instruction.kind == Kind::atomic &&
                              (instruction.op == Op::minimum || instruction.op == Op::maximum);
        const std::string_view word = scalar_type(dtype == int64 && !compares ? uint64 : dtype);
        const std::string value = fmt::format("({}){}", word, x[ir::value_operand]);
        if (instruction.kind == Kind::compare_exchange)
            return fmt::format("atomicCAS(({0}*)&{1}, ({0}){2}, {3})", word, place,
                               x[ir::expected_operand], value);
        return fmt::format("atomic{}(({}*)&{}, {})",
                           instruction.kind == Kind::atomic ? atomic_name(instruction.op) : "Exch",
                           word, place, value);
    }
};

}  // namespace

const Dialect& cuda_dialect() {
    static const auto& dialect = *new CudaDialect;
    return dialect;
}

}  // namespace fusile::source
