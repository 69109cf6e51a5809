// Replays commands as CUDA graphs, while their addresses, arguments and sizes change.
//
// Capturing a graph costs as much as many runs. Patching a node costs less than launching it, but
// a graph cannot start until all its nodes are patched, and a library's nodes cannot be patched at
// all. So a run goes one of three ways:
//
// 1. Sizes that keep coming back get a whole graph of their own. With libraries' calls, there is
//    one for each set of sizes and addresses that those see. All else is patched into it.
// 2. Any other sizes go through one chain of segments, which double in length. Each is patched
//    while the GPU runs the one before, so the GPU waits only for the first few nodes.
//    Commands with regions make one segment.
// 3. With a library's call among them, they are started one by one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "runtime/cuda/captured_graph.hpp"

namespace fusile::cuda {

/// For one thread at a time. Its owner calls `destroy` before it unloads the kernels, and after its
/// regions have run.
class Recording {
public:
    /// After this, no replay of so many commands allocates, but for what CUDA does in a capture.
    [[nodiscard]] bool reserve(const Capacity& capacity) noexcept {
        const auto reserve_one = [&](CapturedGraph& graph) { return graph.reserve(capacity); };
        return std::ranges::all_of(cache_, reserve_one, &Entry::graph) &&
               std::ranges::all_of(segments_, reserve_one);
    }

    /// No command has an extent of 0. `start_call` is as for `start`. Returns nothing, having
    /// started nothing, if the commands are better started one by one this time.
    template <class StartCall>
    std::optional<Result> replay(const Driver& driver, Commands commands,
                                 const StartCall& start_call) noexcept {
        if (commands.size() < 2 || is_being_captured(driver)) return std::nullopt;
        const Key key = key_of(commands);
        const bool has_same_steps = key.steps == previous_.steps;
        if (has_same_steps && key.sizes != previous_.sizes) sizes_vary_ = true;
        previous_ = key;
        ++now_;

        Entry* entry = entry_for(key.whole, driver.api());
        if (entry == nullptr && (key.has_calls || !has_same_steps)) return std::nullopt;
        if (entry == nullptr && !key.has_regions)
            return replay_in_segments(driver, commands, start_call);
        CapturedGraph& graph = entry != nullptr ? entry->graph : segments_[0];
        if ((key.has_regions && !reader_.load(driver)) ||
            !graph.update(driver, reader_, commands, start_call))
            return std::nullopt;
        return graph.launch(driver);
    }

    ConditionReader& reader() noexcept { return reader_; }

    void destroy(const Api& api) noexcept {
        for (Entry& entry : cache_) entry.graph.destroy(api);
        for (CapturedGraph& segment : segments_) segment.destroy(api);
        reader_.unload(api);
    }

private:
    static constexpr std::size_t max_graphs = 24;
    static constexpr std::size_t max_candidates = 32;
    // Runs before a capture. Where sizes vary, one that has come twice may never come again.
    static constexpr int runs_at_fixed_sizes = 2;
    static constexpr int runs_at_varying_sizes = 16;
    static constexpr std::size_t first_segment_length = 8;
    static constexpr std::size_t max_segments = 8;

    /// The hashes only choose a graph, which then compares the commands themselves.
    struct Key {
        std::uint64_t steps = 0;  // the kinds and the kernels
        std::uint64_t sizes = 0;  // and all extents
        std::uint64_t whole = 0;  // what a graph of its own is kept for
        bool has_calls = false;
        bool has_regions = false;
    };

    struct Entry {
        std::uint64_t key = 0;
        std::int64_t last_use = 0;  // 0 if it is free
        CapturedGraph graph;
    };

    /// Commands that have no graph yet.
    struct Candidate {
        std::uint64_t key = 0;
        std::int64_t first_use = 0;
        std::int64_t last_use = 0;
        int runs = 0;
    };

    static void mix(std::uint64_t& hash, auto... words) noexcept {
        constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        for (const std::uint64_t word : {static_cast<std::uint64_t>(words)...}) {
            hash = (hash + word + 1) * golden_ratio;
            hash ^= hash >> 32;
        }
    }

