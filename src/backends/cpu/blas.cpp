// Each thread of the pool calls OpenBLAS single-threaded, or the two pools would compete for cores.

#include "backends/cpu/blas.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <limits>

#include "base/os/float_mode.hpp"
#include "base/os/library.hpp"
#include "base/os/processor.hpp"
#include "base/os/thread_pool.hpp"
#include "base/types/shape.hpp"
#include "runtime/openblas.hpp"

namespace fusile::cpu {
namespace {

using runtime::MatmulCall;
using runtime::Matrices;

// Multiplications that are worth waking a thread for.
constexpr double products_per_task = 1 << 19;
// Blocks are cut at multiples of this, which OpenBLAS's own blocks divide.
constexpr std::int64_t block_granule = 48;

constexpr int row_major = 101;
constexpr int as_stored = 111;
constexpr int transposed = 112;

template <class Factor>
using Gemm = void(int order, int left_form, int right_form, int rows, int columns, int k,
                  Factor alpha, const void* left, int left_stride, const void* right,
                  int right_stride, Factor beta, void* result, int result_stride);

struct OpenBlas {
    const char* (*core_name)() = runtime::openblas_function("openblas_get_corename");
    Gemm<float>* sgemm = runtime::openblas_function("cblas_sgemm");
    Gemm<double>* dgemm = runtime::openblas_function("cblas_dgemm");
    Gemm<const void*>* cgemm = runtime::openblas_function("cblas_cgemm");
    Gemm<const void*>* zgemm = runtime::openblas_function("cblas_zgemm");
};

class BlasMatmul final : public runtime::PreparedCall {
public:
    // Each block packs its strips of both operands, so squarer blocks copy less. The blocks depend
    // on the number of cores and not on the threads in use, so that the result's bits do not
    // either.
    BlasMatmul(const OpenBlas& blas, const MatmulCall& call) : blas_(blas), call_(call) {
        const double products =
            static_cast<double>(call.rows * call.columns) * static_cast<double>(call.k);
        const auto blocks = static_cast<std::int64_t>(
            std::clamp<double>(products / products_per_task, 1,
                               static_cast<double>(ceil_div(os::thread_count(), call.batches))));
        std::int64_t down = 1;
        for (std::int64_t other = 2; other <= blocks; ++other) {
            const auto copied = [&](std::int64_t parts) {
                return call.rows * (blocks / parts) + call.columns * parts;
            };
            if (blocks % other == 0 && copied(other) <= copied(down)) down = other;
        }
        block_rows_ = round_up(ceil_div(call.rows, down), block_granule);
        block_columns_ = round_up(ceil_div(call.columns, blocks / down), block_granule);
        batches_per_task_ = static_cast<std::int64_t>(products_per_task / products) + 1;
        // If there is no room for its buffers, that shows here, while Fusile's own kernel can still
        // take over.
        const runtime::OpenBlasCalls trial(count_callers(), 1);
    }

    void run(std::span<const runtime::Memory> buffers,
             runtime::Memory /*workspace*/) const override {
        const runtime::OpenBlasCalls calls(count_callers(), 1);
        const std::int64_t across = ceil_div(call_.columns, block_columns_);
        const std::int64_t blocks = count_blocks();
        os::parallel_for(count_tasks(), [&](std::int64_t task) {
            const os::StandardFloatMode mode(call_.flushes_subnormals);
            const std::int64_t first = task / blocks * batches_per_task_;
            for (std::int64_t batch = first;
                 batch < std::min(first + batches_per_task_, call_.batches); ++batch)
                multiply(buffers, batch, task % blocks / across * block_rows_,
                         task % across * block_columns_);
        });
    }

private:
    std::int64_t count_blocks() const {
        return ceil_div(call_.columns, block_columns_) * ceil_div(call_.rows, block_rows_);
    }
    std::int64_t count_tasks() const {
        return ceil_div(call_.batches, batches_per_task_) * count_blocks();
    }
    int count_callers() const {
        return static_cast<int>(std::min<std::int64_t>(count_tasks(), os::thread_count()));
    }

