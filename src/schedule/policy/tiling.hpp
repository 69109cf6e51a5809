// How a nest is spread over a device. Any tiling gives a right result; this is where speed is
// chosen.
#pragma once

#include <optional>
#include <string>

#include "base/sizes/sized_text.hpp"
#include "base/types/target.hpp"
#include "schedule/fusion/nest.hpp"
#include "schedule/policy/lanes.hpp"

namespace fusile::schedule {

/// How the invocations of a group go through one loop.
struct Walk {
    enum class Style : std::uint8_t {
        unrolled,  // each invocation has every position, of a few
        packs,     // the positions in packs of `vector`, dealt out in turn; the last step is masked
        runs,      // at most `run` neighbours at a time, in unmasked steps and then a masked tail
    };

    Style style = Style::unrolled;
    Cut cut = {};
    int members = 1;  // invocations that share the loop
    int vector = 1;   // neighbouring positions that an invocation takes in one access
    int unroll = 1;   // accesses that an invocation has in flight
    Dim run = 1;
    /// For runs of one position: a unit has this many, spread evenly over the loop.
    int strands = 1;
    /// If not 0, a unit is a tile with this many values of the outer part, and of each a run, or as
    /// many packs as that leaves. It then divides once. Otherwise packs run on from one row to the
    /// next.
    int tile_rows = 0;
    /// Where a row starts in memory, if that may be at no multiple of a whole access. The elements
    /// before the first whole one and after the last are then peeled off and taken singly.
    std::optional<graph::Index> phase = {};
    /// Whether each invocation stops after its own last pack, and so spends no step on none.
    bool is_exact = false;

    /// What one value of the outer part is cut into: runs, tiles, or else packs.
    Dim pieces_per_row() const;
    /// The positions of the inner part in one of those.
    Dim piece_length() const;
    /// What the loop can be shared out in: steps of packs, or runs.
    Dim units() const;
    /// Whether a single step covers the loop, so that its terms stay in registers.
    bool is_resident() const {
        return style == Style::unrolled || (style == Style::packs && known_equal(units(), 1));
    }
};

struct Tiling {
    PerLoop<Walk> walks = {};
    Loop lanes = parallel;  // the loop along which neighbouring invocations go
    /// If not 0, the reduced loop goes outside the parallel one, with this many sums in shared
    /// memory.
    std::int64_t sweep_capacity = 0;
    /// Whether shared memory keeps a row's terms from one pass to the next.
    bool stashes = false;
    /// If not 0, each team has room for so many positions' folds in shared memory.
    std::int64_t fold_capacity = 0;
    Dim units_per_group = 1;  // of the parallel loop
    /// The pass in which the next row is fetched, or 0.
    int prefetching_pass = 0;
    /// Whether each lane has a short row, and the rows are loaded whole and turned in registers.
    bool turns_rows = false;
    /// How many units of the reduced loop one group takes. Fewer than all, and it is split.
    Dim units_per_split = 1;
    /// Whether the reduced loop badly needs a split that its later passes forbid.
    bool is_starved = false;

    PerLoop<Cut> cuts() const {
        return {walks[parallel].cut, walks[reduced].cut, walks[nested].cut};
    }
    /// The loop that a team of invocations reduces together, if its walk has more than one member.
    Loop team_loop() const { return lanes == nested ? nested : reduced; }
    int team() const { return walks[team_loop()].members; }
    int group_size() const { return walks[parallel].members * team(); }
    Dim splits() const { return ceil_div(walks[reduced].units(), units_per_split); }
    bool is_split() const { return !known_equal(splits(), 1); }
    Dim groups() const { return ceil_div(walks[parallel].units(), units_per_group) * splits(); }
};

Tiling choose_tiling(const Nest& nest, const Target& target);

/// The two halves of `choose_tiling`, given the lanes and the cuts.
namespace cpu {
void tile(Tiling& tiling, const Nest& nest, const Target& target);
}
namespace gpu {
void tile(Tiling& tiling, const Nest& nest, const Target& target);
}

/// Whether a CPU's stores to a buffer of this size should go round the caches.
bool is_past_caches(const Dim& bytes, const Target& target);

/// Whether groups can share a row, each leaving a partial result for a second kernel.
bool can_split(const Nest& nest);
/// Whether a reduction over the reduced loop loses accuracy with the length of its chain.
bool rounds(const Nest& nest);

/// Whether it reduces over pairs: nothing in memory depends on both the row and the position.
bool pairs_rows_with_positions(const Nest& nest);

/// An upper bound of one invocation's loop iterations, for a tiling in packs.
Dim most_iterations(const Nest& nest, const Tiling& tiling, const Target& target);
/// Whether that passes the device's limit.
bool loops_too_long(const Nest& nest, const Tiling& tiling, const Target& target);

/// The schedule's name and layout, as `explain` shows them.
std::string schedule_name(const Nest& nest, const Tiling& tiling);
SizedText describe_layout(const Nest& nest, const Tiling& tiling);

}  // namespace fusile::schedule
