// Turns commands into the nodes of a CUDA graph. A region becomes a conditional node, after a
// kernel that reads its condition, and a loop's body ends with that kernel again.
#pragma once

#include <optional>

#include "runtime/cuda/condition_reader.hpp"

namespace fusile::cuda {

/// What a command has become. That of a bracket is the kernel that reads its condition, if any.
struct Node {
    GraphNode node = nullptr;
    ConditionHandle handle = 0;
};

template <class StartCall>
class Capture {
public:
    /// `nodes` is empty, and has room for one for each command.
    Capture(const Driver& driver, const ConditionReader& reader, Commands commands,
            const StartCall& start_call, runtime::BoundedVector<Node>& nodes) noexcept
        : api_(driver.api()),
          context_(driver.context()),
          reader_(reader),
          commands_(commands),
          start_call_(start_call),
          nodes_(nodes) {}

    /// `graph` may need destroying even if it fails.
    bool run(Graph& graph) noexcept { return capture_region(graph, 0); }

private:
    using Kind = Command::Kind;

    struct Position {
        Graph graph = nullptr;
        GraphNode last = nullptr;  // null at its start
    };

    // Into a new graph if that is null. It uses a stream of its own, or it would take in other
    // threads' work.
    bool capture_region(Graph& graph, ConditionHandle handle) noexcept {
        Stream stream = nullptr;
        if (api_.create_stream(&stream, non_blocking_stream) != success) return false;
        const Code begun = graph == nullptr ? api_.begin_capture(stream, relaxed_capture)
                                            : api_.begin_capture_to(stream, graph, nullptr, nullptr,
                                                                    0, relaxed_capture);
        bool is_whole = false;
        if (begun == success) {
            is_whole = add_nodes({api_, context_, stream}, handle);
            Graph captured = nullptr;
            if (api_.end_capture(stream, &captured) == success && captured != nullptr) {
                graph = captured;
            } else {
                is_whole = false;
            }
        }
        api_.destroy_stream(stream);
        return is_whole;
    }

    // Up to the bracket that ends the region.
    bool add_nodes(const Driver& driver, ConditionHandle handle) noexcept {
        while (nodes_.size() < commands_.size()) {
            const Command& command = commands_[nodes_.size()];
            if (command.kind == Kind::end_loop) return add_reader(driver, command, handle);
            if (command.kind == Kind::otherwise || command.kind == Kind::end_branch) {
                nodes_.push_back({});
                return true;
            }
            if (!(is_bracket(command.kind) ? add_conditional(driver, command)
                                           : add_node(driver, command)))
                return false;
        }
        return true;
    }

    // Another thread can invalidate the capture, and the list of its last nodes, at any time.
    std::optional<Position> position_of(const Driver& driver) const noexcept {
        int status = capture_is_off;
        Graph graph = nullptr;
        const GraphNode* last = nullptr;
        std::size_t count = 0;
        if (api_.capture_state(driver.stream(), &status, nullptr, &graph, &last, &count) !=
                success ||
            status != capture_is_active)
            return std::nullopt;
        return Position{graph, count > 0 && last != nullptr ? last[0] : nullptr};
    }

    bool add_node(const Driver& driver, const Command& command,
                  ConditionHandle handle = 0) noexcept {
        const auto position =
            start(driver, command, start_call_) ? position_of(driver) : std::nullopt;
        if (!position || position->last == nullptr) return false;
        nodes_.push_back({position->last, handle});
        return true;
    }

    bool add_reader(const Driver& driver, const Command& bracket, ConditionHandle handle) noexcept {
        return reader_.with_launch(bracket, handle, [&](const Command& launch) {
            return add_node(driver, launch, handle);
        });
    }

    bool add_conditional(const Driver& driver, const Command& bracket) noexcept {
        const bool is_loop = bracket.kind == Kind::loop;
        ConditionalNode conditional{
            .handle = 0,
            .kind = is_loop ? ConditionalNode::Kind::loop : ConditionalNode::Kind::branch,
            .body_count = is_loop ? 1U : 2U,
            .context = context_};
        const std::optional<Position> position = position_of(driver);
        GraphNode node = nullptr;
        if (!position ||
            api_.create_condition(&conditional.handle, position->graph, context_, 0, 0) !=
                success ||
            !add_reader(driver, bracket, conditional.handle) ||
            api_.add_node(&node, position->graph, &nodes_[nodes_.size() - 1].node, 1,
                          &conditional) != success ||
            api_.set_dependencies(driver.stream(), &node, 1, replace_dependencies) != success)
            return false;
        return std::ranges::all_of(
            std::span(conditional.bodies, conditional.body_count),
            [&](Graph body) { return capture_region(body, conditional.handle); });
    }

    const Api& api_;
    Context context_;
    const ConditionReader& reader_;
    Commands commands_;
    const StartCall& start_call_;
    runtime::BoundedVector<Node>& nodes_;
};

}  // namespace fusile::cuda
