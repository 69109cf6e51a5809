#include "backends/cuda/graphs.hpp"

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
        release_in(queue_.context(), [&](const ContextScope& cuda) { graphs_.destroy(*cuda); });
    }
    GraphRecording(const GraphRecording&) = delete;
    GraphRecording& operator=(const GraphRecording&) = delete;

    bool replay(std::span<const runtime::Command> commands) override {
        views_.clear();
        calls_.clear();
        for (const runtime::Command& command : commands) {
            const Command view = view_of(command);
            if (view.extent() == 0) continue;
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

private:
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
    std::vector<Command> views_;
    std::vector<const runtime::PreparedCall*> calls_;  // by view
};

}  // namespace

std::unique_ptr<runtime::Recording> make_recording(Queue& queue) {
    return std::make_unique<GraphRecording>(queue);
}

}  // namespace fusile::cuda
