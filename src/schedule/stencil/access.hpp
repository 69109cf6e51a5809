// Accesses by axis. Unlike a flat index, they keep apart the offsets along each axis of the grid.
#pragma once

#include <optional>
#include <vector>

#include "loops/stencil/pipeline.hpp"

namespace fusile::stencil {

/// A coordinate of a tensor: `offset`, plus `step` times the grid's coordinate on `axis` if any.
struct Coordinate {
    int axis = none;
    std::int64_t step = 1;
    Dim offset = 0;

    /// The grid's coordinates at which it lies from `begin` up to `end`.
    Range within(const Dim& begin, const Dim& end) const;
};

/// The element that each point of the grid reads, of a tensor that is viewed with this shape.
struct Access {
    /// Changes to another shape, if the two differ only in axes of extent 1.
    bool view_as(const Dims& other);
    bool moves_along_unit_axis() const;
    /// Moves to the operand of a slice, a permutation or a broadcast, which has this shape.
    bool pass_through(const graph::Primitive& view, const Dims& source);
    /// The access of a tensor of the given shape that starts at `starts` within this one.
    Access of_part(const Dims& starts, const Dims& part) const;

    /// The small shift of the grid that makes `base` read the same elements as this does.
    std::optional<Offset> shift_from(const Access& base) const;
    /// Takes out the small offsets, so that reads of one tensor near its origin share a base.
    Access without_shift() const;

    Placement placement(int rank, int buffer) const;
    /// Where it reads inside the tensor.
    std::vector<Range> box() const;

    Dims shape;
    std::vector<Coordinate> at;
};

/// The farthest apart that two reads of one func may be.
inline constexpr int max_shift = 256;

/// The value, if it is within `limit` of 0 and may be written into a kernel.
std::optional<int> small_offset(const Dim& x, int limit = max_shift);

}  // namespace fusile::stencil
