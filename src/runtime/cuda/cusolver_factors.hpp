#pragma once

#include <algorithm>
#include <optional>

#include "plan/library_call.hpp"
#include "runtime/cuda/solver_handles.hpp"

namespace fusile::cuda {

/// cuSOLVER's QR, SVD and Hermitian eigenproblem. They may wait for their stream, so no graph can
/// capture them.
class CusolverFactors : public SolverHandles {
public:
    using Call = runtime::FactorCall;

    /// It takes a batch one matrix at a time, and the host is quicker at a small one.
    static bool accepts(const Call& call) noexcept {
        constexpr std::int64_t min_work = std::int64_t{128} * 128 * 128;
        const bool is_known = call.kind == Factorisation::qr || call.kind == Factorisation::eigh ||
                              (call.kind == Factorisation::svd && call.rows >= call.columns);
        return is_known && is_double_precision(call.dtype) &&
               call.rows * call.columns * std::min(call.rows, call.columns) >= min_work;
    }

    std::optional<Algorithm> choose(const Call& call, Limits /*limits*/) const noexcept {
        const Routines& api = routines_for(call);
        const auto [m, n, k, left, right] = sides_of(call);
        int elements = 0;
        int for_q = 0;
        const int status =
            call.kind == Factorisation::eigh ? api.measure_eigh(solver_, has_vectors(call), lower,
                                                                n, nullptr, n, nullptr, &elements)
            : call.kind == Factorisation::svd
                ? api.measure_svd(solver_, m, n, &elements)
                : first_failure(
                      {api.measure_reflect(solver_, m, n, nullptr, m, &elements),
                       api.measure_form_q(solver_, m, left, k, nullptr, m, nullptr, &for_q)});
        if (status != 0 || std::min(elements, for_q) < 0) return std::nullopt;
        elements = std::max({elements, for_q, 1});
        return Algorithm{{static_cast<std::uint64_t>(elements)},
                         std::int64_t{elements} * element_type(call.dtype).bytes};
    }

    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const noexcept {
        return run_each(call.batches, stream, "factorise", [&](std::int64_t matrix) {
            return run_one(call, matrix, buffers.last<5>(), workspace.handle,
                           static_cast<int>(algorithm.words[0]));
        });
    }

private:
    /// The real or the complex versions.
    struct Routines {
        int (*measure_eigh)(void* handle, int has_vectors, int triangle, int n, void* a, int stride,
                            void* values, int* elements);
        int (*eigh)(void* handle, int has_vectors, int triangle, int n, void* a, int stride,
                    void* values, void* workspace, int elements, int* status);
        int (*measure_svd)(void* handle, int m, int n, int* elements);
        int (*svd)(void* handle, signed char left_job, signed char right_job, int m, int n, void* a,
                   int stride, void* values, void* u, int u_stride, void* vh, int vh_stride,
                   void* workspace, int elements, void* residue, int* status);
        int (*measure_reflect)(void* handle, int m, int n, void* a, int stride, int* elements);
        int (*reflect)(void* handle, int m, int n, void* a, int stride, void* scales,
                       void* workspace, int elements, int* status);
        int (*measure_form_q)(void* handle, int m, int n, int k, void* a, int stride, void* scales,
                              int* elements);
        int (*form_q)(void* handle, int m, int n, int k, void* a, int stride, void* scales,
                      void* workspace, int elements, int* status);
        int (*copy)(void* handle, int count, void* from, int from_step, void* to, int to_step);
    };

    struct Sides {
        int m;
        int n;
        int k;
        int left;   // the columns of the left factor
        int right;  // the rows of the right one
    };

    static Sides sides_of(const Call& call) noexcept {
        const auto m = static_cast<int>(call.rows);
        const auto n = static_cast<int>(call.columns);
        const int k = std::min(m, n);
        return call.vectors == Vectors::complete ? Sides{m, n, k, m, n} : Sides{m, n, k, k, k};
    }

    static int has_vectors(const Call& call) noexcept {
        return call.vectors != Vectors::none ? 1 : 0;
    }

    Routines load(char letter, const char* eigh, const char* form_q) noexcept {
        const auto function = [&](const char* stem, const char* suffix = "") {
            char symbol[64];
            std::snprintf(symbol, sizeof symbol, "cusolverDn%c%s%s", letter, stem, suffix);
            return solver_library_.function(symbol);
        };
        constexpr const char* measure = "_bufferSize";
        return {function(eigh, measure),
                function(eigh),
                function("gesvd", measure),
                function("gesvd"),
                function("geqrf", measure),
                function("geqrf"),
                function(form_q, measure),
                function(form_q),
                blas_library_.function(letter == 'D' ? "cublasDcopy_v2" : "cublasZcopy_v2")};
    }

    const Routines& routines_for(const Call& call) const noexcept {
        return call.dtype == float64 ? real_ : complex_;
    }

    int run_one(const Call& call, std::int64_t matrix, std::span<const Memory, 5> buffers,
                void* workspace, int elements) const noexcept {
        const Routines& api = routines_for(call);
        const auto [m, n, k, left, right] = sides_of(call);
        const auto start = [&](int buffer, std::int64_t rows, std::int64_t columns) {
            return static_cast<char*>(buffers[buffer].handle) +
                   matrix * rows * columns * element_type(call.dtype).bytes;
        };
        void* const a = start(0, m, n);
        void* const values = start(1, k, 1);
        int* const status = static_cast<int*>(buffers[4].handle) + matrix;
        if (call.kind == Factorisation::eigh)
            return api.eigh(solver_, has_vectors(call), lower, n, a, n, values, workspace, elements,
                            status);
        if (call.kind == Factorisation::svd && call.vectors == Vectors::none)
            return api.svd(solver_, 'N', 'N', m, n, a, m, values, nullptr, m, nullptr, n, workspace,
                           elements, nullptr, status);
        void* const u = start(2, m, left);
        if (call.kind == Factorisation::svd) {
            const signed char job = call.vectors == Vectors::complete ? 'A' : 'S';
            return api.svd(solver_, job, job, m, n, a, m, values, u, m, start(3, right, n), right,
                           workspace, elements, nullptr, status);
        }
        return first_failure(
            {api.reflect(solver_, m, n, a, m, values, workspace, elements, status),
             api.copy(blas_, m * k, a, 1, u, 1),
             api.form_q(solver_, m, left, k, u, m, values, workspace, elements, status)});
    }

    Routines real_ = load('D', "syevd", "orgqr");
    Routines complex_ = load('Z', "heevd", "ungqr");
};

}  // namespace fusile::cuda
