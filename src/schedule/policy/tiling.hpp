// A tiling says how a nest is spread over a device. Every tiling is correct; only speed differs.
//
// A thread here is one invocation of a kernel, which on a CPU is one SIMD lane. A pack is a few
// consecutive elements that a GPU's thread accesses as one vector. A run is a stretch of
// consecutive elements that a CPU's lanes go through together.
#pragma once

#include <optional>
#include <string>

#include "base/sizes/sized_text.hpp"
#include "base/types/target.hpp"
#include "schedule/fusion/nest.hpp"
#include "schedule/policy/lanes.hpp"

namespace fusile::schedule {

/// How the iterations of one loop are mapped to the threads of a group.
struct LoopMapping {
    enum class Style : std::uint8_t {
        unrolled,  // the loop is short, and each thread takes all of it
        packs,     // threads take packs of `vector` round robin, and the last step is masked
        runs,      // threads take up to `run` positions in unmasked steps and then a masked tail
    };

    Style style = Style::unrolled;
    LoopSplit split = {};
    int threads = 1;  // how many threads share the loop
    int vector = 1;   // consecutive positions that a thread takes in one access
    int unroll = 1;   // accesses that a thread has in flight
    Dim run = 1;
    /// If runs have length 1, a unit interleaves this many rows, spread evenly over the loop.
    int interleaved_rows = 1;
    /// If not 0, a unit is a tile that spans this many values of the outer part, with a run or some
    /// packs of each, so it needs only one division. Otherwise packs continue from one row to the
    /// next.
    int tile_rows = 0;
    /// The index at which a row starts, if that may not be aligned for a vector access. The
    /// elements before the first aligned vector and after the last are then peeled off and accessed
    /// singly.
    std::optional<graph::Index> alignment_offset = {};
    /// Whether each thread leaves the loop after its own last pack, rather than run masked steps.
    bool is_exact = false;

    /// How many pieces (runs, tiles or packs) one value of the outer part has.
    Dim pieces_per_row() const;
    /// How many positions of the inner part one piece has.
    Dim piece_length() const;
    /// How many units of work (runs, tiles or steps of packs) the loop has to share among groups.
    Dim units() const;
    /// Whether a single step covers the loop, so that its terms stay in registers.
    bool is_resident() const {
        return style == Style::unrolled || (style == Style::packs && known_equal(units(), 1));
    }
};

struct Tiling {
    PerLoop<LoopMapping> mappings = {};
    Loop lanes = parallel;  // the loop along which neighbouring threads go
    /// If not 0, the reduced loop goes outside the parallel one, and shared memory holds this many
    /// accumulators.
    std::int64_t sweep_capacity = 0;
    /// Whether terms of a row are cached in shared memory from one pass to the next.
    bool caches_rows = false;
    /// If not 0, shared memory holds the column reductions' accumulators for this many columns,
    /// once for each row that the group has in flight.
    std::int64_t column_capacity = 0;
    /// How many units of the parallel loop one group takes.
    Dim units_per_group = 1;
    /// The pass during which the next row is prefetched, or 0 for none.
    int prefetching_pass = 0;
    /// Whether each lane has one short row, so that rows are loaded whole and transposed in
    /// registers.
    bool transposes_rows = false;
    /// How many units of the reduced loop one group takes. If that is not all of them, this is a
    /// split reduction: each row is divided into chunks, whose partial results a second kernel
    /// combines.
    Dim units_per_chunk = 1;
    /// Whether the reduction badly needs to be split, but cannot be because later passes use its
    /// result.
    bool is_starved = false;

    PerLoop<LoopSplit> loop_splits() const {
        return {mappings[parallel].split, mappings[reduced].split, mappings[nested].split};
    }
    /// The loop whose reductions are combined across threads, if its mapping has more than one.
    Loop cross_thread_loop() const { return lanes == nested ? nested : reduced; }
    int threads_per_reduction() const { return mappings[cross_thread_loop()].threads; }
    int group_size() const { return mappings[parallel].threads * threads_per_reduction(); }
    Dim chunks() const { return ceil_div(mappings[reduced].units(), units_per_chunk); }
    bool is_split_reduction() const { return !known_equal(chunks(), 1); }
    Dim groups() const { return ceil_div(mappings[parallel].units(), units_per_group) * chunks(); }
};

Tiling choose_tiling(const Nest& nest, const Target& target);

/// The parts of `choose_tiling` for each kind of processor. The lanes and the loop splits are
/// given.
namespace cpu {
void tile(Tiling& tiling, const Nest& nest, const Target& target);
}
namespace gpu {
void tile(Tiling& tiling, const Nest& nest, const Target& target);
}

/// Whether a CPU should write a buffer of this size with non-temporal stores, which bypass the
/// caches.
bool is_past_caches(const Dim& bytes, const Target& target);

/// Whether several groups can share a row, each leaving a partial result for a second kernel.
bool can_split_reduction(const Nest& nest);
/// Whether some row reduction rounds, so that its error grows with the length of its chain.
bool rounds(const Nest& nest);

/// Whether this is an all-pairs reduction, as in N-body: no access depends on both row and
/// position.
bool is_all_pairs(const Nest& nest);

/// An upper bound on one thread's loop iterations, for a tiling in packs.
Dim most_iterations(const Nest& nest, const Tiling& tiling, const Target& target);
/// Whether that bound exceeds the device's limit.
bool loops_too_long(const Nest& nest, const Tiling& tiling, const Target& target);

/// The schedule's name and layout, as `explain` shows them.
std::string schedule_name(const Nest& nest, const Tiling& tiling);
SizedText describe_layout(const Nest& nest, const Tiling& tiling);

}  // namespace fusile::schedule
