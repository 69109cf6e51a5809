#pragma once

#include <algorithm>
#include <optional>

#include "plan/library_call.hpp"
#include "runtime/cuda/solver_handles.hpp"

namespace fusile::cuda {

/// cuSOLVER's LU and Cholesky, and cuBLAS's triangular solve. Both take a row-major matrix for its
/// transpose, so right sides come as columns.
class Cusolver : public SolverHandles {
public:
    using Call = runtime::EliminationCall;

    /// It takes a batch one matrix at a time, so Fusile's own kernels win on many small ones.
    static bool accepts(const Call& call) noexcept {
        constexpr std::int64_t min_order_for_each_matrix = 128;
        return precision_of(call.dtype) >= 0 &&
               call.order >= min_order_for_each_matrix * call.batches &&
               call.order * std::max(call.order + 1, call.columns) <=
                   std::numeric_limits<int>::max();
    }

    std::optional<Algorithm> choose(const Call& call, Limits /*limits*/) const noexcept {
        const int precision = precision_of(call.dtype);
        const auto n = static_cast<int>(call.order);
        int elements = 0;
        int status = 0;
        switch (call.kind) {
        case EliminationKind::cholesky:
            status = api_.measure_cholesky[precision](solver_, lower, n, nullptr, n, &elements);
            break;
        case EliminationKind::lu:
            status = api_.measure_lu[precision](solver_, n, n, nullptr, n, &elements);
            break;
        case EliminationKind::substitute: return Algorithm{{}, blas_workspace_bytes};
        }
        if (status != 0) return std::nullopt;
        return Algorithm{{static_cast<std::uint64_t>(elements)},
                         std::int64_t{std::max(elements, 1)} * element_type(call.dtype).bytes};
    }

    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const noexcept {
        return run_each(call.batches, stream, "eliminate", [&](std::int64_t matrix) {
            return run_one(call, matrix, algorithm, buffers, workspace);
        });
    }

private:
    // Each function has a version for each precision.
    struct Functions {
        template <class Signature>
        static std::array<Signature*, 4> versions(Loader& library, const char* prefix,
                                                  const char* stem) noexcept {
            std::array<Signature*, 4> functions{};
            for (int precision = 0; precision < 4; ++precision) {
                char name[64];
                std::snprintf(name, sizeof name, "%s%c%s", prefix, "SDCZ"[precision], stem);
                functions[precision] = library.function(name);
            }
            return functions;
        }

        using Measure = int(void* handle, int, int n, void* a, int stride, int* elements);
        using Cholesky = int(void* handle, int triangle, int n, void* a, int stride,
                             void* workspace, int elements, int* status);
        using Lu = int(void* handle, int rows, int columns, void* a, int stride, void* workspace,
                       int* pivots, int* status);
        using Solve = int(void* handle, int side, int triangle, int transposes, int has_unit,
                          int rows, int columns, const void* scale, const void* a, int a_stride,
                          void* b, int b_stride);

        Loader& blas;
        Loader& solver;
        int (*set_blas_workspace)(void*, void*,
                                  std::size_t) = blas.function("cublasSetWorkspace_v2");
        std::array<Measure*, 4> measure_cholesky =
            versions<Measure>(solver, "cusolverDn", "potrf_bufferSize");
        std::array<Measure*, 4> measure_lu =
            versions<Measure>(solver, "cusolverDn", "getrf_bufferSize");
        std::array<Cholesky*, 4> cholesky = versions<Cholesky>(solver, "cusolverDn", "potrf");
        std::array<Lu*, 4> lu = versions<Lu>(solver, "cusolverDn", "getrf");
        std::array<Solve*, 4> solve = versions<Solve>(blas, "cublas", "trsm_v2");
    };

    static constexpr int on_the_left = 0;
    static constexpr int transposed = 1;
    // Without a workspace, cuBLAS would allocate in the midst of a capture.
    static constexpr std::int64_t blas_workspace_bytes = 4 << 20;

    static int precision_of(DType dtype) noexcept {
        constexpr std::array dtypes = {float32, float64, complex64, complex128};
        const auto* found = std::ranges::find(dtypes, dtype);
        return found != dtypes.end() ? static_cast<int>(found - dtypes.begin()) : -1;
    }

    int run_one(const Call& call, std::int64_t matrix, const Algorithm& algorithm,
                std::span<const Memory> buffers, Memory workspace) const noexcept {
        const int precision = precision_of(call.dtype);
        const auto n = static_cast<int>(call.order);
        const auto start = [&](Memory memory, std::int64_t elements_each) {
            return static_cast<char*>(memory.handle) +
                   matrix * elements_each * element_type(call.dtype).bytes;
        };
        void* const work = start(buffers[1], call.order * call.columns);
        if (call.kind == EliminationKind::substitute) {
            const auto sides = static_cast<int>(call.columns);
            return first_failure(
                {api_.set_blas_workspace(blas_, workspace.handle, blas_workspace_bytes),
                 api_.solve[precision](blas_, on_the_left, upper, transposed, 0, n, sides,
                                       scale_of(call.dtype, 1), start(buffers[0], call.order * n),
                                       n, work, n)});
        }
        int* const pivots = static_cast<int*>(buffers[2].handle) + matrix * (n + 1);
        if (call.kind == EliminationKind::lu)
            return api_.lu[precision](solver_, n, n, work, n, workspace.handle, pivots, pivots + n);
        return api_.cholesky[precision](solver_, lower, n, work, n, workspace.handle,
                                        static_cast<int>(algorithm.words[0]), pivots + n);
    }

    Functions api_{blas_library_, solver_library_};
};

}  // namespace fusile::cuda
