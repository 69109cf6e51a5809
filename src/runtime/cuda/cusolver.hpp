#pragma once

#include <algorithm>
#include <optional>

#include "plan/library_call.hpp"
#include "runtime/cuda/algorithm.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// cuSOLVER's factorisations and cuBLAS's triangular solve in the current context, for one thread
/// at a time. Constructing it loads the libraries. Both take a row-major matrix for its transpose,
/// so right sides come as columns.
class Cusolver {
public:
    using Call = runtime::EliminationCall;

    static constexpr const char* name = "cuSOLVER";

    /// It takes a batch one matrix at a time, so Fusile's own kernels win on many small ones.
    static bool accepts(const Call& call) noexcept {
        constexpr std::int64_t min_order_for_each_matrix = 128;
        return precision_of(call.dtype) >= 0 &&
               call.order >= min_order_for_each_matrix * call.batches &&
               call.order * std::max(call.order + 1, call.columns) <=
                   std::numeric_limits<int>::max();
    }

    static std::int64_t workspace_limit(const Call& /*call*/) noexcept {
        return std::numeric_limits<std::int64_t>::max();
    }

    bool is_installed() const noexcept {
        return api_.solver.missing() == nullptr && api_.blas.missing() == nullptr;
    }
    bool is_open() const noexcept { return solver_ != nullptr; }
    const char* error_text(int code) const noexcept {
        return code == 2 || code == 3 ? "too little memory, or a bad argument" : "it failed";
    }

    /// The handles are on `lasting_stream` between calls, which must never be destroyed.
    Result open(Stream lasting_stream) noexcept {
        lasting_stream_ = lasting_stream;
        int status = blas_ == nullptr ? api_.create_blas(&blas_) : 0;
        if (status == 0) status = api_.create_solver(&solver_);
        if (status != 0) solver_ = nullptr;
        return library_result(status != 0 ? status : move_to(lasting_stream), "start");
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
        int status = move_to(stream);
        for (std::int64_t matrix = 0; matrix < call.batches && status == 0; ++matrix)
            status = run_one(call, matrix, algorithm, buffers, workspace);
        const int restored = move_to(lasting_stream_);
        return library_result(status != 0 ? status : restored, "eliminate");
    }

private:
    // Each function returns 0 for success, and has a version for each precision.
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

        Loader blas{"libcublas", {13, 12}};
        Loader solver{"libcusolver", {12, 11}};
        int (*create_blas)(void**) = blas.function("cublasCreate_v2");
        int (*set_blas_stream)(void*, Stream) = blas.function("cublasSetStream_v2");
        int (*set_blas_workspace)(void*, void*,
                                  std::size_t) = blas.function("cublasSetWorkspace_v2");
        int (*create_solver)(void**) = solver.function("cusolverDnCreate");
        int (*set_solver_stream)(void*, Stream) = solver.function("cusolverDnSetStream");
        std::array<Measure*, 4> measure_cholesky =
            versions<Measure>(solver, "cusolverDn", "potrf_bufferSize");
        std::array<Measure*, 4> measure_lu =
            versions<Measure>(solver, "cusolverDn", "getrf_bufferSize");
        std::array<Cholesky*, 4> cholesky = versions<Cholesky>(solver, "cusolverDn", "potrf");
        std::array<Lu*, 4> lu = versions<Lu>(solver, "cusolverDn", "getrf");
        std::array<Solve*, 4> solve = versions<Solve>(blas, "cublas", "trsm_v2");
    };

    static constexpr int lower = 0;
    static constexpr int upper = 1;
    static constexpr int on_the_left = 0;
    static constexpr int transposed = 1;
    // Without a workspace, cuBLAS would allocate in the midst of a capture.
    static constexpr std::int64_t blas_workspace_bytes = 4 << 20;

    static int precision_of(DType dtype) noexcept {
        constexpr std::array dtypes = {float32, float64, complex64, complex128};
        const auto* found = std::ranges::find(dtypes, dtype);
        return found != dtypes.end() ? static_cast<int>(found - dtypes.begin()) : -1;
    }

    int move_to(Stream stream) const noexcept {
        return first_failure(
            {api_.set_blas_stream(blas_, stream), api_.set_solver_stream(solver_, stream)});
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

    Functions api_;
    Stream lasting_stream_ = nullptr;
    void* blas_ = nullptr;
    void* solver_ = nullptr;
};

}  // namespace fusile::cuda
