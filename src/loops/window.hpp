// Finds a sliding window in a nest's two flat loops, as a convolution or a pooling has one.
#pragma once

#include <optional>
#include <vector>

#include "loops/nest.hpp"

namespace fusile::loops {

/// Tap `t` of the window at position `p` reads the input at `p * stride + t * dilation`.
struct WindowAxis {
    Dim positions = 1;
    std::int64_t taps = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;

    /// How much of the input this many neighbouring windows cover.
    template <class Count>
    Count span(const Count& windows) const {
        return (windows - 1) * stride + ((taps - 1) * dilation + 1);
    }
};

/// The parallel loop goes over (planes, positions down, positions across), and the reduced one over
/// (channels, taps down, taps across).
struct WindowShape {
    Dim planes = 1;
    Dim channels = 1;
    WindowAxis down;
    WindowAxis across;
};

/// Succeeds if the nest only reduces rows, and one of its loads slides in that way.
std::optional<WindowShape> find_window(const Nest& nest);

/// A nest with a loop for each axis of its window.
struct WindowNest {
    // The first six are the parts of the two flat loops. The last two go over the input.
    static constexpr Loop plane{0}, y{1}, x{2}, channel{3}, tap_y{4}, tap_x{5};
    static constexpr Loop input_y{6}, input_x{7};

    WindowNest(const Nest& flat, const WindowShape& shape);

    Nest nest;
    /// By term: whether it depends on a position and a tap only through the place in the input,
    /// which it then has in their stead. Neighbouring windows share such a term.
    std::vector<bool> slides;
    /// The sliding terms that the others read, and that are worth keeping for them.
    std::vector<int> shared_terms;
};

}  // namespace fusile::loops
