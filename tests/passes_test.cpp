// Tests what the verifier rejects and what the passes remove. Every other test shows that the
// passes keep results, since `check` runs kernels as traced and `check:cpu` as lowered.
#include <gmock/gmock.h>

#include "kernel/ir/encoding.hpp"
#include "kernel/ir/text.hpp"
#include "kernel/ir/verify.hpp"
#include "kernel/passes/pipeline.hpp"
#include "support/errors.hpp"
#include "support/kernels.hpp"

namespace fusile::testing {
namespace {

using ir::Op;
using lang::Expr;

ir::Kernel traced(DType dtype, const std::function<void(const lang::Array&)>& body) {
    return lang::trace_kernel(
        "test", 32, [&] { body(lang::Array({.dtype = dtype, .space = ir::Space::output})); });
}

ir::Kernel lowered(DType dtype, const std::function<void(const lang::Array&)>& body) {
    return lower::lower(traced(dtype, body), {});
}

std::vector<Op> ops_in(const ir::Kernel& kernel, const ir::Block& block) {
    std::vector<Op> ops;
    ir::for_each_instruction(kernel, block, [&](ir::Id id) {
        if (kernel[id].kind == ir::Kind::apply) ops.push_back(kernel[id].op);
    });
    return ops;
}

MATCHER_P(HasOps, matcher, "") {
    return ExplainMatchResult(matcher, ops_in(arg, arg.body), result_listener);
}

using ::testing::ElementsAre;

TEST(Passes, FoldConstantsButNoFloatIdentity) {
    const ir::Kernel kernel = lowered(float32, [](const lang::Array& out) {
        out.store(0, rint(lang::constant(2.5, float32)) * 0.0F + out.load(1));
    });
    EXPECT_THAT(kernel, HasOps(ElementsAre(Op::add)));
}

TEST(Passes, MergeEqualValuesAndDropDeadOnes) {
    const ir::Kernel kernel = lowered(float32, [](const lang::Array& out) {
        const Expr x = lang::argument(float32);
        const lang::Variable unread(sqrt(x));
        lang::when(x > 0, [&] { unread.set(x / x); });
        out.store(0, x * x - x * x);
    });
    EXPECT_THAT(kernel, HasOps(ElementsAre(Op::multiply, Op::subtract)));
}

TEST(Passes, HoistWhatALoopDoesNotChange) {
    const ir::Kernel kernel = lowered(int32, [](const lang::Array& out) {
        const Expr n = lang::argument(int32);
        lang::loop(0, n, 1, [&](Expr i) { out.store(i, (n * n) ^ i); });
    });
    EXPECT_THAT(ops_in(kernel, kernel[kernel.body.back()].body), ElementsAre(Op::bit_xor));
}

TEST(Passes, SimplifyIndicesByTheirRanges) {
    const ir::Kernel kernel = lowered(int32, [](const lang::Array& out) {
        const Expr lane = lang::local_id(int32);
        out.store(((lane % 32) + 2) + 3, lane / 8 + lane / 32, lane < 32);
    });
    EXPECT_THAT(kernel, HasOps(::testing::UnorderedElementsAre(Op::add, Op::shift_right)));
}

TEST(Passes, KeepTheAddressOfAPrefetchAndAnAtomicLoadAtomic) {
    const ir::Kernel kernel = lowered(complex64, [](const lang::Array& out) {
        const lang::Array flags({.dtype = int32, .space = ir::Space::output});
        out.prefetch(lang::constant(5, int32));
        out.store(flags.atomic_load(0, true), out.load(0));
    });
    const auto first = [&](ir::Kind kind) {
        return *std::ranges::find(kernel.instructions, kind, &ir::Instruction::kind);
    };
    EXPECT_EQ(kernel[first(ir::Kind::prefetch).operands[0]].immediate, 10);
    EXPECT_EQ(std::ranges::count(kernel.instructions, 1, &ir::Instruction::detail), 1);
}

TEST(Verifier, RejectsMalformedKernels) {
    const auto leak = [](const lang::Array& out) {
        Expr inside = 0;
        lang::when(out.load(0) > 0, [&] { inside = out.load(1); });
        out.store(0, inside);
    };
    EXPECT_ERROR(ir::verify(traced(int32, leak)), InternalError, "not visible");

    const ir::Kernel valid =
        traced(int32, [](const lang::Array& out) { out.store(0, -out.load(0)); });
    ir::Kernel kernel = valid;
    kernel.arrays[0].space = ir::Space::input;
    EXPECT_ERROR(ir::verify(kernel), InternalError, "writes to an input");
    kernel = valid;
    for (ir::Instruction& instruction : kernel.instructions) instruction.op = Op::sqrt;
    EXPECT_ERROR(ir::verify(kernel), InternalError, "dtypes");
}

TEST(KernelText, SurvivesEncoding) {
    const ir::Kernel kernel = traced(float32, [](const lang::Array& out) {
        lang::loop(0, lang::argument(int32), 2,
                   [&](Expr i) { out.store(i, sqrt(out.load(i)) * 0.25); });
    });
    const std::string text = ir::to_string(kernel);
    EXPECT_THAT(text, ::testing::AllOf(::testing::HasSubstr("sqrt"), ::testing::HasSubstr("0.25")));
    EXPECT_EQ(ir::to_string(ir::decode(ir::encode(kernel))), text);
}

}  // namespace
}  // namespace fusile::testing
