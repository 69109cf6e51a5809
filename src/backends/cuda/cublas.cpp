#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "backends/cuda/libraries.hpp"
#include "base/os/fork.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

using runtime::MatmulCall;
using runtime::Matrices;

// What NVIDIA advises for Hopper; older GPUs want less.
constexpr std::uint64_t max_matmul_workspace = 32 << 20;

struct MatmulChoice {
    std::array<std::uint64_t, 8> algorithm;
    std::size_t workspace_bytes;
    int status;
    float waves;
    std::array<int, 4> reserved;
};

// Each function returns 0 for success. Every handle and descriptor is a `void*` here.
struct CublasLt {
    using Release = int(void*);
    using Set = int(void* descriptor, int attribute, const void* value, std::size_t bytes);

    os::Library library{toolkit_library("libcublasLt", {13, 12})};
    const char* (*status_text)(int) = library.function("cublasLtGetStatusString");
    int (*create)(void**) = library.function("cublasLtCreate");
    Release* destroy = library.function("cublasLtDestroy");
    int (*create_product)(void**, int compute_type,
                          int scale_type) = library.function("cublasLtMatmulDescCreate");
    Set* set_in_product = library.function("cublasLtMatmulDescSetAttribute");
    Release* destroy_product = library.function("cublasLtMatmulDescDestroy");
    int (*create_layout)(void**, int type, std::uint64_t rows, std::uint64_t columns,
                         std::int64_t stride) = library.function("cublasLtMatrixLayoutCreate");
    Set* set_in_layout = library.function("cublasLtMatrixLayoutSetAttribute");
    Release* destroy_layout = library.function("cublasLtMatrixLayoutDestroy");
    int (*create_wishes)(void**) = library.function("cublasLtMatmulPreferenceCreate");
    Set* set_in_wishes = library.function("cublasLtMatmulPreferenceSetAttribute");
    Release* destroy_wishes = library.function("cublasLtMatmulPreferenceDestroy");
    int (*choose)(void* handle, void* product, void* a, void* b, void* c, void* d, void* wishes,
                  int wanted, MatmulChoice*,
                  int* found) = library.function("cublasLtMatmulAlgoGetHeuristic");
    int (*multiply)(void* handle, void* product, const void* alpha, const void* a, void* a_layout,
                    const void* b, void* b_layout, const void* beta, const void* c, void* c_layout,
                    void* d, void* d_layout, const void* algorithm, void* workspace,
                    std::size_t workspace_bytes, Stream) = library.function("cublasLtMatmul");

    void check(int status) const {
        if (status != 0)
            fail<DeviceError>("cuBLASLt could not multiply matrices: {}", status_text(status));
    }
};

// The numbers of its attributes.
enum : int { transposes_a = 3, transposes_b = 4 };
enum : int { batch_count = 5, batch_stride = 6 };
enum : int { workspace_limit = 1, partial_sums = 3, alignment_of_a = 5, alignment_of_b = 6 };
constexpr std::uint32_t partial_sums_in_compute_type = 2;

int cuda_type(DType dtype) {
    switch (dtype) {
    case float32: return 0;
    case float64: return 1;
    case float16: return 2;
    case complex64: return 4;
    case complex128: return 5;
    default: return 14;  // bfloat16
    }
}

int compute_type(const MatmulCall& call) {
    enum : int { in_float32 = 68, in_float64 = 70, in_tf32 = 77 };
    if (real_like(call.dtype) == float64) return in_float64;
    return call.may_use_tf32 && !is_half(call.dtype) ? in_tf32 : in_float32;
}

// Its matrices are column-major, so it computes the transpose: its A is the right factor.
class CublasMatmul final : public CudaCall {
public:
    CublasMatmul(const CublasLt& lt, void* handle, Queue& queue, const MatmulCall& call)
        : CudaCall(queue),
          lt_(lt),
          handle_(handle),
          queue_(queue),
          call_(call),
          product_(made(lt.destroy_product, lt.create_product, compute_type(call),
                        cuda_type(widened(call.dtype)))),
          a_(layout_of(call.right, call.depth, call.columns)),
          b_(layout_of(call.left, call.rows, call.depth)),
          result_(layout_of(call.result(), call.rows, call.columns)) {
        set(lt.set_in_product, product_, transposes_a, std::int32_t{call.right.is_column_major});
        set(lt.set_in_product, product_, transposes_b, std::int32_t{call.left.is_column_major});
    }

