#include <algorithm>
#include <array>
#include <limits>

#include "backends/cuda/libraries.hpp"
#include "base/os/fork.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

using runtime::ConvCall;

// An algorithm may want this much workspace, or a few times the tensors' size if that is more.
constexpr std::int64_t conv_workspace_allowance = 256 << 20;

struct ConvChoice {
    int algorithm;
    int status;
    float time;
    std::size_t workspace_bytes;
    int is_deterministic;
    int math;
    std::array<int, 3> reserved;
};

// Each function returns 0 for success. Every handle and descriptor is a `void*` here. A transposed
// convolution is the gradient of another with respect to its input, and those functions have the
// same form with the weights first.
struct CudnnApi {
    using Create = int(void**);
    using Release = int(void*);
    using Choose = int(void* handle, void* first, void* second, void* conv, void* result,
                       int wanted, int* found, ConvChoice*);
    using Measure = int(void* handle, void* first, void* second, void* conv, void* result,
                        int algorithm, std::size_t* bytes);
    using Run = int(void* handle, const void* alpha, void* first_type, const void* first,
                    void* second_type, const void* second, void* conv, int algorithm,
                    void* workspace, std::size_t workspace_bytes, const void* beta,
                    void* result_type, void* result);

    os::Library library{toolkit_library("libcudnn", {9})};
    const char* (*status_text)(int) = library.function("cudnnGetErrorString");
    Create* create = library.function("cudnnCreate");
    Release* destroy = library.function("cudnnDestroy");
    int (*set_stream)(void*, Stream) = library.function("cudnnSetStream");
    Create* create_images = library.function("cudnnCreateTensorDescriptor");
    int (*set_images)(void*, int format, int type, int, int, int,
                      int) = library.function("cudnnSetTensor4dDescriptor");
    Release* destroy_images = library.function("cudnnDestroyTensorDescriptor");
    Create* create_weights = library.function("cudnnCreateFilterDescriptor");
    int (*set_weights)(void*, int type, int format, int, int, int,
                       int) = library.function("cudnnSetFilter4dDescriptor");
    Release* destroy_weights = library.function("cudnnDestroyFilterDescriptor");
    Create* create_conv = library.function("cudnnCreateConvolutionDescriptor");
    int (*set_conv)(void*, int, int, int, int, int, int, int mode,
                    int type) = library.function("cudnnSetConvolution2dDescriptor");
    int (*set_groups)(void*, int) = library.function("cudnnSetConvolutionGroupCount");
    int (*set_math)(void*, int) = library.function("cudnnSetConvolutionMathType");
    Release* destroy_conv = library.function("cudnnDestroyConvolutionDescriptor");
    // Forward, then transposed.
    std::array<Choose*, 2> choose = {
        library.function("cudnnGetConvolutionForwardAlgorithm_v7"),
        library.function("cudnnGetConvolutionBackwardDataAlgorithm_v7")};
    std::array<Measure*, 2> measure = {
        library.function("cudnnGetConvolutionForwardWorkspaceSize"),
        library.function("cudnnGetConvolutionBackwardDataWorkspaceSize")};
    std::array<Run*, 2> run = {library.function("cudnnConvolutionForward"),
                               library.function("cudnnConvolutionBackwardData")};

    void check(int status) const {
        if (status != 0) fail<DeviceError>("cuDNN could not convolve: {}", status_text(status));
    }
};

constexpr int channels_first = 0;
constexpr int cross_correlation = 1;
enum : int { with_tensor_cores = 1, without_tensor_cores = 3 };

int cudnn_type(DType dtype) {
    return dtype == float32 ? 0 : dtype == float64 ? 1 : dtype == float16 ? 2 : 9;
}

std::int64_t largest_tensor(const Convolution& conv) {
    const auto& [down, across] = conv.axes;
    return conv.groups *
           std::max({conv.images * conv.inputs_per_group * down.input * across.input,
                     conv.images * conv.outputs_per_group * down.output * across.output,
                     conv.inputs_per_group * conv.outputs_per_group * down.window * across.window});
}

/// A handle serves one thread at a time.
struct CudnnSession {
    Queue& queue;
    os::Mutex mutex = {};
    std::shared_ptr<void> handle = nullptr;

    /// The handle's stream between calls, which is never destroyed.
    Stream lasting_stream() const { return queue.is_adopted() ? nullptr : queue.stream(); }
};

class CudnnConv final : public CudaCall {
public:
    CudnnConv(const CudnnApi& api, CudnnSession& session, const ConvCall& call)
        : CudaCall(session.queue),
          api_(api),
          session_(session),
          call_(call),
          direction_(call.shape.is_transposed ? 1 : 0),
          input_(made(api.create_images, api.destroy_images)),
          weights_(made(api.create_weights, api.destroy_weights)),
          output_(made(api.create_images, api.destroy_images)),
          conv_(made(api.create_conv, api.destroy_conv)) {}

