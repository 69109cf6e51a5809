// The loop transforms, of which a schedule is a list. legality.hpp says when each may be used.
//
// A thread here is one invocation of a kernel, which on a CPU is one SIMD lane. A pack is a few
// consecutive elements that a GPU's thread accesses as one vector. A run is a stretch of
// consecutive elements that a CPU's lanes go through together. A unit is the piece of a loop that
// one group takes at a time: a run, a tile, or one step of packs.
//
// A transform with a `loop` applies once to each loop, and any other once to the nest.
#pragma once

#include <variant>

#include "base/sizes/sized_text.hpp"
#include "loops/contiguity.hpp"
#include "loops/contraction.hpp"
#include "loops/k_axes.hpp"
#include "loops/window.hpp"

namespace fusile::loops {

/// Gives the loop an outer and an inner part, so that indices need no division.
struct Split {
    Loop loop;
    LoopSplit parts;

    SizedText text() const { return {"split({}, {})", {parts.outer, parts.inner}}; }
};

/// Neighbouring threads go along this loop, and each takes `width` consecutive positions.
struct Vectorise {
    Loop along;
    int width = 1;

    SizedText text() const { return {"vectorise(" + name_of(along) + ", {})", {width}}; }
};

/// This many threads of a group share the loop. If it is reduced, they combine their results.
struct Bind {
    Loop loop;
    int threads;

    SizedText text() const { return {"bind({} thread{s})", {threads}}; }
};

/// Each thread takes this many packs in one step, and issues their loads together.
struct Unroll {
    Loop loop;
    int factor;

    SizedText text() const { return {"unroll({})", {factor}}; }
};

/// Each thread takes the whole loop in one step, so its extent is compiled into the kernel.
struct UnrollFully {
    Loop loop;

    static SizedText text() { return {"unroll"}; }
};

/// Divides the inner part into runs. A float sum starts afresh in each, which keeps chains short.
struct StripMine {
    Loop loop;
    Dim length;

    SizedText text() const { return {"strip_mine({})", {length}}; }
};

/// A unit spans this many values of the outer part. A CPU transposes a tile's strided operands.
struct Tile {
    Loop loop;
    int rows;

    SizedText text() const { return {"tile({} row{s})", {rows}}; }
};

/// Unroll and jam: a unit is this many positions, spread evenly over the loop.
struct Interleave {
    Loop loop;
    int rows;

    SizedText text() const { return {"interleave({})", {rows}}; }
};

/// Peels the elements before the first aligned vector and after the last, for rows that start at
/// this index.
struct PeelToAlign {
    Loop loop;
    graph::Index start;

    static SizedText text() { return {"peel"}; }
};

/// Runs go through the inner part from `begin` up to `end` with code of their own, in which the
/// tests and folds that are settled there have been left out. It applies to the loop of the lanes.
struct PeelBorder {
    Loop loop;
    Dim begin;
    Dim end;

    SizedText text() const { return {"peel_border({} to {})", {begin, end}}; }
};

/// Each thread leaves the loop after its own last pack, rather than run masked steps.
struct ExitEarly {
    Loop loop;

    static SizedText text() { return {"exit_early"}; }
};

/// Each group reduces a chunk of this many units of a row, and a second kernel combines the chunks.
struct Factor {
    Dim units;

    SizedText text() const { return {"factor({} unit{s})", {units}}; }
};

/// Each group takes this many units of the parallel loop.
struct Coarsen {
    Dim units;

    SizedText text() const { return {"coarsen({} unit{s})", {units}}; }
};

/// The reduced loop goes outside the parallel one, and shared memory holds this many accumulators.
struct Interchange {
    std::int64_t capacity;

    static SizedText text() { return {"interchange"}; }
};

/// Shared memory keeps terms of a row from one pass to the next.
struct CacheRows {
    static SizedText text() { return {"cache_rows"}; }
};

/// Shared memory holds the column reductions' accumulators for this many columns, once for each row
/// that the group has in flight.
struct CacheColumns {
    std::int64_t capacity;

    static SizedText text() { return {"cache_columns"}; }
};

/// Each lane has one short row, so rows are accessed whole and transposed in registers.
struct TransposeRows {
    static SizedText text() { return {"transpose_rows"}; }
};

/// Fetches the next row during this pass over the current one, counted from 1.
struct Prefetch {
    int pass;

