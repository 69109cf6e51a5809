#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "plan/library_call.hpp"
#include "runtime/cuda/algorithm.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// cuBLASLt in the current context. Constructing it loads the library. Its descriptors are on the
/// stack, so that a call at new sizes allocates nothing.
class Cublas {
public:
    using Call = runtime::MatmulCall;

    static constexpr const char* name = "cuBLASLt";
    /// What NVIDIA advises for Hopper; older GPUs want less.
    static constexpr std::int64_t max_workspace_bytes = 32 << 20;

    /// As far as can be told without a GPU.
    static bool accepts(const Call& call) noexcept {
        // Many of its kernels put the batches on the grid's last axis.
        constexpr std::int64_t max_batches = 65'535;
        return element_type(call.dtype).in_cublas >= 0 && call.batches <= max_batches &&
               std::max({call.rows, call.columns, call.k, call.left.line_stride,
                         call.right.line_stride}) <= std::numeric_limits<int>::max();
    }

    static std::int64_t workspace_limit(const Call& /*call*/) noexcept {
        return max_workspace_bytes;
    }

    bool is_installed() const noexcept { return api_.library.missing() == nullptr; }
    bool is_open() const noexcept { return handle_ != nullptr; }
    const char* error_text(int code) const noexcept { return api_.status_text(code); }

    Result open(Stream /*lasting_stream*/) noexcept {
        void* handle = nullptr;
        const int status = api_.create(&handle);
        if (status == 0) handle_ = handle;
        return library_result(status, "start");
    }

    void close() const noexcept {
        if (is_open()) api_.destroy(handle_);
    }

    /// The library's search takes tens of microseconds, and it remembers each answer. So nearby
    /// sizes ask the same question. The choice depends on the call alone, and so do the bits.
    std::optional<Algorithm> choose(const Call& call, Limits limits) const noexcept {
        if (const Call typical = with_rounded_rows(call); typical.rows != call.rows) {
            const auto shared = search(typical, limits);
            const auto checked = shared ? check(call, *shared) : std::nullopt;
            if (checked && checked->workspace_bytes <= limits.workspace_bytes) return checked;
        }
        return search(call, limits);
    }

    /// The buffers are the left operand, the right one, any bias, any addend, and the result.
    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const noexcept {
        const auto start = [&](int buffer, const auto& matrices) {
            return static_cast<std::byte*>(buffers[buffer].handle) +
                   matrices.offset * element_type(call.dtype).bytes;
        };
        Problem problem;
        int status = describe(call, problem);
        if (status == 0 && call.has_bias)
            status = set(api_.set_in_operation, problem.operation, bias_address, buffers[2].handle);
        if (status == 0) {
            void* const result = buffers.back().handle;
            status = api_.multiply(handle_, &problem.operation, scale_of(call.dtype, 1),
                                   start(1, call.right), &problem.a, start(0, call.left),
                                   &problem.b, scale_of(call.dtype, call.has_addend ? 1 : 0),
                                   call.has_addend ? buffers.end()[-2].handle : result,
                                   &problem.result, result, &problem.result, &algorithm.words,
                                   workspace.handle, workspace.bytes, stream);
        }
        return library_result(status, "multiply matrices");
    }

private:
    /// Twice the size of the library's largest. It is told the size, and refuses one too small.
    struct Descriptor {
        alignas(16) std::array<std::uint64_t, 64> words = {};
    };

    /// Its matrices are column-major, so it computes the transpose: its A is the right operand.
    struct Problem {
        Descriptor operation;
        Descriptor a;
        Descriptor b;
        Descriptor result;
    };

    struct Heuristic {
        std::array<std::uint64_t, 8> algorithm;
        std::size_t workspace_bytes;
        int status;
        float waves;
        std::array<int, 4> reserved;
    };

    // Each function returns 0 for success.
    struct Functions {
        using Set = int(Descriptor*, int attribute, const void* value, std::size_t bytes);

        Loader library{"libcublasLt", {13, 12}};
        const char* (*status_text)(int) = library.function("cublasLtGetStatusString");
        int (*create)(void**) = library.function("cublasLtCreate");
        int (*destroy)(void*) = library.function("cublasLtDestroy");
        int (*init_operation)(Descriptor*, std::size_t size, int compute_type,
                              int scale_type) = library.function("cublasLtMatmulDescInit_internal");
        Set* set_in_operation = library.function("cublasLtMatmulDescSetAttribute");
        int (*init_layout)(Descriptor*, std::size_t size, int type, std::uint64_t rows,
                           std::uint64_t columns, std::int64_t stride) =
            library.function("cublasLtMatrixLayoutInit_internal");
        Set* set_in_layout = library.function("cublasLtMatrixLayoutSetAttribute");
        int (*init_preference)(Descriptor*, std::size_t size) =
            library.function("cublasLtMatmulPreferenceInit_internal");
        Set* set_in_preference = library.function("cublasLtMatmulPreferenceSetAttribute");
        int (*search)(void* handle, Descriptor* operation, Descriptor* a, Descriptor* b,
                      Descriptor* c, Descriptor* d, Descriptor* preference, int wanted, Heuristic*,
                      int* found) = library.function("cublasLtMatmulAlgoGetHeuristic");
        int (*check)(void* handle, Descriptor* operation, Descriptor* a, Descriptor* b,
                     Descriptor* c, Descriptor* d, const void* algorithm,
                     Heuristic*) = library.function("cublasLtMatmulAlgoCheck");
        int (*multiply)(void* handle, Descriptor* operation, const void* alpha, const void* a,
                        Descriptor* a_layout, const void* b, Descriptor* b_layout, const void* beta,
                        const void* c, Descriptor* c_layout, void* d, Descriptor* d_layout,
                        const void* algorithm, void* workspace, std::size_t workspace_bytes,
                        Stream) = library.function("cublasLtMatmul");
    };

