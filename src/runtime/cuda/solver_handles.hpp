#pragma once

#include <algorithm>
#include <cstdio>

#include "runtime/cuda/algorithm.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// cuSOLVER and cuBLAS in the current context, for one thread at a time. Constructing it loads the
/// libraries. Each of their functions returns 0 for success.
class SolverHandles {
public:
    static constexpr const char* name = "cuSOLVER";

    static std::int64_t workspace_limit(const auto& /*call*/) noexcept {
        return std::numeric_limits<std::int64_t>::max();
    }

    bool is_installed() const noexcept {
        return solver_library_.missing() == nullptr && blas_library_.missing() == nullptr;
    }
    bool is_open() const noexcept { return solver_ != nullptr; }
    static const char* error_text(int code) noexcept {
        return code == 2 || code == 3 ? "too little memory, or a bad argument" : "it failed";
    }

    /// The handles are on `lasting_stream` between calls, which must never be destroyed.
    Result open(Stream lasting_stream) noexcept {
        lasting_stream_ = lasting_stream;
        int status = blas_ == nullptr ? create_blas_(&blas_) : 0;
        if (status == 0) status = create_solver_(&solver_);
        if (status != 0) solver_ = nullptr;
        return library_result(status != 0 ? status : move_to(lasting_stream), "start");
    }

protected:
    static constexpr int lower = 0;
    static constexpr int upper = 1;

    /// `run_one(matrix)` returns a status.
    Result run_each(std::int64_t matrices, Stream stream, const char* action,
                    const auto& run_one) const noexcept {
        int status = move_to(stream);
        for (std::int64_t matrix = 0; matrix < matrices && status == 0; ++matrix)
            status = run_one(matrix);
        const int restored = move_to(lasting_stream_);
        return library_result(status != 0 ? status : restored, action);
    }

    Loader blas_library_{"libcublas", {13, 12}};
    Loader solver_library_{"libcusolver", {12, 11}};
    void* blas_ = nullptr;
    void* solver_ = nullptr;

private:
    int move_to(Stream stream) const noexcept {
        return first_failure(
            {set_blas_stream_(blas_, stream), set_solver_stream_(solver_, stream)});
    }

    int (*create_blas_)(void**) = blas_library_.function("cublasCreate_v2");
    int (*set_blas_stream_)(void*, Stream) = blas_library_.function("cublasSetStream_v2");
    int (*create_solver_)(void**) = solver_library_.function("cusolverDnCreate");
    int (*set_solver_stream_)(void*, Stream) = solver_library_.function("cusolverDnSetStream");
    Stream lasting_stream_ = nullptr;
};

}  // namespace fusile::cuda