    SizedText text() const { return {"prefetch(pass {})", {pass}}; }
};

/// Outputs of more than this many bytes are written with non-temporal stores.
struct StreamStores {
    std::int64_t above_bytes;

    static SizedText text() { return {"stream_stores"}; }
};

/// Short strides along the lanes are compiled into the kernel, so that interleaved channels can be
/// accessed in whole vectors.
struct Deinterleave {
    static SizedText text() { return {"deinterleave"}; }
};

/// A run has no masked tail: its last step is shifted back, and repeats some positions. A peeled
/// border is taken one position at a time.
struct ShiftTail {
    Loop loop;

    static SizedText text() { return {"shift_tail"}; }
};

// The transforms below are for scatters (see scatter.hpp), in which `Factor` needs no second
// kernel.

/// Updates are merged by atomics, so that any thread may take any of them.
struct Atomic {
    static SizedText text() { return {"atomic"}; }
};

/// Neighbouring updates of the same bin are combined before they are merged: among this many
/// consecutive ones of a thread, and then across the lanes.
struct Segment {
    int length;

    SizedText text() const { return {"segment({})", {length}}; }
};

/// A CPU collects this many updates in shared memory before it applies them. Otherwise the loads
/// for each step would wait until the addresses of the previous step's updates are known.
struct StageUpdates {
    int capacity;

    SizedText text() const { return {"stage_updates({})", {capacity}}; }
};

/// Each chunk updates copies of the base of its own, `pitch` elements apart, among which its lanes
/// are shared out. A second kernel merges all the copies in order.
struct Privatise {
    int copies;
    Dim pitch;

    SizedText text() const { return {"privatise({})", {copies}}; }
};

/// A group updates copies of its rows' bins in shared memory, which has room for `capacity`, and
/// then merges them into the base.
struct CacheBins {
    int copies;
    std::int64_t capacity;

    SizedText text() const { return {"cache_bins({})", {copies}}; }
};

/// This many groups go through the same updates, and each applies those of the bins that it owns.
/// Bins are dealt out in blocks of `2^block_bits`.
struct Partition {
    Dim owners;
    Dim block_bits;

    SizedText text() const { return {"partition({} owner{s})", {owners}}; }
};

// Each of the next few maps all of a nest's loops, with just a `Bind` of the parallel one beside
// it.

/// Computes a contraction as a GEMM. A group takes a tile of the result, and keeps `tile_k` steps
/// of its factors in shared memory. A thread has a block of the tile in registers. With `Factor`,
/// whose units are then steps of K, it is a split-K GEMM.
struct Tensorise {
    /// How a CPU gets the right factor.
    enum class Feed : std::uint8_t {
        panels,  // it is packed in shared memory for all of the tile's rows
        direct,  // each block computes it in registers
        dots,    // likewise, with the lanes along K, for a few columns at a time
    };
    static constexpr int columns_of_dots = 4;

    GemmShape shape;
    /// On a CPU, a new vector starts after each line of this many columns.
    Dim line;
    int block_rows = 1;
    int block_columns = 1;
    Dim tile_rows = 1;
    int tile_columns = 1;
    int tile_k = 1;
    Feed feed = Feed::panels;
    KAxes k_axes = {};

    bool has_k_axes() const { return feed != Feed::panels || k_axes.run || k_axes.period() > 1; }
    int threads_across() const { return tile_columns / block_columns; }
    bool has_lines() const { return !known_equal(line, shape.columns); }
    Dim padded_columns(int lanes) const {
        return has_lines() ? shape.columns / line * round_up(line, lanes) : shape.columns;
    }
    Dim tiles_down() const { return ceil_div(shape.rows, tile_rows); }
    Dim tiles_across() const { return ceil_div(padded_columns(threads_across()), tile_columns); }
    Dim tiles() const { return shape.batches * tiles_down() * tiles_across(); }

    SizedText text() const {
        SizedText all("tensorise(tile {} x {} x {}, block {} x {}",
                      {tile_rows, tile_columns, tile_k, block_rows, block_columns});
        if (feed != Feed::panels) all += {feed == Feed::direct ? ", direct" : ", dots"};
        if (k_axes.period() > 1) all += {", unroll {}", {k_axes.period()}};
        return all += {")"};
    }
};

/// With `Tensorise`, on Hopper: a producer warpgroup keeps this many stages of the factors in
/// flight, and the others multiply them on tensor cores. At most `groups` groups share the tiles.
struct Specialise {
    int stages;
    int groups;