    bool describe() const {
        const Convolution& shape = call_.shape;
        const auto& [down, across] = shape.axes;
        const int type = cudnn_type(call_.dtype);
        std::array filters = {shape.outputs_per_group, shape.inputs_per_group};
        if (shape.is_transposed) std::swap(filters[0], filters[1]);
        const bool may_use_tensor_cores =
            is_half(call_.dtype) || (call_.dtype == float32 && call_.may_use_tf32);
        const std::array statuses = {
            api_.set_images(input_.get(), channels_first, type, shape.images,
                            shape.groups * shape.inputs_per_group, down.input, across.input),
            api_.set_images(output_.get(), channels_first, type, shape.images,
                            shape.groups * shape.outputs_per_group, down.output, across.output),
            api_.set_weights(weights_.get(), type, channels_first, shape.groups * filters[0],
                             filters[1], down.window, across.window),
            api_.set_conv(conv_.get(), down.padding, across.padding, down.stride, across.stride,
                          down.dilation, across.dilation, cross_correlation,
                          cudnn_type(widened(call_.dtype))),
            api_.set_groups(conv_.get(), shape.groups),
            api_.set_math(conv_.get(),
                          may_use_tensor_cores ? with_tensor_cores : without_tensor_cores)};
        return std::ranges::count(statuses, 0) == std::ssize(statuses);
    }

    bool find_algorithm() {
        std::array<ConvChoice, 16> choices{};
        int found = 0;
        void* handle = session_.handle.get();
        if (api_.choose[direction_](handle, type_of(0), type_of(1), conv_.get(), output_.get(),
                                    choices.size(), &found, choices.data()) != 0)
            return false;
        const std::size_t allowed = std::max(
            conv_workspace_allowance, 8 * largest_tensor(call_.shape) * bytes_of(call_.dtype));
        for (const ConvChoice& choice : std::span(choices).first(found)) {
            algorithm_ = choice.algorithm;
            if (choice.status == 0 && choice.is_deterministic != 0 &&
                api_.measure[direction_](handle, type_of(0), type_of(1), conv_.get(), output_.get(),
                                         algorithm_, &workspace_bytes_) == 0 &&
                workspace_bytes_ <= allowed) {
                return true;
            }
        }
        return false;
    }

    std::int64_t workspace_bytes() const override {
        return static_cast<std::int64_t>(workspace_bytes_);
    }

    void run_on(Stream stream, std::span<const runtime::Memory, 3> buffers,
                runtime::Memory workspace) const override {
        const os::ExitGuard guard = enter_library();
        const ContextScope cuda(session_.queue.context());
        const std::lock_guard lock(session_.mutex);
        api_.check(api_.set_stream(session_.handle.get(), stream));
        const int status = api_.run[direction_](
            session_.handle.get(), scale_of(call_.dtype, 1), type_of(0), buffers[direction_].handle,
            type_of(1), buffers[1 - direction_].handle, conv_.get(), algorithm_, workspace.handle,
            workspace_bytes_, scale_of(call_.dtype, 0), output_.get(), buffers[2].handle);
        api_.check(api_.set_stream(session_.handle.get(), session_.lasting_stream()));
        api_.check(status);
    }

private:
    using Descriptor = std::unique_ptr<void, CudnnApi::Release*>;

    Descriptor made(CudnnApi::Create* create, CudnnApi::Release* destroy) const {
        void* descriptor = nullptr;
        api_.check(create(&descriptor));
        return {descriptor, destroy};
    }

    void* type_of(int operand) const { return (operand == direction_ ? input_ : weights_).get(); }

    const CudnnApi& api_;
    CudnnSession& session_;
    ConvCall call_;
    int direction_;
    Descriptor input_;
    Descriptor weights_;
    Descriptor output_;
    Descriptor conv_;
    int algorithm_ = 0;
    std::size_t workspace_bytes_ = 0;
};

class Cudnn final : public Library<ConvCall> {
public:
    explicit Cudnn(Queue& queue) : session_{queue} {}

    std::unique_ptr<runtime::PreparedCall> prepare(const ConvCall& call) override {
        if (!is_float(call.dtype) || largest_tensor(call.shape) > std::numeric_limits<int>::max())
            return nullptr;
        const auto* api = os::if_installed<CudnnApi>();
        if (api == nullptr) return nullptr;

        const os::ExitGuard guard = enter_library();
        const ContextScope cuda(session_.queue.context());
        const std::lock_guard lock(session_.mutex);
        if (!session_.handle) {
            void* handle = nullptr;
            api->check(api->create(&handle));
            session_.handle = {handle, api->destroy};
            api->check(api->set_stream(handle, session_.lasting_stream()));
            os::close_before_exit_handlers(os::Teardown::by_handler);
        }
        auto prepared = std::make_unique<CudnnConv>(*api, session_, call);
        return prepared->describe() && prepared->find_algorithm() ? std::move(prepared) : nullptr;
    }

private:
    CudnnSession session_;
};

}  // namespace

std::unique_ptr<Library<ConvCall>> make_cudnn(Queue& queue) {
    return std::make_unique<Cudnn>(queue);
}

}  // namespace fusile::cuda