    void multiply(std::span<const runtime::Memory> buffers, std::int64_t batch, std::int64_t top,
                  std::int64_t start) const {
        const auto address = [&](int buffer, const Matrices& matrices, std::int64_t row,
                                 std::int64_t column) {
            if (matrices.is_column_major) std::swap(row, column);
            const std::int64_t element = matrices.offset + batch * matrices.batch_stride +
                                         row * matrices.line_stride + column;
            return static_cast<std::byte*>(buffers[buffer].handle) +
                   element * bytes_of(call_.dtype);
        };
        const auto form = [](const Matrices& matrices) {
            return matrices.is_column_major ? transposed : as_stored;
        };
        const auto with = [&](auto gemm, auto one, auto zero) {
            gemm(row_major, form(call_.left), form(call_.right),
                 std::min(block_rows_, call_.rows - top),
                 std::min(block_columns_, call_.columns - start), call_.k, one,
                 address(0, call_.left, top, 0), call_.left.line_stride,
                 address(1, call_.right, 0, start), call_.right.line_stride, zero,
                 address(2, call_.result(), top, start), call_.columns);
        };
        static constexpr std::array<std::complex<float>, 2> floats = {1.0F, 0.0F};
        static constexpr std::array<std::complex<double>, 2> doubles = {1.0, 0.0};
        switch (call_.dtype) {
        case float32: return with(blas_.sgemm, 1.0F, 0.0F);
        case float64: return with(blas_.dgemm, 1.0, 0.0);
        case complex64: return with(blas_.cgemm, &floats[0], &floats[1]);
        default: return with(blas_.zgemm, &doubles[0], &doubles[1]);
        }
    }

    const OpenBlas& blas_;
    MatmulCall call_;
    std::int64_t block_rows_;
    std::int64_t block_columns_;
    std::int64_t batches_per_task_;
};

// On a processor that it does not know, OpenBLAS falls back to older instructions: to SSE3, at a
// fifth of Fusile's speed, or from AVX-512 to AVX2, at half. The latter is kept for small products,
// which need no kernel compiled then.
bool misses_the_processor(const OpenBlas& blas, const MatmulCall& call) {
    const std::string_view core = blas.core_name();
    // Later versions give its oldest kernels the second name.
    if (core == "Prescott" || core == "Katmai") return os::has_avx2();
    return (core == "Haswell" || core == "Zen") && os::has_avx512() && call.dtype == float32 &&
           call.rows >= 48;
}

}  // namespace

// OpenBLAS packs both operands first. While they fit the second-level cache, Fusile's own kernel,
// which packs only one, is up to a fifth faster. With few rows the time goes into reading the right
// operand, which only Fusile's kernel does while it multiplies.
bool is_better_left_to_kernels(const MatmulCall& call) {
    if (call.dtype != float32) return false;
    if (call.rows <= 64 && std::min(call.columns, call.k) >= 256) return true;
    return os::has_avx512() && std::min({call.rows, call.columns, call.k}) >= 128 &&
           std::max(call.rows, call.columns) * call.k <= 512 * 512;
}

std::unique_ptr<runtime::PreparedCall> prepare_matmul(const MatmulCall& call) {
    const std::int64_t largest =
        std::max({call.rows, call.columns, call.k, call.left.line_stride, call.right.line_stride});
    if (!is_inexact(call.dtype) || is_narrow_float(call.dtype) ||
        largest > std::numeric_limits<int>::max())
        return nullptr;
    try {
        const auto* blas = os::if_installed<OpenBlas>();
        if (blas == nullptr || misses_the_processor(*blas, call)) return nullptr;
        return std::make_unique<BlasMatmul>(*blas, call);
    } catch (const MemoryError&) {
        return nullptr;
    }
}

}  // namespace fusile::cpu
