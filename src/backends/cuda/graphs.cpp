#include "backends/cuda/graphs.hpp"

#include <atomic>
#include <vector>

#include "backends/cuda/kernel.hpp"
#include "backends/cuda/libraries.hpp"
#include "runtime/cuda/recording.hpp"

namespace fusile::cuda {
namespace {

// The interpreter uses its commands again, so a field that their kind lacks may be stale.
Command view_of(const runtime::Command& command) {
    Command view{.kind = command.kind, .buffers = command.buffers};
    if (command.kind == Command::Kind::launch) {
        view.kernel = &static_cast<const CudaKernel*>(command.kernel)->kernel();
        view.groups = command.groups;
        view.arguments = command.arguments;
    } else if (command.kind == Command::Kind::call) {
        view.call = &static_cast<const CudaCall*>(command.call)->call();
        view.workspace = command.workspace;
    }
    return view;
}

class GraphRecording final : public runtime::Recording {
public:
    explicit GraphRecording(Queue& queue) : queue_(queue) {}
    ~GraphRecording() override {
        release_in(queue_.context(), [&](const ContextScope& cuda) {
            if (graphs_.reader().is_loaded()) queue_.finish(cuda);
            graphs_.destroy(*cuda);
            if (stop_word_ != nullptr) cuda->free_host(stop_word_);
        });
    }
    GraphRecording(const GraphRecording&) = delete;
    GraphRecording& operator=(const GraphRecording&) = delete;

    bool replay(std::span<const runtime::Command> commands) override {
        views_.clear();
        calls_.clear();
        for (const runtime::Command& command : commands) {
            const Command view = view_of(command);
            if (view.extent() == 0) continue;
            if (view.kind == Command::Kind::loop && stop_word_ == nullptr) make_stop_word();
            views_.push_back(view);
            calls_.push_back(command.call);
        }
        const Queue::Turn cuda(queue_);
        const std::optional<Result> result = graphs_.replay(
            cuda.driver(), views_,
            [this](const Command& view, Stream stream) { return capture_call(view, stream); });
        if (result) check(*result);
        return result.has_value();
    }

    void stop_loops() override {
        *stop_word_ = 1;
        release_in(queue_.context(), [&](const ContextScope& cuda) { queue_.finish(cuda); });
        *stop_word_ = 0;
    }

private:
    // It is in the host's memory, since a copy to the device could be queued behind the loop.
    void make_stop_word() {
        const ContextScope cuda(queue_.context());
        void* memory = nullptr;
        check(cuda->allocate_host(&memory, sizeof *stop_word_, mapped_host_memory),
              "allocate host memory");
        graphs_.reader().stop_word = stop_word_ = new (memory) std::atomic<std::uint32_t>(0);
    }

    // If the fault is not the capture's, it is reported when the call is started by itself.
    Result capture_call(const Command& view, Stream stream) const {
        try {
            static_cast<const CudaCall*>(calls_[&view - views_.data()])
                ->run_on(stream, view.buffers, view.workspace);
            return {};
        } catch (const DeviceError&) {
            return {FUSILE_DEVICE_ERROR, 0, "capture a library's call"};
        }
    }

    Queue& queue_;
    cuda::Recording graphs_;
    std::atomic<std::uint32_t>* stop_word_ = nullptr;
    std::vector<Command> views_;
    std::vector<const runtime::PreparedCall*> calls_;  // by view
};

}  // namespace

std::unique_ptr<runtime::Recording> make_recording(Queue& queue) {
    return std::make_unique<GraphRecording>(queue);
}

}  // namespace fusile::cuda
