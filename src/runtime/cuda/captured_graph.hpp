#pragma once

#include "runtime/cuda/capture.hpp"

namespace fusile::cuda {

/// One CUDA graph, which is a chain of commands, as is each of its regions. Its owner calls
/// `destroy`.
class CapturedGraph {
public:
    [[nodiscard]] bool reserve(const Capacity& capacity) noexcept {
        return captured_.reset(capacity) && nodes_.reset(capacity.commands);
    }

    /// Makes the graph do `commands`, by capturing them or by patching the nodes that differ.
    /// Returns false if it cannot be launched this time. Another thread of the program can spoil a
    /// capture, for one by waiting for the whole context.
    template <class StartCall>
    bool update(const Driver& driver, const ConditionReader& reader, Commands commands,
                const StartCall& start_call) noexcept {
        if (failures_ == max_failures) return false;
        if (exec_ != nullptr && has_steps_of(commands)) {
            refusals_ = patch(driver, reader, commands) ? 0 : refusals_ + 1;
            if (refusals_ < max_refusals) return refusals_ == 0;
        }
        release(driver.api());
        if (capture(driver, reader, commands, start_call)) return true;
        release(driver.api());
        ++failures_;
        return false;
    }

    Result launch(const Driver& driver) const noexcept {
        return result_of(driver.api().launch_graph(exec_, driver.stream()), "launch a graph");
    }

    /// Launches that are under way still finish. It can then be used for other commands.
    void destroy(const Api& api) noexcept {
        release(api);
        failures_ = 0;
    }

private:
    // Something that cannot be captured at all must not be tried at every call.
    static constexpr int max_failures = 3;
    // CUDA may refuse a patch, as for a fill that has grown. One capture costs many plain runs.
    static constexpr int max_refusals = 16;

    void release(const Api& api) noexcept {
        if (exec_ != nullptr) api.destroy_graph_exec(exec_);
        if (graph_ != nullptr) api.destroy_graph(graph_);
        exec_ = nullptr;
        graph_ = nullptr;
        refusals_ = 0;
    }

    bool has_steps_of(Commands commands) const noexcept {
        return std::ranges::equal(commands, captured_.commands(), [](const auto& a, const auto& b) {
            return a.kind == b.kind && a.kernel == b.kernel;
        });
    }

    bool patch(const Driver& driver, const ConditionReader& reader, Commands commands) noexcept {
        for (std::size_t i = 0; i < commands.size(); ++i) {
            if (commands[i] == captured_.commands()[i]) continue;
            const auto patch_to = [&](const Command& command) {
                return patch_node(driver, nodes_[i].node, command);
            };
            if (!(is_bracket(commands[i].kind)
                      ? reader.with_launch(commands[i], nodes_[i].handle, patch_to)
                      : patch_to(commands[i])))
                return false;
            captured_.update(i, commands[i]);
        }
        return true;
    }

    bool patch_node(const Driver& driver, GraphNode node, const Command& command) const noexcept {
        const Api& api = driver.api();
        const auto bytes = static_cast<std::size_t>(command.extent());
        switch (command.kind) {
        case Command::Kind::launch: {
            const PackedLaunch packed(api, *command.kernel, command.launch());
            return packed.result() && api.patch_kernel(exec_, node, &packed.node()) == success;
        }
        case Command::Kind::call: return false;  // its nodes are the library's secret
        case Command::Kind::clear: {
            const FillNode fill{.address = command.buffers[0].handle, .width = bytes};
            return api.patch_fill(exec_, node, &fill, driver.context()) == success;
        }
        case Command::Kind::copy: {
            const CopyNode copy{{.address = command.buffers[1].handle},
                                {.address = command.buffers[0].handle},
                                {bytes, 1, 1}};
            return api.patch_copy(exec_, node, &copy, driver.context()) == success;
        }
        case Command::Kind::loop:
        case Command::Kind::end_loop:
        case Command::Kind::branch:
        case Command::Kind::otherwise:
        case Command::Kind::end_branch: break;
        }
        return false;
    }

    template <class StartCall>
    bool capture(const Driver& driver, const ConditionReader& reader, Commands commands,
                 const StartCall& start_call) noexcept {
        GraphExec exec = nullptr;
        if (!captured_.assign(commands) || !nodes_.reset(commands.size()) ||
            !Capture(driver, reader, commands, start_call, nodes_).run(graph_) ||
            driver.api().instantiate(&exec, graph_, 0) != success)
            return false;
        exec_ = exec;
        return true;
    }

    CommandList captured_;                // as the graph has them
    runtime::BoundedVector<Node> nodes_;  // by command
    Graph graph_ = nullptr;
    GraphExec exec_ = nullptr;
    int failures_ = 0;
    int refusals_ = 0;  // in a row
};

}  // namespace fusile::cuda
