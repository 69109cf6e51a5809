// Interleaved channels, such as a pixel's colours: accesses whose stride along a loop is a few
// elements. They are done in whole vectors, which are then taken apart or put together.
#pragma once

#include <optional>
#include <vector>

#include "loops/schedule.hpp"

namespace fusile::loops {

inline constexpr std::int64_t max_channels = 8;

/// An index, as `first + number`. The channels of one pixel have the same `first`.
struct Channel {
    int stride;  // from one pixel to the next, which may be negative
    int number;
    graph::Index first;
};

inline bool accesses_narrow_integers(const Term& term) {
    return term.accesses_memory() && term.is_in(parallel) && is_integer(term.dtype) &&
           itemsize(term.dtype) < 4;
}

/// The size of the widest value that is computed along the parallel loop.
std::int64_t widest_value(const Nest& nest);

/// Whether some access has a short stride along the lanes. The nest's loops are not yet split.
bool has_channels(const Nest& nest, const Schedule& schedule);

/// The index as a channel, if it has a short stride along the loop's inner part.
std::optional<Channel> as_channel(const graph::Index& index, Loop loop);

/// If a GPU's thread can do this access for `width` pixels in aligned vectors of that width, the
/// channel of each of its points in one pixel, and otherwise none. The nest's loops are split.
std::vector<Channel> channels_in_packs(const Nest& nest, const Schedule& schedule,
                                       const Term& access, int width);

}  // namespace fusile::loops
