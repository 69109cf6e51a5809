// The part of a tensor that slices name, for reading it or for replacing it.
#pragma once

#include <vector>

#include <fusile/views.hpp>

#include "api/call.hpp"

namespace fusile {

struct Region {
    graph::Slice view;
    Shape shape;
};

Region region_of(const Call& call, const Tensor& x, const std::vector<Slice>& slices);

/// Slices that take every other axis whole. `axis` is not negative.
std::vector<Slice> along(int axis, Slice slice);

/// The slices of `narrow`. Throws IndexError if they overrun.
std::vector<Slice> stretch_of(const Call& call, const Tensor& x, int axis, std::int64_t start,
                              std::int64_t length);

}  // namespace fusile