    bool find_algorithm() {
        const auto alignment = [&](const Matrices& matrices) {
            const auto bytes = static_cast<std::uint64_t>(matrices.offset * bytes_of(call_.dtype));
            return std::uint32_t{1} << std::countr_zero(bytes | 256);
        };
        const Descriptor wishes = made(lt_.destroy_wishes, lt_.create_wishes);
        set(lt_.set_in_wishes, wishes, workspace_limit, max_matmul_workspace);
        set(lt_.set_in_wishes, wishes, partial_sums, partial_sums_in_compute_type);
        set(lt_.set_in_wishes, wishes, alignment_of_a, alignment(call_.right));
        set(lt_.set_in_wishes, wishes, alignment_of_b, alignment(call_.left));
        int found = 0;
        const int status = lt_.choose(handle_, product_.get(), a_.get(), b_.get(), result_.get(),
                                      result_.get(), wishes.get(), 1, &choice_, &found);
        return status == 0 && found == 1;
    }

    std::int64_t workspace_bytes() const override {
        return static_cast<std::int64_t>(choice_.workspace_bytes);
    }

    void run_on(Stream stream, std::span<const runtime::Memory, 3> buffers,
                runtime::Memory workspace) const override {
        const auto start = [&](int buffer, const Matrices& matrices) {
            return static_cast<std::byte*>(buffers[buffer].handle) +
                   matrices.offset * bytes_of(call_.dtype);
        };
        const os::ExitGuard guard = enter_library();
        const ContextScope cuda(queue_.context());
        lt_.check(lt_.multiply(handle_, product_.get(), scale_of(call_.dtype, 1),
                               start(1, call_.right), a_.get(), start(0, call_.left), b_.get(),
                               scale_of(call_.dtype, 0), buffers[2].handle, result_.get(),
                               buffers[2].handle, result_.get(), &choice_.algorithm,
                               workspace.handle, workspace.bytes, stream));
    }

private:
    using Descriptor = std::unique_ptr<void, CublasLt::Release*>;

    Descriptor made(CublasLt::Release* destroy, auto create, auto... arguments) const {
        void* descriptor = nullptr;
        lt_.check(create(&descriptor, arguments...));
        return {descriptor, destroy};
    }

    void set(CublasLt::Set* setter, const Descriptor& descriptor, int attribute, auto value) const {
        lt_.check(setter(descriptor.get(), attribute, &value, sizeof value));
    }

    Descriptor layout_of(const Matrices& matrices, std::int64_t rows, std::int64_t columns) const {
        if (!matrices.is_column_major) std::swap(rows, columns);
        Descriptor layout = made(lt_.destroy_layout, lt_.create_layout, cuda_type(call_.dtype),
                                 rows, columns, matrices.line_stride);
        if (call_.batches == 1) return layout;
        set(lt_.set_in_layout, layout, batch_count, static_cast<std::int32_t>(call_.batches));
        set(lt_.set_in_layout, layout, batch_stride, matrices.batch_stride);
        return layout;
    }

    const CublasLt& lt_;
    void* handle_;
    Queue& queue_;
    MatmulCall call_;
    Descriptor product_;
    Descriptor a_;
    Descriptor b_;
    Descriptor result_;
    MatmulChoice choice_ = {};
};

class Cublas final : public Library<MatmulCall> {
public:
    explicit Cublas(Queue& queue) : queue_(queue) {}

    std::unique_ptr<runtime::PreparedCall> prepare(const MatmulCall& call) override {
        constexpr std::int64_t max_batches =
            65'535;  // many of its kernels put them on the grid's last axis
        const std::int64_t largest = std::max(
            {call.rows, call.columns, call.depth, call.left.line_stride, call.right.line_stride});
        if (!is_inexact(call.dtype) || call.batches > max_batches ||
            largest > std::numeric_limits<int>::max())
            return nullptr;
        const auto* lt = os::if_installed<CublasLt>();
        if (lt == nullptr) return nullptr;

        const os::ExitGuard guard = enter_library();
        const ContextScope cuda(queue_.context());
        const std::lock_guard lock(mutex_);
        if (!handle_) {
            void* handle = nullptr;
            lt->check(lt->create(&handle));
            handle_ = {handle, lt->destroy};
            os::close_before_exit_handlers(os::Teardown::by_handler);
        }
        auto prepared = std::make_unique<CublasMatmul>(*lt, handle_.get(), queue_, call);
        return prepared->find_algorithm() ? std::move(prepared) : nullptr;
    }

private:
    Queue& queue_;
    os::Mutex mutex_;
    std::shared_ptr<void> handle_;
};

}  // namespace

std::unique_ptr<Library<MatmulCall>> make_cublas(Queue& queue) {
    return std::make_unique<Cublas>(queue);
}

}  // namespace fusile::cuda
