#pragma once

#include <span>
#include <vector>

#include "kernel/dsl/memory.hpp"
#include "loops/lower/arguments.hpp"
#include "loops/stencil/schedule.hpp"

namespace fusile::stencil {

/// A point of the grid, relative to the first point of the group's tile.
using Coordinates = std::vector<lang::Expr>;

Coordinates shifted(Coordinates point, const Offset& offset);

/// How the points of one group's tile are found in global and in shared memory. An access that is
/// not `guarded` must be within its tensor, or within the margins of its shared buffer.
class TileMemory {
public:
    /// Declares the kernel's arrays.
    TileMemory(const Pipeline& pipeline, const Schedule& schedule, const Stages& stages,
               const Window& window, const Target& target, loops::Arguments& arguments);

    /// The argument that holds a size. Those of one axis are shared where they are equal.
    lang::Expr size(int axis, const Dim& value);
    /// The tile's first point on the grid, and its extent there.
    lang::Expr origin(int axis) const { return origin_[axis]; }
    lang::Expr extent(int axis) const { return extent_[axis]; }

    lang::Expr is_inside(const Range& range, const Coordinates& point);

    const lang::Array& buffer(int number) const { return buffers_[number]; }

    lang::Expr is_stored(const Store& store, const Coordinates& point);

    /// The index of a load or an iota.
    lang::Expr index_of(const Func& func, Coordinates point, bool guarded);
    std::vector<lang::Expr> load(const Func& func, const Coordinates& point, int width,
                                 bool guarded);
    /// The values are those of neighbouring points on the last axis.
    void store(const Store& store, Coordinates point, std::span<const lang::Expr> values,
               bool guarded);

    /// Hints that the point of this tile, or of the next group's, will be accessed soon.
    void prefetch(const Placement& place, Coordinates point, bool of_next_tile);

    /// From here on the state is read from one copy, 0 or 1, and written to the other.
    void read_state_from(lang::Expr copy) { state_copy_ = copy; }
    std::vector<lang::Expr> load_stage(int buffer, const Coordinates& point, int width,
                                       bool guarded) const;
    void store_stage(int buffer, const Coordinates& point,
                     std::span<const lang::Expr> values) const;

private:
    void find_tile(const Schedule& schedule);
    void poison_shared_memory(const Schedule& schedule) const;
    lang::Expr index_of(const Placement& place, const Coordinates& point);
    lang::Expr cell_of(const Coordinates& point) const;
    std::vector<lang::Expr> load_within(const lang::Array& array, lang::Expr first,
                                        lang::Expr index, lang::Expr length, int width) const;

    struct Size {
        int axis;
        Dim value;
        lang::Expr argument;
    };

    const Pipeline& pipeline_;
    const Stages& stages_;
    const Window& window_;
    const Target& target_;
    loops::Arguments& arguments_;
    std::vector<lang::Array> buffers_;
    std::vector<lang::Array> shared_;
    std::vector<Size> sizes_;
    Coordinates origin_;
    Coordinates extent_;
    Coordinates to_next_tile_;
    lang::Expr state_copy_ = 1;
};

}  // namespace fusile::stencil
