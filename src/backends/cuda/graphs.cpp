// A graph's kernels and copies can be patched, but a library's calls are opaque. So there is a
// graph for each set of addresses that the libraries get, of which the allocator gives a loop few.

#include "backends/cuda/graphs.hpp"

#include <algorithm>
#include <list>

#include "backends/cuda/kernel.hpp"
#include "backends/cuda/libraries.hpp"

namespace fusile::cuda {
namespace {

using runtime::Command;
using Commands = std::span<const Command>;

constexpr std::size_t max_graphs = 24;
// Something that cannot be captured at all must not be tried at every call.
constexpr int max_failures = 3;

runtime::Launch launch_in(const Command& command) {
    return {command.groups, command.work, command.buffers, command.arguments};
}

const CudaKernel& kernel_in(const Command& command) {
    return static_cast<const CudaKernel&>(*command.kernel);
}

class CapturedGraph {
public:
    CapturedGraph(Context context, Commands commands)
        : context_(context), commands_(commands.begin(), commands.end()) {}
    ~CapturedGraph() { discard(); }
    CapturedGraph(const CapturedGraph&) = delete;
    CapturedGraph& operator=(const CapturedGraph&) = delete;

    bool can_serve(Commands commands) const {
        return std::ranges::equal(commands, commands_, [](const Command& a, const Command& b) {
            return a.kind == b.kind && (a.kind != Command::Kind::call || a.buffers == b.buffers);
        });
    }

    /// Returns false, having started nothing, if there is no graph to launch. Another thread of the
    /// program can spoil a capture, for one by waiting for the whole context.
    bool launch(Commands commands, Queue& queue) {
        if (failures_ == max_failures) return false;
        try {
            bring_up_to_date(ContextScope(context_), commands);
        } catch (const DeviceError&) {
            ++failures_;
            discard();
            return false;
        }
        const Queue::Turn cuda(queue);
        cuda->check(cuda->launch_graph(ready_, cuda.stream()), "launch a graph");
        return true;
    }

private:
    void discard() noexcept {
        release_in(context_, [&](const ContextScope& cuda) {
            if (ready_ != nullptr) cuda->destroy_ready_graph(ready_);
            if (graph_ != nullptr) cuda->destroy_graph(graph_);
        });
        ready_ = nullptr;
        graph_ = nullptr;
    }

    void bring_up_to_date(const ContextScope& cuda, Commands commands) {
        if (ready_ == nullptr) {
            commands_.assign(commands.begin(), commands.end());
            return capture(cuda);
        }
        for (std::size_t i = 0; i < commands.size(); ++i) {
            const Command& wanted = commands[i];
            if (wanted.buffers == commands_[i].buffers &&
                wanted.arguments == commands_[i].arguments)
                continue;
            patch(cuda, nodes_[i], wanted);
            commands_[i] = wanted;
        }
    }

    void patch(const ContextScope& cuda, GraphNode node, const Command& command) const {
        if (command.kind == Command::Kind::launch)
            return kernel_in(command).patch(cuda, ready_, node, launch_in(command));
        void* const destination = command.buffers[0].handle;
        const auto bytes = static_cast<std::size_t>(command.buffers[0].bytes);
        if (command.kind == Command::Kind::clear) {
            const FillNode fill{.address = destination, .width = bytes};
            return cuda->check(cuda->patch_fill(ready_, node, &fill, context_),
                               "change a graph's fill");
        }
        const CopyNode copy{
            {.address = command.buffers[1].handle}, {.address = destination}, {bytes, 1, 1}};
        cuda->check(cuda->patch_copy(ready_, node, &copy, context_), "change a graph's copy");
    }

    // On a stream of its own, or it would take in other threads' work.
    void capture(const ContextScope& cuda) {
        Stream stream = nullptr;
        cuda->check(cuda->create_stream(&stream, non_blocking_stream), "create a stream");
        const std::shared_ptr<void> owner(stream, cuda->destroy_stream);
        cuda->check(cuda->begin_capture(stream, relaxed_capture), "begin a graph");
        const auto end_capture = [&] {
            Graph graph = nullptr;
            const Result result = cuda->end_capture(stream, &graph);
            if (result == success) graph_ = graph;
            return result;
        };
        try {
            add_nodes(cuda, stream);
        } catch (...) {
            end_capture();
            throw;
        }
        cuda->check(end_capture(), "end a graph");
        ReadyGraph ready = nullptr;
        cuda->check(cuda->instantiate(&ready, graph_, 0), "instantiate a graph");
        ready_ = ready;
    }

    void add_nodes(const ContextScope& cuda, Stream stream) {
        nodes_.clear();
        for (const Command& command : commands_) {
            add_node(cuda, stream, command);
            int status = 0;
            const GraphNode* last = nullptr;
            std::size_t count = 0;
            cuda->check(cuda->capture_state(stream, &status, nullptr, nullptr, &last, &count),
                        "find a graph's node");
            // Another thread can invalidate the capture, and the list with it, at any time.
            if (status != capture_is_active || count == 0)
                throw DeviceError("CUDA has invalidated a graph's capture");
            nodes_.push_back(last[0]);
        }
    }

    static void add_node(const ContextScope& cuda, Stream stream, const Command& command) {
        const std::span<const runtime::Memory> buffers = command.buffers;
        switch (command.kind) {
        case Command::Kind::launch:
            return kernel_in(command).launch_on(cuda, stream, launch_in(command));
        case Command::Kind::call:
            return static_cast<const CudaCall&>(*command.call)
                .run_on(stream, buffers.first<3>(),
                        buffers.size() > 3 ? buffers[3] : runtime::Memory());
        case Command::Kind::clear:
            return cuda->check(cuda->fill(buffers[0].handle, 0, buffers[0].bytes, stream),
                               "clear memory");
        case Command::Kind::copy:
            return cuda->check(
                cuda->copy(buffers[0].handle, buffers[1].handle, buffers[1].bytes, stream),
                "copy memory");
        }
    }

    Context context_;
    std::vector<Command> commands_;  // as the graph has them
    std::vector<GraphNode> nodes_;   // by command
    Graph graph_ = nullptr;
    ReadyGraph ready_ = nullptr;
    int failures_ = 0;
};

class GraphRecording final : public runtime::Recording {
public:
    explicit GraphRecording(Queue& queue) : queue_(queue) {}

    // Capturing costs as much as many runs, so it waits until the addresses have come again.
    bool replay(Commands commands) override {
        const auto found = std::ranges::find_if(
            graphs_, [&](const CapturedGraph& graph) { return graph.can_serve(commands); });
        if (found == graphs_.end()) {
            if (graphs_.size() == max_graphs) graphs_.pop_back();
            graphs_.emplace_front(queue_.context(), commands);
            return false;
        }
        graphs_.splice(graphs_.begin(), graphs_, found);
        return found->launch(commands, queue_);
    }

private:
    Queue& queue_;
    std::list<CapturedGraph> graphs_;  // the latest first
};

}  // namespace

std::unique_ptr<runtime::Recording> make_recording(Queue& queue) {
    return std::make_unique<GraphRecording>(queue);
}

}  // namespace fusile::cuda
