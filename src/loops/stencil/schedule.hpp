// The schedule of a pipeline. Each group takes one tile of the results, and computes every stage
// over that tile and the halo that later stages read, so neighbouring tiles overlap. Every legal
// schedule gives the same bits.
#pragma once

#include "base/sizes/sized_text.hpp"
#include "base/types/target.hpp"
#include "loops/stencil/stages.hpp"

namespace fusile::stencil {

/// The transforms of one axis.
struct AxisSchedule {
    /// Tile: a group takes at most this many points.
    int tile = 1;
    /// Bind: this many threads go side by side.
    int threads = 1;
    /// Unroll and jam: a thread takes this many points at once, which share the terms that they
    /// have in common. On the last axis it takes this many packs, a row of threads apart.
    int unroll = 1;
    /// Vectorise, on the last axis: a pack is this many neighbouring points.
    int vector = 1;

    /// The points that the group covers at once.
    int block() const { return threads * unroll * vector; }
};

/// Which sweeps have a second copy of their body, with no guards, for blocks away from the borders.
enum class Partition : std::uint8_t { never, where_padded, always };

struct Schedule {
    std::vector<AxisSchedule> axes;
    /// Compute at: the funcs that are stages, in order.
    std::vector<int> stages = {};
    /// Time tiling: a launch takes at most this many steps of a time loop.
    int steps = 1;
    Partition partition = Partition::always;
    /// Whether the copy for the borders is unrolled too.
    bool unrolls_borders = false;
    /// Whether the first sweep fetches the tile's results, and the last the next tile's inputs.
    bool prefetches = false;

    int group_size() const;
    /// The distance along an axis between two threads' first points.
    int thread_spacing(int axis) const;
    /// The offsets of the packs that a thread takes at once, in order.
    std::vector<Offset> packs() const;
    /// Likewise of every point in those.
    std::vector<Offset> points() const;

    /// A tile's extent on an axis. Where it has several blocks, the tiles are made equal.
    Dim tile_extent(const Pipeline& pipeline, int axis) const;
    Dim groups(const Pipeline& pipeline) const;

    /// Such as "axis 0: tile(32) bind(8 threads) unroll(4); compute_at(2 stages); partition".
    SizedText text() const;
};

/// The box that each shared buffer holds, relative to the tile's first point.
struct Window {
    Window(const Stages& stages, const Schedule& schedule, const Target& target);

    /// The first and the last point of the blocks that a sweep runs for a whole tile, when `later`
    /// time steps are to follow.
    Reach covered(const Sweep& sweep, const Schedule& schedule, const Reach& growth,
                  int later) const;

    Offset start = {};
    Offset extent = {};
    Offset pitch = {};
    Offset spare = {};  // how much larger the tile could be
    /// A block's spare points may read just outside the box, so it has a margin at each end.
    std::int64_t margin = 0;
    std::int64_t length = 0;  // of one buffer, with its margins
    std::int64_t shared_bytes = 0;
};

/// How many time steps follow a sweep, in the first step of a full launch.
int steps_after(const Stages& stages, const Schedule& schedule, int sweep);

bool is_legal(const Pipeline& pipeline, const Schedule& schedule, const Target& target);

}  // namespace fusile::stencil
