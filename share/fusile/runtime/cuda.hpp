#pragma once

#include <optional>
#include <utility>

#include <fusile/runtime/session.hpp>

#include "runtime/cuda/libraries.hpp"
#include "runtime/cuda/recording.hpp"

namespace fusile::compiled {

using runtime::ConvCall;
using runtime::MatmulCall;

/// Between `begin_recording` and `end_recording` it gathers its work, to replay it as CUDA graphs.
class Cuda {
public:
    static constexpr bool has_addresses = true;
    using Loaded = cuda::Kernel;

    /// All else but `open` and `close` is called while this lives.
    cuda::CurrentContext enter() const { return {api_, driver_.context()}; }

    Result open(void* handle, const Library<Cuda>& library) {
        auto* const stream = static_cast<cuda::Stream>(handle);
        if (const Result started = api_.start(); !started) return started;
        cuda::Context context = cuda::context_of(api_, stream);
        if (context == nullptr &&
            (stream != nullptr || !cuda::retain_primary_context(api_, 0, context)))
            return no_device;
        driver_ = {api_, context, stream};
        if (!reserve(library.recordings)) return runtime::out_of_host_memory;
        const auto scope = enter();
        return scope.result() ? open_libraries(library.vendor) : scope.result();
    }

    void close() {
        if (driver_.context() == nullptr) return;
        const auto scope = enter();
        for (cuda::Recording* recording : recordings_) {
            recording->destroy(api_);
            destroy_object(recording);
        }
        cublas_.close();
        cudnn_.close();
        if (workspace_.handle != nullptr) driver_.free(workspace_.handle);
    }

    // The driver refuses an image that is for another GPU.
    Result load(Table<Kernel> kernels, const char* bytes, std::span<Loaded> loaded) const {
        for (std::size_t i = 0; i < kernels.size(); ++i) {
            Result result = no_device;
            for (std::size_t image = 0; image < kernels[i].image_count() && !result; ++image)
                result = driver_.load(kernels[i].code(bytes, image), loaded[i]);
            if (!result) return result;
        }
        return {};
    }

    void unload(const Loaded& kernel) const { driver_.unload(kernel); }
    Result allocate(std::int64_t bytes, void*& address) const {
        return driver_.allocate(bytes, address);
    }
    void free(void* address) const { driver_.free(address); }

    static bool accepts(const void* buffer, std::size_t /*bytes*/) {
        return reinterpret_cast<std::uintptr_t>(buffer) % alignment == 0;
    }

    Result upload(Memory destination, const void* source) {
        Result result = flush();
        if (result) result = driver_.start_upload(destination, source);
        return result ? driver_.wait() : result;
    }

    Result download(void* destination, Memory source) {
        Result result = flush();
        if (result) result = driver_.start_download(destination, source);
        return result ? driver_.wait() : result;
    }

    Result launch(const Loaded& kernel, const runtime::Launch& launch) {
        return add({.kind = Kind::launch,
                    .kernel = &kernel,
                    .groups = launch.groups,
                    .buffers = launch.buffers,
                    .arguments = launch.arguments});
    }

    Result call(const runtime::LibraryCall& call, std::span<const Memory> buffers) {
        return add(
            {.kind = Kind::call, .call = &call, .buffers = buffers, .workspace = workspace_});
    }

    Result clear(Memory memory) { return add({.kind = Kind::clear, .buffers = {&memory, 1}}); }

    Result copy(Memory destination, Memory source) {
        const Memory buffers[] = {destination, source};
        return add({.kind = Kind::copy, .buffers = buffers});
    }

    Result begin_recording(std::size_t number) {
        const Result flushed = flush();
        recording_ = recordings_[number];
        return flushed;
    }

    bool is_recording() const { return recording_ != nullptr; }

    Result add_bracket(runtime::CommandKind kind, std::span<const Memory> condition) {
        has_regions_ = true;
        return add({.kind = kind, .buffers = condition});
    }

