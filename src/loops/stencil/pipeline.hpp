// A pipeline is a graph of terms that read each other at small, constant offsets, as the stages of
// a stencil or of an image filter do.
//
// As in Halide, each func has a value at every point of an unbounded grid, whose axes are those of
// the results. Beyond the extents of its tensor that value is arbitrary, and no result depends on
// it. So a tile may compute more than it needs, and only the accesses of memory need guards.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "loops/nest.hpp"

namespace fusile::stencil {

using loops::NestBuffer;
using loops::Term;

inline constexpr int max_axes = 6;
inline constexpr int none = -1;

using Offset = std::array<int, max_axes>;

Offset operator+(Offset a, const Offset& b);

/// The offsets from `least` to `most`, both included, on each axis.
struct Reach {
    Offset least = {};
    Offset most = {};

    void include(const Reach& other);
    Reach operator+(const Offset& shift) const { return {least + shift, most + shift}; }
};

/// The func's value at `shift` from the reader's own point.
struct Read {
    int func = 0;
    Offset shift = {};

    friend auto operator<=>(const Read&, const Read&) = default;
};

/// The coordinates from `begin` up to `end` on one axis.
struct Range {
    int axis = 0;
    Dim begin = 0;
    Dim end = 0;
};

/// Where the grid's points lie in a buffer.
struct Placement {
    int buffer = none;
    Dims strides;
    Dim offset = 0;
    /// Set if a pixel's channels do not follow on from each other, as with a gain for each channel.
    /// The last of the other strides is then that of whole pixels.
    std::optional<Dim> channel_stride = {};
};

struct Func {
    enum class Kind : std::uint8_t {
        term,    // computes `term` from the reads
        load,    // reads `place`; its tensor covers `box`
        iota,    // the index of `place` itself
        choose,  // the first read inside `box`, which is most of the grid, and else the second
        fold,    // its read, at the point that `border` folds into `box`
    };

    Kind kind = Kind::term;
    Term term = {.kind = Term::Kind::scalar};  // has the dtype of every kind
    std::vector<Read> reads = {};
    Placement place = {};
    std::vector<Range> box = {};
    graph::Border border = graph::Border::edge;
    /// A tile at the border must reach this far, to hold the points that a fold leads to.
    Reach folded = {};
    /// The axes that its value depends on, one bit each.
    unsigned axes = 0;

    /// With 0 on the other axes.
    Offset projected(Offset offset) const;
};

/// Writes a func's values, from the origin up to `extents`.
struct Store {
    Read value;
    Placement place;
    Dims extents;
    /// In a time loop, the load that reads what this wrote in the step before.
    int state = none;
};

/// A scalar of a time loop's state, such as the time. Every thread keeps it in a register.
struct Counter {
    int state = 0;  // its load
    int next = 0;
    int buffer = 0;  // that it is written to
};

struct Pipeline {
    Dims extents;             // enough for every store
    std::vector<Func> funcs;  // each after those that it reads
    std::vector<Store> stores;
    std::vector<Counter> counters;
    std::vector<NestBuffer> buffers;
    /// On these axes the loads wrap around, so every func repeats with the grid's extent.
    std::array<bool, max_axes> is_periodic = {};
    /// This many neighbours on the last axis are the channels of one pixel, which fold together.
    int channels = 1;

    int rank() const { return static_cast<int>(extents.size()); }
    int last_axis() const { return rank() - 1; }
    bool is_time_loop() const { return stores.front().state != none; }

    /// Whether it has one value, which depends on every axis.
    bool can_be_stage(int func) const {
        return funcs[func].axes + 1 == 1U << rank() && funcs[func].term.kind != Term::Kind::call;
    }
    bool has_complex_numbers() const;

    /// Merges neighbouring axes where the inner one is accessed whole and in order, so that a row
    /// of interleaved channels fills vectors. Also works out the axes of each func.
    void merge_axes();

    /// Bounds inference: the offsets from a point of the results at which each func is needed.
    std::vector<Reach> infer_bounds() const;

    /// Whether every pack of `width` points along the last axis is one aligned vector in memory.
    bool is_aligned(const Placement& place, int width) const;
    /// The bytes that must be read, or written, counting each element once.
    Estimate bytes_moved(bool written) const;
};

}  // namespace fusile::stencil