    // The numbers of its attributes.
    enum : int { transposes_a = 3, transposes_b = 4, epilogue = 7, bias_address = 8 };
    enum : std::uint32_t { plain_epilogue = 1, bias_epilogue = 4 };
    enum : int { batch_count = 5, batch_stride = 6 };
    enum : int { max_workspace = 1, partial_sums = 3 };
    enum : int { alignment_of_a = 5, alignment_of_b = 6, alignment_of_c = 7, alignment_of_d = 8 };
    static constexpr std::uint32_t partial_sums_in_compute_type = 2;

    static int set(Functions::Set* setter, Descriptor& descriptor, int attribute,
                   auto value) noexcept {
        return setter(&descriptor, attribute, &value, sizeof value);
    }

    // The rows are the size that varies most, as a count of tokens or of examples. They are rounded
    // only where no alignment depends on them, and to eight steps a doubling, which changes the
    // count of tiles little. The fewest have kernels of their own, and the most hide the search.
    static Call with_rounded_rows(Call call) noexcept {
        constexpr std::int64_t fewest = 8;
        constexpr std::int64_t most = 4096;
        if (call.batches > 1 || call.left.is_column_major || call.rows < fewest || call.rows > most)
            return call;
        const auto magnitude = std::bit_floor(static_cast<std::uint64_t>(call.rows));
        const std::int64_t step = std::max(static_cast<std::int64_t>(magnitude / 8), fewest);
        call.rows = (call.rows + step - 1) / step * step;
        return call;
    }

    static int compute_type(const Call& call) noexcept {
        enum : int { in_float32 = 68, in_float64 = 70, in_tf32 = 77 };
        if (is_double_precision(call.dtype)) return in_float64;
        const bool is_narrow = element_type(call.dtype).accumulator != call.dtype;
        return call.may_use_tf32 && !is_narrow ? in_tf32 : in_float32;
    }

    int describe(const Call& call, Problem& problem) const noexcept {
        const ElementType type = element_type(call.dtype);
        const auto lay_out = [&](Descriptor& layout, const auto& matrices, std::int64_t rows,
                                 std::int64_t columns) {
            const bool is_wide = call.has_wide_result && &layout == &problem.result;
            const int element = is_wide ? element_type(float32).in_cublas : type.in_cublas;
            if (!matrices.is_column_major) std::swap(rows, columns);
            const int status = api_.init_layout(&layout, sizeof layout, element, rows, columns,
                                                matrices.line_stride);
            if (status != 0 || call.batches == 1) return status;
            return first_failure(
                {set(api_.set_in_layout, layout, batch_count,
                     static_cast<std::int32_t>(call.batches)),
                 set(api_.set_in_layout, layout, batch_stride, matrices.batch_stride)});
        };
        Descriptor& operation = problem.operation;
        return first_failure({api_.init_operation(&operation, sizeof operation, compute_type(call),
                                                  element_type(type.accumulator).in_cublas),
                              set(api_.set_in_operation, operation, transposes_a,
                                  std::int32_t{call.right.is_column_major}),
                              set(api_.set_in_operation, operation, transposes_b,
                                  std::int32_t{call.left.is_column_major}),
                              set(api_.set_in_operation, operation, epilogue,
                                  std::uint32_t{call.has_bias ? bias_epilogue : plain_epilogue}),
                              lay_out(problem.a, call.right, call.k, call.columns),
                              lay_out(problem.b, call.left, call.rows, call.k),
                              lay_out(problem.result, call.result(), call.rows, call.columns)});
    }

    std::optional<Algorithm> search(const Call& call, Limits limits) const noexcept {
        const auto alignment = [&](const auto& matrices) {
            const auto bytes =
                static_cast<std::uint64_t>(matrices.offset * element_type(call.dtype).bytes);
            return std::uint32_t{1} << std::countr_zero(bytes | limits.alignment);
        };
        Problem problem;
        Descriptor preference;
        const auto prefer = [&](int attribute, auto value) {
            return set(api_.set_in_preference, preference, attribute, value);
        };
        Heuristic best = {};
        int found = 0;
        if (first_failure(
                {describe(call, problem), api_.init_preference(&preference, sizeof preference),
                 prefer(max_workspace, static_cast<std::uint64_t>(limits.workspace_bytes)),
                 prefer(partial_sums, partial_sums_in_compute_type),
                 prefer(alignment_of_a, alignment(call.right)),
                 prefer(alignment_of_b, alignment(call.left)),
                 prefer(alignment_of_c, limits.alignment),
                 prefer(alignment_of_d, limits.alignment)}) != 0 ||
            api_.search(handle_, &problem.operation, &problem.a, &problem.b, &problem.result,
                        &problem.result, &preference, 1, &best, &found) != 0 ||
            found != 1)
            return std::nullopt;
        return Algorithm{best.algorithm, static_cast<std::int64_t>(best.workspace_bytes)};
    }

    // Nothing if the algorithm cannot do this call.
    std::optional<Algorithm> check(const Call& call, const Algorithm& algorithm) const noexcept {
        Problem problem;
        Heuristic verdict = {};
        if (describe(call, problem) != 0 ||
            api_.check(handle_, &problem.operation, &problem.a, &problem.b, &problem.result,
                       &problem.result, &algorithm.words, &verdict) != 0)
            return std::nullopt;
        return Algorithm{algorithm.words, static_cast<std::int64_t>(verdict.workspace_bytes)};
    }

    Functions api_;
    void* handle_ = nullptr;
};

}  // namespace fusile::cuda
