#include "loops/window.hpp"

#include <algorithm>
#include <set>

#include "loops/contraction.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

using graph::Index;

// A window's sizes are compiled into its kernel. The taps down are unrolled, and a CPU can load
// lanes that lie up to four elements apart as vectors.
struct WindowLimits {
    std::int64_t taps;
    std::int64_t stride;
};
constexpr WindowLimits limits_down = {32, 8};
constexpr WindowLimits limits_across = {4096, 4};
constexpr std::int64_t max_dilation = 64;

// Pairs an axis of positions with one of taps, given how far each moves the load.
std::optional<WindowAxis> paired(const Dim& positions, const Dim& per_position, const Dim& taps,
                                 const Dim& per_tap, WindowLimits limits) {
    if (!known_at_most(0, per_position) || !known_at_most(1, per_tap) ||
        Estimate(taps) > limits.taps || Estimate(per_position) > limits.stride * per_tap)
        return std::nullopt;
    const Dim unit = known_gcd(per_position, per_tap);
    if (Estimate(per_tap / unit) >= Dim::min(positions, max_dilation + 1)) return std::nullopt;
    const auto stride = small_value(per_position / unit, limits.stride);
    const auto dilation = small_value(per_tap / unit, max_dilation);
    const auto count = stride && dilation ? small_value(taps, limits.taps) : std::nullopt;
    if (!count) return std::nullopt;
    return WindowAxis{positions, *count, *stride, *dilation};
}

std::optional<WindowShape> window_of(const Nest& nest, std::span<const int> operands,
                                     const Index& load) {
    const auto pair_at = [&](const Dim& positions, const Dim& before, const Dim& taps_before,
                             WindowLimits limits) {
        return paired(positions, slope_of(load, parallel, before),
                      axis_extent(nest, operands, reduced, taps_before),
                      slope_of(load, reduced, taps_before), limits);
    };
    const Dim per_x = slope_of(load, parallel, 1);
    if (!known_at_most(1, per_x)) return std::nullopt;
    WindowShape shape;
    Dim width = axis_extent(nest, operands, parallel, 1);
    if (const auto across = pair_at(width, 1, 1, limits_across)) {
        shape.across = *across;
    } else {
        // The taps may go down an image whose rows follow one another in one axis.
        const Dim per_tap = slope_of(load, reduced, 1);
        if (known_at_most(per_x + 1, per_tap) && known_multiple(per_tap, per_x))
            width = known_gcd(width, per_tap / per_x);
        shape.across = {width};
    }
    const Dim height = axis_extent(nest, operands, parallel, width);
    shape.down =
        pair_at(height, width, shape.across.taps, limits_down).value_or(WindowAxis{height});
    shape.planes = nest.extents[parallel] / width / height;
    shape.channels = nest.extents[reduced] / (shape.down.taps * shape.across.taps);

    const auto overlaps = [](const WindowAxis& axis) {
        return axis.stride > 0 && axis.stride < axis.taps;
    };
    const bool has_two_axes = shape.down.taps > 1 && shape.across.taps > 1;
    if (!has_two_axes && !overlaps(shape.down) && !overlaps(shape.across)) return std::nullopt;
    return shape;
}

// The index with the place in the input for a position and a tap, if that is all it needs of them.
std::optional<Index> over_input(const Index& index, const WindowAxis& axis, Loop position, Loop tap,
                                Loop input) {
    const auto slope = [&](Loop loop) { return slope_of(index, Loop{inner_variable(loop)}, 1); };
    const Dim per_tap = axis.taps > 1 ? slope(tap) : slope(position);
    if (!known_multiple(per_tap, axis.dilation)) return std::nullopt;
    const Dim scale = per_tap / axis.dilation;
    const Index rest = index.substitute(inner_variable(position), Index())
                           .substitute(inner_variable(tap), Index());
    const Index place = counter_of(position, axis.positions) * axis.stride +
                        counter_of(tap, axis.taps) * axis.dilation;
    if (index != rest + place * scale) return std::nullopt;
    return rest + counter_of(input, axis.span(axis.positions)) * scale;
}

}  // namespace

std::optional<WindowShape> find_window(const Nest& nest) {
    // A window's load reads its elements repeatedly, or else has two axes of taps.
    const auto may_slide = [&](const Term& term) {
        const auto taps = std::ranges::count_if(
            term.index.terms(), [](const Index::Term& part) { return part.digit.is_of(reduced); });
        return term.kind == Term::Kind::load && term.is_in(parallel) && taps > 0 &&
               (taps > 1 || Estimate(nest.buffers[term.buffer].size) < nest.points(term));
    };
    if (std::ranges::none_of(nest.terms, may_slide) || !only_reduces_rows(nest) ||
        nest.checks_indices())
        return std::nullopt;
    const std::vector<int> operands = sources_of(nest, row_reductions(nest));
    for (const int id : operands) {
        if (!may_slide(nest.terms[id])) continue;
        auto shape = window_of(nest, operands, nest.terms[id].index);
        if (shape && WindowNest(nest, *shape).slides[id]) return shape;
    }
    return std::nullopt;
}

WindowNest::WindowNest(const Nest& flat, const WindowShape& shape)
    : nest(subdivided(flat, {shape.planes, shape.down.positions, shape.across.positions},
                      {shape.channels, shape.down.taps, shape.across.taps})) {
    nest.add_loop(shape.down.span(shape.down.positions));
    nest.add_loop(shape.across.span(shape.across.positions));
    std::set<int> shared;
    for (Term& term : nest.terms) {
        std::optional<Index> index = over_input(term.index, shape.down, y, tap_y, input_y);
        if (index) index = over_input(*index, shape.across, x, tap_x, input_x);
        // What is outside the reduced loop may also be needed after it, where there is no input.
        const bool does_slide =
            index && term.kind != Term::Kind::reduce &&
            (*index == term.index || flat.terms[slides.size()].is_in(reduced)) &&
            std::ranges::all_of(term.inputs, [&](int input) { return bool(slides[input]); });
        if (does_slide) term.index = *index;
        for (const int input : term.inputs) {
            if (!does_slide && slides[input]) shared.insert(input);
        }
        slides.push_back(does_slide);
    }
    find_loops_of_terms(nest);
    std::ranges::copy_if(shared, std::back_inserter(shared_terms), [&](int id) {
        const Term& term = nest.terms[id];
        return (term.is_in(input_y) || term.is_in(input_x)) &&
               (term.kind == Term::Kind::load || term.kind == Term::Kind::apply ||
                term.kind == Term::Kind::pick);
    });
}

}  // namespace fusile::loops
