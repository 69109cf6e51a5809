#include "backends/cpu/scalar_ops.hpp"

#include <algorithm>

#include "backends/cpu/dot_bytes.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::cpu {
namespace {

using ir::Op;

LLVMValueRef emit_cast(const Emitter& out, LLVMValueRef x, DType from, DType to) {
    LLVMTypeRef type = out.shaped_like(x, out.type(to));
    LLVMTypeRef half = out.shaped_like(x, LLVMHalfTypeInContext(out.context()));
    const bool is_signed = is_signed_integer(from);
    if (from == float16) return LLVMBuildFPExt(out, LLVMBuildBitCast(out, x, half, ""), type, "");
    if (to == float16) return LLVMBuildBitCast(out, LLVMBuildFPTrunc(out, x, half, ""), type, "");
    if (is_float(from)) return LLVMBuildFPCast(out, x, type, "");
    if (is_float(to)) return LLVMBuildCast(out, is_signed ? LLVMSIToFP : LLVMUIToFP, x, type, "");
    return LLVMBuildIntCast2(out, x, type, is_signed ? 1 : 0, "");
}

LLVMValueRef emit_mul_hi(const Emitter& out, LLVMValueRef a, LLVMValueRef b, DType dtype) {
    LLVMTypeRef wide = LLVMIntTypeInContext(out.context(), 2 * bit_width(dtype));
    const auto widen = [&](LLVMValueRef x) {
        return LLVMBuildIntCast2(out, x, out.shaped_like(a, wide), is_signed_integer(dtype) ? 1 : 0,
                                 "");
    };
    LLVMValueRef shift = LLVMConstInt(wide, bit_width(dtype), 0);
    LLVMValueRef product = LLVMBuildMul(out, widen(a), widen(b), "");
    return LLVMBuildTrunc(out,
                          LLVMBuildLShr(out, product, is_vector(a) ? out.spread(shift) : shift, ""),
                          LLVMTypeOf(a), "");
}

// No CPU divides vectors of integers, so LLVM would divide each lane in turn, unless the divisor is
// a constant. A float64 quotient of integers of up to 32 bits truncates to the exact one.
bool divides_in_doubles(LLVMValueRef divisor, DType dtype) {
    return !is_float(dtype) && bit_width(dtype) <= 32 && is_vector(divisor) &&
           LLVMIsConstant(divisor) == 0;
}

LLVMValueRef emit_quotient_in_doubles(const Emitter& out, LLVMValueRef a, LLVMValueRef b,
                                      DType dtype) {
    LLVMValueRef ratio = LLVMBuildFDiv(out, emit_cast(out, a, dtype, float64),
                                       emit_cast(out, b, dtype, float64), "");
    const LLVMOpcode opcode = is_signed_integer(dtype) ? LLVMFPToSI : LLVMFPToUI;
    return LLVMBuildFreeze(out, LLVMBuildCast(out, opcode, ratio, LLVMTypeOf(a), ""), "");
}

LLVMValueRef emit_libm_calls(const Emitter& out, Op op, const std::vector<LLVMValueRef>& x,
                             DType dtype) {
    const std::string name = fmt::format("{}{}", ir::info(op).name, dtype == float32 ? "f" : "");
    if (!is_vector(x[0])) return out.call_library(name, x);
    // This emits a loop, since these ops are rare or slow anyway, and a call for each lane is much
    // code.
    std::vector<LLVMValueRef> copies;
    for (LLVMValueRef operand : x) {
        copies.push_back(out.stack_slot(LLVMTypeOf(operand)));
        LLVMBuildStore(out, operand, copies.back());
    }
    LLVMValueRef counter = out.stack_slot(out.type(int32));
    LLVMBuildStore(out, out.integer(0), counter);
    const auto lane = [&] { return LLVMBuildLoad2(out, out.type(int32), counter, ""); };
    const auto in_lane = [&](LLVMValueRef copy) {
        LLVMValueRef index = lane();
        return LLVMBuildGEP2(out, out.type(dtype), copy, &index, 1, "");
    };
    out.repeat([&] { return LLVMBuildICmp(out, LLVMIntSLT, lane(), out.integer(out.lanes()), ""); },
               [&] {
                   std::vector<LLVMValueRef> arguments;
                   for (LLVMValueRef copy : copies)
                       arguments.push_back(LLVMBuildLoad2(out, out.type(dtype), in_lane(copy), ""));
                   LLVMBuildStore(out, out.call_library(name, arguments), in_lane(copies[0]));
                   LLVMBuildStore(out, LLVMBuildAdd(out, lane(), out.integer(1), ""), counter);
               });
    return LLVMBuildLoad2(out, LLVMTypeOf(x[0]), copies[0], "");
}

// Emulates a float32 fma, since without the instruction libm's takes a hundred times as long. The
// product is exact and the sum rounds twice, which shows in about one result of 2^29.
LLVMValueRef emit_fma_in_doubles(const Emitter& out, const std::vector<LLVMValueRef>& x) {
    const auto wide = [&](int i) { return emit_cast(out, x[i], float32, float64); };
    return emit_cast(out, LLVMBuildFAdd(out, LLVMBuildFMul(out, wide(0), wide(1), ""), wide(2), ""),
                     float64, float32);
}

const char* sleef_suffix(const Machine& machine) {
    if (machine.is_arm()) return "advsimd";
    return machine.vector_bytes() == 64   ? "avx512f"
           : machine.vector_bytes() == 32 ? "avx2"
                                          : "sse2";
}

// SLEEF takes one register at a time. A uniform value goes the same way, to get the same bits.
LLVMValueRef emit_sleef_call(const Emitter& out, Op op, const std::vector<LLVMValueRef>& x,
                             DType dtype) {
    const int bytes = out.machine().vector_bytes();
    const int width = bytes / static_cast<int>(itemsize(dtype));
    const std::string name =
        fmt::format("Sleef_{}{}{}_u{}{}", ir::info(op).name, dtype == float32 ? 'f' : 'd', width,
                    op == Op::erfc ? 15 : 10,  // its bound, in tenths of an ULP
                    sleef_suffix(out.machine()));
    LLVMValueRef result = LLVMGetPoison(out.vector_of(out.type(dtype)));
    const int lanes = out.lanes();
    for (int start = 0; start < lanes; start += width) {
        std::vector<LLVMValueRef> arguments;
        for (LLVMValueRef operand : x) {
            LLVMValueRef all = out.spread(operand);
            arguments.push_back(out.shuffle(all, all, width,
                                            [&](int i) { return std::min(start + i, lanes - 1); }));
        }
        LLVMValueRef part = out.call_library(name, std::move(arguments));
        if (!is_vector(x[0])) return LLVMBuildExtractElement(out, part, out.integer(0), "");
        result =
            out.shuffle(result, out.shuffle(part, part, lanes, [&](int i) { return i % width; }),
                        lanes, [&](int i) { return i / width == start / width ? lanes + i : i; });
    }
    return result;
}

}  // namespace

