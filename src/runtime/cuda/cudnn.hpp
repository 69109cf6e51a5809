#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "plan/library_call.hpp"
#include "runtime/cuda/algorithm.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// cuDNN in the current context, for one thread at a time. Constructing it loads the library. Each
/// call fills in the same descriptors, so that one at new sizes creates none.
class Cudnn {
public:
    using Call = runtime::ConvCall;

    static constexpr const char* name = "cuDNN";

    /// As far as can be told without a GPU.
    static bool accepts(const Call& call) noexcept {
        return element_type(call.dtype).in_cudnn >= 0 &&
               largest_tensor(call) <= std::numeric_limits<int>::max();
    }

    /// An algorithm may want a fixed allowance, or a few times the tensors' size if that is more.
    static std::int64_t workspace_limit(const Call& call) noexcept {
        return std::max<std::int64_t>(256 << 20,
                                      8 * largest_tensor(call) * element_type(call.dtype).bytes);
    }

    bool is_installed() const noexcept { return api_.library.missing() == nullptr; }
    bool is_open() const noexcept { return handle_ != nullptr; }
    const char* error_text(int code) const noexcept { return api_.status_text(code); }

    /// The handle is on `lasting_stream` between calls, which must never be destroyed.
    Result open(Stream lasting_stream) noexcept {
        lasting_stream_ = lasting_stream;
        int status = 0;
        const auto create = [&](Functions::Create* function, void*& object) {
            if (status != 0 || object != nullptr) return;
            status = function(&object);
            if (status != 0) object = nullptr;
        };
        create(api_.create_images, input_);
        create(api_.create_images, output_);
        create(api_.create_weights, weights_);
        create(api_.create_conv, conv_);
        create(api_.create, handle_);
        return library_result(status != 0 ? status : api_.set_stream(handle_, lasting_stream_),
                              "start");
    }

    void close() const noexcept {
        const auto destroy = [](Functions::Destroy* function, void* object) {
            if (object != nullptr) function(object);
        };
        destroy(api_.destroy_images, input_);
        destroy(api_.destroy_images, output_);
        destroy(api_.destroy_weights, weights_);
        destroy(api_.destroy_conv, conv_);
        destroy(api_.destroy, handle_);
    }

    std::optional<Algorithm> choose(const Call& call, Limits limits) const noexcept {
        const int direction = direction_of(call);
        const auto [first, second, result] = types_in(direction);
        std::array<Choice, 16> choices{};
        int found = 0;
        if (describe(call) != 0 ||
            api_.choose[direction](handle_, first, second, conv_, result, choices.size(), &found,
                                   choices.data()) != 0)
            return std::nullopt;
        for (const Choice& choice : std::span(choices).first(found)) {
            std::size_t bytes = 0;
            if (choice.status == 0 && (choice.is_deterministic != 0 || call.may_add_in_any_order) &&
                api_.measure[direction](handle_, first, second, conv_, result, choice.algorithm,
                                        &bytes) == 0 &&
                bytes <= static_cast<std::size_t>(limits.workspace_bytes)) {
                return Algorithm{{static_cast<std::uint64_t>(choice.algorithm)},
                                 static_cast<std::int64_t>(bytes)};
            }
        }
        return std::nullopt;
    }

    /// The buffers are the input, the weights, and the output. For the weights' cotangent they are
    /// the input, the output's cotangent, and that.
    Result run(const Call& call, const Algorithm& algorithm, std::span<const Memory> buffers,
               Memory workspace, Stream stream) const noexcept {
        const int direction = direction_of(call);
        int status = describe(call);
        if (status == 0) status = api_.set_stream(handle_, stream);
        if (status == 0) {
            const auto [first, second, result] = types_in(direction);
            const int first_buffer = direction == transposed ? 1 : 0;
            status = api_.run[direction](
                handle_, scale_of(call.dtype, 1), first, buffers[first_buffer].handle, second,
                buffers[1 - first_buffer].handle, conv_, static_cast<int>(algorithm.words[0]),
                workspace.handle, algorithm.workspace_bytes, scale_of(call.dtype, 0), result,
                buffers[2].handle);
        }
        const int restored = api_.set_stream(handle_, lasting_stream_);
        return library_result(status != 0 ? status : restored, "convolve");
    }

private:
    struct Choice {
        int algorithm;
        int status;
        float time;
        std::size_t workspace_bytes;
        int is_deterministic;
        int math;
        std::array<int, 3> reserved;
    };

    // Each function returns 0 for success. Every handle and descriptor is a `void*` here. A
    // transposed convolution is the gradient of another with respect to its input, and those
    // functions have the same form with the weights first.
    struct Functions {
        using Create = int(void**);
        using Destroy = int(void*);
        using Choose = int(void* handle, void* first, void* second, void* conv, void* result,
                           int wanted, int* found, Choice*);
        using Measure = int(void* handle, void* first, void* second, void* conv, void* result,
                            int algorithm, std::size_t* bytes);
        using Run = int(void* handle, const void* alpha, void* first_type, const void* first,
                        void* second_type, const void* second, void* conv, int algorithm,
                        void* workspace, std::size_t workspace_bytes, const void* beta,
                        void* result_type, void* result);

