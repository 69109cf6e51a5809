// A schedule says how a nest is spread over a device. It is data: a list of loop transforms. Every
// legal schedule is correct, and only speed differs.
#pragma once

#include <optional>
#include <vector>

#include "base/types/target.hpp"
#include "loops/transforms.hpp"

namespace fusile::loops {

/// What the transforms have made of one loop: how its iterations are mapped to a group's threads.
struct LoopMapping {
    enum class Style : std::uint8_t {
        unrolled,  // the loop is short, and each thread takes all of it
        packs,     // threads take packs of `vector` round robin, and the last step is masked
        runs,      // threads take up to `run` positions in unmasked steps and then a masked tail
    };

    Style style = Style::unrolled;
    LoopSplit split = {};
    int threads = 1;
    int vector = 1;
    int unroll = 1;
    Dim run = 1;
    int interleaved_rows = 1;
    /// If it is 0, packs continue from one value of the outer part to the next.
    int tile_rows = 0;
    std::optional<graph::Index> alignment_offset = {};
    std::optional<PeelBorder> interior = {};
    bool exits_early = false;
    bool shifts_tail = false;

    /// How many pieces (runs, tiles or packs) one value of the outer part has.
    Dim pieces_per_row() const;
    /// How many positions of the inner part one piece has.
    Dim piece_length() const;
    /// How many units the loop has to share among groups.
    Dim units() const;
    /// How many positions a thread has in one step.
    std::int64_t slots() const;
    /// Whether a single step covers the loop, so that its terms stay in registers.
    bool is_resident() const {
        return style == Style::unrolled || (style == Style::packs && known_equal(units(), 1));
    }
};

class Schedule {
public:
    /// Starts with no transforms: a group is one thread, which takes one row.
    Schedule(const Nest& nest, Processor processor);

    /// It takes the place of an earlier transform of its kind, on the same loop.
    void apply(Transform transform);
    /// In the order of their kinds in `Transform`.
    const std::vector<Transform>& transforms() const { return transforms_; }

    /// The first transform of this kind, or null.
    template <class Kind>
    const Kind* find() const {
        for (const Transform& transform : transforms_) {
            if (const auto* found = std::get_if<Kind>(&transform)) return found;
        }
        return nullptr;
    }
    template <class Kind>
    bool has() const {
        return find<Kind>() != nullptr;
    }

    const LoopMapping& operator[](Loop loop) const { return mappings_[loop]; }
    PerLoop<LoopSplit> loop_splits() const;

    /// The loop along which neighbouring threads go.
    Loop lanes() const { return lanes_; }
    /// The loop whose reductions are combined across threads, if it is bound to several.
    Loop cross_thread_loop() const { return lanes_ == parallel ? reduced : lanes_; }
    int threads_per_reduction() const { return mappings_[cross_thread_loop()].threads; }
    int group_size() const { return mappings_[parallel].threads * threads_per_reduction(); }

    /// Whether the lanes go along the parallel loop, and all the others are unrolled.
    bool is_flat() const;

    /// How many units of the parallel loop, and of the reduced one, a group takes.
    Dim units_per_group() const;
    Dim units_per_chunk() const;
    Dim chunks() const;
    bool is_factored() const { return !known_equal(chunks(), 1); }
    Dim groups() const;

    /// Such as "parallel: bind(256 threads) unroll(2); vectorise(parallel, 4)".
    SizedText text() const;

private:
    std::vector<Transform> transforms_;
    PerLoop<LoopMapping> mappings_;
    Loop lanes_ = parallel;
};

/// The loop that a transform applies to, unless it applies to the nest.
std::optional<Loop> loop_of(const Transform& transform);

/// Whether the schedule would be the same without it.
bool is_identity(const Transform& transform);

/// An upper bound on one thread's loop iterations, or 0 if the target has no limit on them.
Dim most_iterations(const Nest& nest, const Schedule& schedule, const Target& target);

}  // namespace fusile::loops