    SizedText text() const { return {"specialise({} stages, {} groups)", {stages, groups}}; }
};

/// Computes contractions of 16-bit floats with few rows on tensor cores. Each lane computes its
/// part of both factors in registers, straight from memory. A group takes a tile of the result, and
/// its subgroups share out K.
struct SkinnyGemm {
    /// A subgroup's lanes are a grid of this many columns (or rows), by this many runs of K.
    static constexpr int lanes_across = 8;
    static constexpr int lanes_along_k = 4;

    GemmShape shape;
    int lane_rows = 1;
    int lane_columns = 2;
    /// How many of a lane's columns are neighbours that share their loads.
    int column_run = 1;
    /// A lane takes this many consecutive steps of K, and loads this many such runs at once.
    int k_run = 8;
    int unroll = 1;

    int tile_rows() const { return lanes_across * lane_rows; }
    int tile_columns() const { return lanes_across * lane_columns; }
    Dim tiles_down() const { return ceil_div(shape.rows, tile_rows()); }
    Dim tiles_across() const { return ceil_div(shape.columns, tile_columns()); }
    /// The steps of K that a subgroup takes in one iteration.
    int tile_k() const { return lanes_along_k * k_run * unroll; }

    SizedText text() const {
        return {"skinny_gemm(tile {} x {} x {}, runs of {} x {})",
                {tile_rows(), tile_columns(), tile_k(), column_run, k_run}};
    }
};

/// Each thread reduces a tile of neighbouring windows, which share their loads. One step takes all
/// the taps down, and this many of those across.
struct Slide {
    WindowShape window;
    int rows = 1;
    int columns = 1;
    int taps = 1;

    SizedText text() const { return {"slide({} x {} windows, {} tap{s})", {rows, columns, taps}}; }
};

/// With `Slide`: a group takes a patch of windows in each of a few planes that have the same input.
/// It first stores that in shared memory, which has room for `capacity` elements.
struct CachePatch {
    Dim planes;
    Dim rows;
    std::int64_t columns;
    std::int64_t capacity;

    SizedText text() const { return {"cache_patch({} x {} x {})", {planes, rows, columns}}; }
};

/// Each thread takes one row of a nest that has no other loop, and neighbouring elements of a row
/// are accessed together.
struct RowPerThread {
    static SizedText text() { return {"row_per_thread"}; }
};

/// A group computes the stages of this many rows, and keeps them in shared memory.
struct ComputeAtRows {
    int rows;

    SizedText text() const { return {"compute_at({} row{s})", {rows}}; }
};

// The transforms below apply to the passes of a sequential nest (sequential.hpp).

/// One launch runs this many passes, which bounds its time and its iterations.
struct ChunkPasses {
    std::int64_t passes;

    SizedText text() const { return {"chunk({} step{s})", {passes}}; }
};

/// Unrolled rows go through this many passes, and then the group's next rows do. Memory is thus
/// read along the rows of a scanned input, and not down its columns.
struct TilePasses {
    int passes;

    SizedText text() const { return {"tile({} step{s})", {passes}}; }
};

/// Software pipelining: unrolls this many passes, and issues their loads a whole block earlier.
struct PipelinePasses {
    int passes;

    SizedText text() const { return {"pipeline({} step{s})", {passes}}; }
};

/// A group takes this many rows at once, so that they share the loads of their weights.
struct JamRows {
    int rows;

    SizedText text() const { return {"jam({} row{s})", {rows}}; }
};

using Transform =
    std::variant<Split, Vectorise, Bind, Unroll, UnrollFully, StripMine, Tile, Interleave,
                 PeelToAlign, PeelBorder, ExitEarly, Factor, Coarsen, Interchange, CacheRows,
                 CacheColumns, TransposeRows, Prefetch, StreamStores, Deinterleave, ShiftTail,
                 Atomic, Segment, StageUpdates, Privatise, CacheBins, Partition, Tensorise,
                 Specialise, SkinnyGemm, Slide, CachePatch, RowPerThread, ComputeAtRows,
                 ChunkPasses, TilePasses, PipelinePasses, JamRows>;

}  // namespace fusile::loops
