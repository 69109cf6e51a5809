// VNNI's vpdpbusd is the op itself. Other processors widen the bytes to 16 bits for vpmaddwd,
// because their own product of bytes, vpmaddubsw, saturates.

#include "backends/cpu/dot_bytes.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/Config/llvm-config.h>

namespace fusile::cpu {
namespace {

constexpr int min_register_lanes = 4;

bool has_vnni(const Machine& machine, int bits) {
    return machine.has("avx512vnni") || (machine.has("avxvnni") && bits <= 256);
}

LLVMValueRef as_vector_of(const Emitter& out, LLVMValueRef words, DType dtype) {
    const unsigned count = LLVMGetVectorSize(LLVMTypeOf(words)) * 4 / itemsize(dtype);
    return LLVMBuildBitCast(out, words, LLVMVectorType(out.type(dtype), count), "");
}

LLVMValueRef dot_in_halves(const Emitter& out, LLVMValueRef a, LLVMValueRef b, int bits) {
    a = as_vector_of(out, a, int16);
    b = as_vector_of(out, b, int16);
    std::vector eights(bits / 16, out.constant({int16, 8}));
    LLVMValueRef by = LLVMConstVector(eights.data(), eights.size());
    const auto multiply_pairs = [&](LLVMValueRef x, LLVMValueRef y) {
        return out.intrinsic(bits == 512   ? "llvm.x86.avx512.pmaddw.d.512"
                             : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                                           : "llvm.x86.sse2.pmadd.wd",
                             {}, {LLVMBuildLShr(out, x, by, ""), LLVMBuildAShr(out, y, by, "")});
    };
    LLVMValueRef of_high_bytes = multiply_pairs(a, b);
    return LLVMBuildAdd(out, of_high_bytes,
                        multiply_pairs(LLVMBuildShl(out, a, by, ""), LLVMBuildShl(out, b, by, "")),
                        "");
}

// NEON's sdot takes signed bytes on both sides. Flipping a byte's top bit takes 128 from it, and a
// second sdot gives that share back.
LLVMValueRef dot_by_sdot(const Emitter& out, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum) {
    b = as_vector_of(out, b, int8);
    const auto sdot = [&](LLVMValueRef total, LLVMValueRef words) {
        return out.intrinsic("llvm.aarch64.neon.sdot", {LLVMTypeOf(sum), LLVMTypeOf(b)},
                             {total, as_vector_of(out, words, int8), b});
    };
    std::vector words(LLVMGetVectorSize(LLVMTypeOf(a)), out.constant({int32, 0x80808080}));
    LLVMValueRef top_bits = LLVMConstVector(words.data(), words.size());
    return LLVMBuildSub(out, sdot(sum, LLVMBuildXor(out, a, top_bits, "")),
                        sdot(LLVMConstNull(LLVMTypeOf(sum)), top_bits), "");
}

LLVMValueRef dot_in_register(const Emitter& out, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum) {
    if (out.machine().is_arm()) return dot_by_sdot(out, a, b, sum);
    const unsigned bits = 32 * LLVMGetVectorSize(LLVMTypeOf(a));
    if (!has_vnni(out.machine(), bits))
        return LLVMBuildAdd(out, sum, dot_in_halves(out, a, b, bits), "");
    // The intrinsic took its bytes as words until LLVM 22.
    const DType element = LLVM_VERSION_MAJOR < 22 ? int32 : int8;
    return out.intrinsic(fmt::format("llvm.x86.avx512.vpdpbusd.{}", bits), {},
                         {sum, as_vector_of(out, a, element), as_vector_of(out, b, element)});
}

}  // namespace

// The intrinsics take one register at a time.
LLVMValueRef emit_dot_bytes(const Emitter& out, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum) {
    const int lanes = out.lanes();
    const int width = std::clamp(lanes, min_register_lanes, out.machine().vector_bytes() / 4);
    LLVMValueRef result = out.spread(sum);
    for (int start = 0; start < lanes; start += width) {
        const auto part_of = [&](LLVMValueRef x) {
            LLVMValueRef all = out.spread(x);
            return out.shuffle(all, all, width,
                               [&](int i) { return std::min(start + i, lanes - 1); });
        };
        LLVMValueRef part = dot_in_register(out, part_of(a), part_of(b), part_of(sum));
        if (!is_vector(sum)) return LLVMBuildExtractElement(out, part, out.integer(0), "");
        if (width == lanes) return part;
        result =
            out.shuffle(result, out.shuffle(part, part, lanes, [&](int i) { return i % width; }),
                        lanes, [&](int i) { return i / width == start / width ? lanes + i : i; });
    }
    return result;
}

}  // namespace fusile::cpu
