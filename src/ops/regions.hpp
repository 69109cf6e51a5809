// The part of a tensor that slices name, for reading it or for replacing it.
#pragma once

#include <vector>

#include <fusile/views.hpp>

#include "api/call.hpp"

namespace fusile {

/// It starts as the whole tensor, and each axis may be cut once. Axes are not negative here.
class Region {
public:
    Region(const Call& call, const Tensor& x, const std::vector<Slice>& slices = {});

    Region& cut(int axis, const Slice& slice);
    /// Unlike a slice it is never shortened, and gives IndexError if it overruns.
    Region& narrow(int axis, const Position& start, const Dim& length);

    const Dims& shape() const { return shape_; }
    Tensor read() const;
    /// The values broadcast to its shape.
    Tensor replaced_by(const Operand& values) const;

private:
    /// An axis whose positions come when the op runs.
    struct Lookup {
        int axis;
        Tensor first;
        std::int64_t step;
        Tensor positions;
    };

    void look_up(int axis, const Tensor& first, const Dim& length, std::int64_t step);
    /// With the axes of the lookups whole.
    Tensor view_of(const Tensor& x) const;
    Tensor read_from(const Tensor& x) const;
    bool is_view_whole() const;

    const Call& call_;
    const Tensor& x_;
    graph::Slice view_;
    Dims shape_;
    std::vector<Lookup> lookups_;
};

/// Slices that take every other axis whole. `axis` is not negative.
std::vector<Slice> along(int axis, Slice slice);

/// Throws IndexError if a region of this shape lies outside `whole`.
void require_inside(const Call& call, const graph::Slice& view, const Dims& shape,
                    const Dims& whole);

/// The position, unless it comes only when the op runs. Throws for a tensor that is no integer.
std::optional<Dim> known_position(const Call& call, const Position& position);

/// If the index is a number that a `jit` function is called with, a bad one stops the call before
/// anything is updated in place.
void check_before_replays(const Call& call, const Tensor& index, const Dim& extent);

}  // namespace fusile