    /// Replays what has been gathered if that is enough for a part, and goes on recording.
    Result end_part() {
        if (gathered_.commands().size() < runtime::commands_per_part) return {};
        cuda::Recording* const recording = recording_;
        const Result ended = *end_recording();
        recording_ = recording;
        return ended;
    }

    /// Returns nothing, having started nothing, if the work has regions and cannot be replayed.
    std::optional<Result> end_recording() {
        if (recording_ == nullptr) return Result();
        const auto replayed =
            std::exchange(has_overflowed_, false)
                ? std::nullopt
                : recording_->replay(driver_, gathered_.commands(), CallStarter{this});
        const bool has_regions = std::exchange(has_regions_, false);
        if (replayed || has_regions) gathered_.clear();
        const Result flushed = flush();
        return replayed || has_regions ? replayed : flushed;
    }

    /// Gives up a recording that has begun, and starts what it has gathered one by one.
    Result flush() {
        const Result started = cuda::start(driver_, gathered_.commands(), CallStarter{this});
        gathered_.clear();
        recording_ = nullptr;
        return started;
    }

    Result wait() {
        const Result flushed = flush();
        const Result finished = driver_.wait();
        return flushed ? finished : flushed;
    }

private:
    using Kind = cuda::Command::Kind;

    // Of the caller's buffers. Kernels move so many bytes at a time.
    static constexpr std::uint32_t alignment = 16;

    // An algorithm is chosen only as its call starts, so a graph's replay chooses none.
    struct CallStarter {
        Cuda* self;

        Result operator()(const cuda::Command& command, cuda::Stream stream) const {
            const auto start = [&](auto& library, const auto& call) {
                const auto algorithm =
                    library.is_open() ? library.choose(call, {command.workspace.bytes, alignment})
                                      : std::nullopt;
                if (!algorithm) return Result{FUSILE_DEVICE_ERROR, 0, "find an algorithm"};
                return library.run(call, *algorithm, command.buffers, command.workspace, stream);
            };
            const auto* matmul = std::get_if<MatmulCall>(command.call);
            return matmul != nullptr ? start(self->cublas_, *matmul)
                                     : start(self->cudnn_, *std::get_if<ConvCall>(command.call));
        }
    };

    bool reserve(Table<RecordingSize> sizes) {
        if (!recordings_.reset(sizes.size())) return false;
        for (const auto [commands, buffers, arguments, calls] : sizes) {
            const cuda::Capacity capacity{commands, buffers, arguments, calls};
            auto* const recording = create_object<cuda::Recording>();
            if (recording == nullptr) return false;
            recordings_.push_back(recording);
            if (!recording->reserve(capacity) || !gathered_.reset(capacity)) return false;
        }
        return true;
    }

    Result open_libraries(const VendorLibraries& vendor) {
        Result result;
        if (vendor.multiplies) result = cublas_.open(driver_.stream());
        if (vendor.convolves && result) result = cudnn_.open(driver_.stream());
        if (vendor.workspace_bytes == 0 || !result) return result;
        void* address = nullptr;
        result = driver_.allocate(vendor.workspace_bytes, address);
        if (result) workspace_ = {address, vendor.workspace_bytes};
        return result;
    }

    Result add(const cuda::Command& command) {
        if (command.extent() == 0) return {};
        if (recording_ != nullptr) {
            if (gathered_.push_back(command)) return {};
            has_overflowed_ = has_regions_;
            if (has_overflowed_) return {};
            if (const Result flushed = flush(); !flushed) return flushed;
        }
        return cuda::start(driver_, command, CallStarter{this});
    }

    cuda::Api api_;
    cuda::Driver driver_{api_, nullptr, nullptr};
    cuda::Library<cuda::Cublas> cublas_;
    cuda::Library<cuda::Cudnn> cudnn_;
    Memory workspace_;  // the libraries'
    BoundedVector<cuda::Recording*> recordings_;
    cuda::Recording* recording_ = nullptr;  // the one that has begun
    cuda::CommandList gathered_;
    bool has_regions_ = false;
    bool has_overflowed_ = false;  // after a region had begun
};

}  // namespace fusile::compiled