LLVMValueRef emit_op(const Emitter& out, Op op, const std::vector<LLVMValueRef>& x, DType operand,
                     DType result) {
    const bool is_signed = is_signed_integer(operand);
    const auto binary = [&](LLVMOpcode for_floats, LLVMOpcode for_integers) {
        return LLVMBuildBinOp(out, is_float(operand) ? for_floats : for_integers, x[0], x[1], "");
    };
    const auto compare = [&](LLVMRealPredicate for_floats, LLVMIntPredicate for_integers) {
        return is_float(operand) ? LLVMBuildFCmp(out, for_floats, x[0], x[1], "")
                                 : LLVMBuildICmp(out, for_integers, x[0], x[1], "");
    };
    const auto intrinsic = [&](std::string_view name) {
        return out.intrinsic(name, {LLVMTypeOf(x[0])}, x);
    };
    LLVMTypeRef result_type = out.shaped_like(x[0], out.type(result));

    switch (op) {
    case Op::cast: return emit_cast(out, x[0], operand, result);
    case Op::bitcast: return LLVMBuildBitCast(out, x[0], result_type, "");
    case Op::truncate: {
        const LLVMOpcode opcode = is_signed_integer(result) ? LLVMFPToSI : LLVMFPToUI;
        return LLVMBuildFreeze(out, LLVMBuildCast(out, opcode, x[0], result_type, ""), "");
    }
    case Op::add: return binary(LLVMFAdd, LLVMAdd);
    case Op::subtract: return binary(LLVMFSub, LLVMSub);
    case Op::multiply: return binary(LLVMFMul, LLVMMul);
    case Op::divide:
    case Op::quotient:
        if (divides_in_doubles(x[1], operand))
            return emit_quotient_in_doubles(out, x[0], x[1], operand);
        return binary(LLVMFDiv, is_signed ? LLVMSDiv : LLVMUDiv);
    case Op::fmod:
        if (divides_in_doubles(x[1], operand)) {
            LLVMValueRef quotient = emit_quotient_in_doubles(out, x[0], x[1], operand);
            return LLVMBuildSub(out, x[0], LLVMBuildMul(out, quotient, x[1], ""), "");
        }
        return binary(LLVMFRem, is_signed ? LLVMSRem : LLVMURem);
    case Op::mul_hi: return emit_mul_hi(out, x[0], x[1], operand);
    case Op::dot_bytes: return emit_dot_bytes(out, x[0], x[1], LLVMConstNull(LLVMTypeOf(x[0])));
    case Op::fma:
        return operand == float32 && !out.machine().has_fma() ? emit_fma_in_doubles(out, x)
                                                              : intrinsic("llvm.fma");
    case Op::negative: return (is_float(operand) ? LLVMBuildFNeg : LLVMBuildNeg)(out, x[0], "");
    case Op::abs:
        if (is_float(operand)) return intrinsic("llvm.fabs");
        if (!is_signed) return x[0];
        return out.intrinsic("llvm.abs", {result_type}, {x[0], out.constant({bool_, 0})});
    case Op::copysign: return intrinsic("llvm.copysign");
    case Op::minimum: return intrinsic(is_signed ? "llvm.smin" : "llvm.umin");
    case Op::maximum: return intrinsic(is_signed ? "llvm.smax" : "llvm.umax");
    case Op::floor: return intrinsic("llvm.floor");
    case Op::ceil: return intrinsic("llvm.ceil");
    case Op::trunc: return intrinsic("llvm.trunc");
    case Op::rint: return intrinsic("llvm.nearbyint");
    case Op::sqrt: return intrinsic("llvm.sqrt");
    case Op::fence: return x[0];
    case Op::bit_and: return LLVMBuildAnd(out, x[0], x[1], "");
    case Op::bit_or: return LLVMBuildOr(out, x[0], x[1], "");
    case Op::bit_xor: return LLVMBuildXor(out, x[0], x[1], "");
    case Op::bit_not: return LLVMBuildNot(out, x[0], "");
    case Op::shift_left: return LLVMBuildShl(out, x[0], x[1], "");
    case Op::shift_right: return (is_signed ? LLVMBuildAShr : LLVMBuildLShr)(out, x[0], x[1], "");
    case Op::popcount: return intrinsic("llvm.ctpop");
    case Op::count_leading_zeros:
        return out.intrinsic("llvm.ctlz", {result_type}, {x[0], out.constant({bool_, 0})});
    case Op::equal: return compare(LLVMRealOEQ, LLVMIntEQ);
    case Op::not_equal: return compare(LLVMRealUNE, LLVMIntNE);
    case Op::less: return compare(LLVMRealOLT, is_signed ? LLVMIntSLT : LLVMIntULT);
    case Op::less_equal: return compare(LLVMRealOLE, is_signed ? LLVMIntSLE : LLVMIntULE);
    case Op::isnan: return LLVMBuildFCmp(out, LLVMRealUNO, x[0], x[0], "");
    case Op::select: {
        LLVMValueRef chosen = LLVMBuildSelect(out, x[0], x[1], x[2], "");
        // A fixed choice of lanes is a shuffle. Unfenced, LLVM searches through the rounds of a
        // transposition for a shorter one, which takes a third of the compile and finds none.
        return LLVMIsConstant(x[0]) != 0 ? LLVMBuildFreeze(out, chosen, "") : chosen;
    }
    case FUSILE_MATH_OPS:
        return (out.machine().is_standalone() ? emit_libm_calls : emit_sleef_call)(out, op, x,
                                                                                   operand);
    case FUSILE_LOWERED_OPS: break;
    }
    internal_error("an op that should have been lowered reached the CPU back end");
}

}  // namespace fusile::cpu
