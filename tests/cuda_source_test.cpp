// NVRTC needs no GPU, so the generated source is compiled wherever the toolkit is installed.
#include <locale>

#include <gmock/gmock.h>

#include "api/evaluate.hpp"
#include "base/os/thread_pool.hpp"
#include "compile/backend.hpp"
#include "graph/passes/pipeline.hpp"
#include "kernel/passes/pipeline.hpp"
#include "schedule/planner.hpp"
#include "support/errors.hpp"
#include "support/kernels.hpp"
#include "support/ops.hpp"
#include "support/random_program.hpp"
#include "support/workloads.hpp"

namespace fusile::testing {
namespace {

using ::testing::HasSubstr;

class CudaSource : public ::testing::Test {
protected:
    void SetUp() override {
        try {
            compiler_ = compile::backend("cuda").compiler(target_);
        } catch (const DeviceError& reason) {
            GTEST_SKIP() << reason.what();
        }
    }

    std::vector<ir::Kernel> kernels_of(const std::vector<Tensor>& tensors) const {
        const graph::Program program =
            capture(nodes_by_device(tensors).front(), Keep::reductions).program;
        graph::ScalarGuards guards;
        std::vector<ir::Kernel> kernels =
            schedule::draft_plan(run_passes(program, target_, {}, guards), target_, {}).kernels;
        for (ir::Kernel& kernel : kernels) kernel = lower::lower(kernel, target_);
        return kernels;
    }

    void expect_compiles(const std::vector<std::vector<Tensor>>& programs) const {
        os::parallel_for(std::ssize(programs), [&](std::int64_t i) {
            for (const ir::Kernel& kernel : kernels_of(programs[i])) {
                EXPECT_THAT(compiler_->compile(kernel), ::testing::StartsWith("\177ELF"));
            }
        });
    }

    const compile::Compiler& compiler() const { return *compiler_; }

private:
    Target target_ = compile::backend("cuda").typical_target();
    std::unique_ptr<compile::Compiler> compiler_;
};

TEST_F(CudaSource, OfTheWorkloadsCompiles) {
    std::vector<std::vector<Tensor>> programs;
    for (const Workload& workload : workloads(Device("cpu"))) programs.push_back(workload.results);
    expect_compiles(programs);
}

TEST_F(CudaSource, OfAttentionOnTensorCoresCompiles) {
    std::vector<std::vector<Tensor>> programs;
    for (const std::int64_t length : {64, 256}) {
        const Tensor x = zeros({length, 32}, bfloat16);
        const auto attend = [](const Tensor& y) {
            return nn::attention(y, y, y, {.is_causal = true});
        };
        programs.push_back({attend(x), grad([&](const Tensor& y) { return sum(attend(y)); })(x)});
    }
    expect_compiles(programs);
}

TEST_F(CudaSource, OfEveryOpOnEveryDtypeCompiles) {
    std::vector<std::vector<Tensor>> programs;
    for (const DType dtype : dtypes) {
        const Tensor x = reference::upload(reference::awkward_values(dtype));
        const Tensor number = dtype == bool_ ? x.astype(int32) : x;
        std::vector<Tensor> results = {rsqrt(erf(tanh(cos(sin(log(exp(sqrt(x)))))))),
                                       index_add(x, arange(3), take(x, arange(3)))};
        for (const UnaryOp& op : exact_unary_ops) results.push_back(op.function(number));
        for (const BinaryOp& op : arithmetic_ops)
            results.push_back(op.function(number, flip(number)));
        for (const BinaryOp& op : binary_tests) results.push_back(op.function(x, flip(x)));
        for (const ReduceOp& op : reduce_ops) results.push_back(op.function(x, 0, {}));
        for (const DType to : dtypes) results.push_back(x.astype(to));
        programs.push_back(std::move(results));
    }
    expect_compiles(programs);
}

TEST_F(CudaSource, OfTemplateKernelsAndScattersCompiles) {
    std::vector<std::vector<Tensor>> programs;
    for (const DType dtype : {bool_, int8, uint64, float16, float32, complex128}) {
        const Tensor x = tensor(std::vector<float>(20'000), {1, 4, 50, 100}).astype(dtype);
        const Tensor line = reshape(x, {-1});
        programs.push_back({cumulative_sum(line), cumulative_prod(x, 1), argsort(line),
                            matmul(x, matrix_transpose(x)), conv2d(x, ones({3, 4, 2, 2}, dtype)),
                            scatter(line, arange(9), true),
                            scatter_max(real(line), arange(9), true), pow(x + 1, x), asinh(x),
                            sign(x + 1), erfinv(real(x)), popcount(real(x).astype(int64))});
    }
    expect_compiles(programs);
}

TEST_F(CudaSource, OfUsersKernelsCompiles) {
    const auto everything = kernel("everything", []<Int T>(InOut<T> x, In<BFloat16> factors,
                                                           Out<float> sums) {
        const Local<T> own(5);
        own[x[0]] = atomic_min(x[1], 1) + atomic_xor(x[2], 1) + atomic_exchange(x[3], 1) +
                    atomic_compare_exchange(x[4], 1, 2);
        x[5] = subgroup_shuffle(own[x[6]], 3) + cast<T>(subgroup_ballot(x[7] > 0));
        const Shared<BFloat16> large(200, 200);
        copy_async(large, local_id() * 8, factors, 0, 8);
        commit_copies();
        wait_for_copies();
        SumMatrix<float> sum;
        sum.add_product(LeftMatrix<BFloat16>(large, 0, 16), RightMatrix<BFloat16>(large, 0, 16));
        sum.store(sums, 0, 16);
    });
    const Device imitation("check:cuda");
    std::vector<std::vector<Tensor>> programs;
    const auto add_program = [&]<class T>(T /*type*/) {
        Tensor x = zeros({8}, dtype_of<T>, imitation);
        Tensor sums = zeros({256}, float32, imitation);
        everything.launch<T>(threads(1), x, sums.astype(bfloat16), sums);
        programs.push_back({x});
    };
    add_program(std::uint32_t());
    add_program(std::int64_t());
    expect_compiles(programs);
}

TEST_F(CudaSource, OfRandomProgramsCompiles) {
    std::vector<std::vector<Tensor>> programs;
    for (unsigned seed = 0; seed < 40; ++seed)
        programs.push_back(random_program(seed, Device("cpu")).tensors());
    expect_compiles(programs);
}

TEST_F(CudaSource, HasWideAccessesAndWarpReductions) {
    const Tensor x = tensor(std::vector<float>(8 * 1024), {8, 1024});
    EXPECT_THAT(compiler().source(kernels_of({softmax(x)}).at(0)),
                ::testing::AllOf(HasSubstr("(uint4*)"), HasSubstr("__shfl_xor_sync")));
}

TEST_F(CudaSource, IgnoresTheLocale) {
    struct DecimalComma : std::numpunct<char> {
        char do_decimal_point() const override { return ','; }
    };
    const ir::Kernel kernel = lang::trace_kernel("test", 1, [] {
        lang::Array({.dtype = float32, .space = ir::Space::output}).store(0, 1 / 7.F);
    });
    const std::locale before = std::locale::global({std::locale::classic(), new DecimalComma});
    EXPECT_THAT(compiler().source(kernel), HasSubstr("0.14285715f"));
    std::locale::global(before);
}

TEST_F(CudaSource, ARejectedKernelThrowsTheCompilersLog) {
    const ir::Kernel kernel = lang::trace_kernel("not a name", 1, [] {});
    EXPECT_ERROR(compiler().compile(kernel), CompileError, "NVRTC", "error");
}

}  // namespace
}  // namespace fusile::testing