    static void mix_sizes(std::uint64_t& hash, const runtime::LibraryCall& call) noexcept {
        if (const auto* matmul = std::get_if<runtime::MatmulCall>(&call)) {
            mix(hash, matmul->batches, matmul->rows, matmul->columns, matmul->k);
            for (const auto& operand : {matmul->left, matmul->right})
                mix(hash, operand.offset, operand.batch_stride, operand.line_stride);
        } else if (const auto* conv = std::get_if<runtime::ConvCall>(&call)) {
            const auto& shape = conv->shape;
            mix(hash, shape.images, shape.groups, shape.inputs_per_group, shape.outputs_per_group);
            for (const auto& axis : shape.axes) mix(hash, axis.input, axis.window, axis.output);
        } else if (const auto* heads = std::get_if<runtime::AttentionCall>(&call)) {
            mix(hash, heads->batches, heads->heads, heads->queries, heads->keys);
            for (const auto& x : heads->layouts) mix(hash, x.offset, x.batch_stride, x.head_stride);
        } else if (const auto* x = std::get_if<runtime::EliminationCall>(&call)) {
            mix(hash, x->batches, x->order, x->columns);
        }
    }

    static Key key_of(Commands commands) noexcept {
        const auto word = [](const void* x) { return reinterpret_cast<std::uintptr_t>(x); };
        Key key;
        for (const Command& command : commands) {
            mix(key.steps, word(command.kernel) + static_cast<unsigned>(command.kind));
            mix(key.sizes, command.extent());
            key.has_regions |= is_bracket(command.kind);
            if (command.kind != Command::Kind::call) continue;
            key.has_calls = true;
            mix_sizes(key.sizes, *command.call);
            mix_sizes(key.whole, *command.call);
            mix(key.whole, word(command.workspace.handle), command.workspace.bytes);
            for (const Memory& memory : command.buffers) mix(key.whole, word(memory.handle));
        }
        mix(key.sizes, key.steps);
        mix(key.whole, key.has_calls ? key.steps : key.sizes);
        return key;
    }

    // The program's own graph takes the commands as they are launched.
    static bool is_being_captured(const Driver& driver) noexcept {
        int status = capture_is_off;
        return driver.api().is_capturing(driver.stream(), &status) != success ||
               status != capture_is_off;
    }

    // Null if the commands have not earned a graph. They take the place only of one that has been
    // idle for as long as they have been coming, so a loop never loses a graph that it uses.
    Entry* entry_for(std::uint64_t key, const Api& api) noexcept {
        auto entry = std::ranges::find(cache_, key, &Entry::key);
        if (entry == cache_.end()) {
            Candidate& candidate = candidate_for(key);
            if (++candidate.runs < (sizes_vary_ ? runs_at_varying_sizes : runs_at_fixed_sizes))
                return nullptr;
            entry = std::ranges::min_element(cache_, {}, &Entry::last_use);
            const bool is_in_use = entry->last_use > candidate.first_use;
            candidate = {};
            if (is_in_use) return nullptr;
            entry->graph.destroy(api);
            entry->key = key;
        }
        entry->last_use = now_;
        return &*entry;
    }

    Candidate& candidate_for(std::uint64_t key) noexcept {
        auto found = std::ranges::find(candidates_, key, &Candidate::key);
        if (found == candidates_.end()) {
            found = std::ranges::min_element(candidates_, {}, &Candidate::last_use);
            *found = {.key = key, .first_use = now_};
        }
        found->last_use = now_;
        return *found;
    }

    template <class StartCall>
    Result replay_in_segments(const Driver& driver, Commands commands,
                              const StartCall& start_call) noexcept {
        for (std::size_t i = 0; !commands.empty(); ++i) {
            const std::size_t length = first_segment_length << i;
            // A segment takes in a short remainder, which is not worth a launch of its own.
            const bool is_last = i + 1 == max_segments || commands.size() < 2 * length;
            const Commands own = is_last ? commands : commands.first(length);
            const Result started = segments_[i].update(driver, reader_, own, start_call)
                                       ? segments_[i].launch(driver)
                                       : start(driver, own, start_call);
            if (!started) return started;
            commands = commands.subspan(own.size());
        }
        return {};
    }

    std::array<Entry, max_graphs> cache_;
    std::array<Candidate, max_candidates> candidates_;
    std::array<CapturedGraph, max_segments> segments_;
    ConditionReader reader_;
    Key previous_;
    std::int64_t now_ = 0;  // counts the replays
    bool sizes_vary_ = false;
};

}  // namespace fusile::cuda