        Loader library{"libcudnn", {9}};
        const char* (*status_text)(int) = library.function("cudnnGetErrorString");
        Create* create = library.function("cudnnCreate");
        Destroy* destroy = library.function("cudnnDestroy");
        int (*set_stream)(void*, Stream) = library.function("cudnnSetStream");
        Create* create_images = library.function("cudnnCreateTensorDescriptor");
        int (*set_images)(void*, int format, int type, int, int, int,
                          int) = library.function("cudnnSetTensor4dDescriptor");
        Destroy* destroy_images = library.function("cudnnDestroyTensorDescriptor");
        Create* create_weights = library.function("cudnnCreateFilterDescriptor");
        int (*set_weights)(void*, int type, int format, int, int, int,
                           int) = library.function("cudnnSetFilter4dDescriptor");
        Destroy* destroy_weights = library.function("cudnnDestroyFilterDescriptor");
        Create* create_conv = library.function("cudnnCreateConvolutionDescriptor");
        int (*set_conv)(void*, int, int, int, int, int, int, int mode,
                        int type) = library.function("cudnnSetConvolution2dDescriptor");
        int (*set_groups)(void*, int) = library.function("cudnnSetConvolutionGroupCount");
        int (*set_math)(void*, int) = library.function("cudnnSetConvolutionMathType");
        Destroy* destroy_conv = library.function("cudnnDestroyConvolutionDescriptor");
        // By direction.
        std::array<Choose*, 3> choose = {
            library.function("cudnnGetConvolutionForwardAlgorithm_v7"),
            library.function("cudnnGetConvolutionBackwardDataAlgorithm_v7"),
            library.function("cudnnGetConvolutionBackwardFilterAlgorithm_v7")};
        std::array<Measure*, 3> measure = {
            library.function("cudnnGetConvolutionForwardWorkspaceSize"),
            library.function("cudnnGetConvolutionBackwardDataWorkspaceSize"),
            library.function("cudnnGetConvolutionBackwardFilterWorkspaceSize")};
        std::array<Run*, 3> run = {library.function("cudnnConvolutionForward"),
                                   library.function("cudnnConvolutionBackwardData"),
                                   library.function("cudnnConvolutionBackwardFilter")};
    };

    static constexpr int channels_first = 0;
    static constexpr int cross_correlation = 1;
    enum : int { with_tensor_cores = 1, without_tensor_cores = 3 };
    enum : int { forward, transposed, to_weights };

    static int direction_of(const Call& call) noexcept {
        if (call.gives_weights) return to_weights;
        return call.shape.is_transposed ? transposed : forward;
    }

    static std::int64_t largest_tensor(const Call& call) noexcept {
        const auto& conv = call.shape;
        const auto& [down, across] = conv.axes;
        return conv.groups *
               std::max(
                   {conv.images * conv.inputs_per_group * down.input * across.input,
                    conv.images * conv.outputs_per_group * down.output * across.output,
                    conv.inputs_per_group * conv.outputs_per_group * down.window * across.window});
    }

    // Of the two operands, in the library's order, and of the result.
    std::array<void*, 3> types_in(int direction) const noexcept {
        if (direction == to_weights) return {input_, output_, weights_};
        return direction == transposed ? std::array{weights_, input_, output_}
                                       : std::array{input_, weights_, output_};
    }

    int describe(const Call& call) const noexcept {
        const auto& shape = call.shape;
        const auto& [down, across] = shape.axes;
        const ElementType element = element_type(call.dtype);
        const int type = element.in_cudnn;
        std::array filters = {shape.outputs_per_group, shape.inputs_per_group};
        if (shape.is_transposed) std::swap(filters[0], filters[1]);
        const bool may_use_tensor_cores =
            element.accumulator != call.dtype || (call.dtype == float32 && call.may_use_tf32);
        return first_failure(
            {api_.set_images(input_, channels_first, type, shape.images,
                             shape.groups * shape.inputs_per_group, down.input, across.input),
             api_.set_images(output_, channels_first, type, shape.images,
                             shape.groups * shape.outputs_per_group, down.output, across.output),
             api_.set_weights(weights_, type, channels_first, shape.groups * filters[0], filters[1],
                              down.window, across.window),
             api_.set_conv(conv_, down.padding, across.padding, down.stride, across.stride,
                           down.dilation, across.dilation, cross_correlation,
                           element_type(element.accumulator).in_cudnn),
             api_.set_groups(conv_, shape.groups),
             api_.set_math(conv_,
                           may_use_tensor_cores ? with_tensor_cores : without_tensor_cores)});
    }

    Functions api_;
    Stream lasting_stream_ = nullptr;
    void* handle_ = nullptr;
    void* input_ = nullptr;
    void* weights_ = nullptr;
    void* output_ = nullptr;
    void* conv_ = nullptr;
};

}  // namespace fusile::cuda
