// Every filter here is a product over the axes, so a resize takes one axis at a time.

#include <fusile/images.hpp>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// The slope of Keys's cubic at a distance of 1. PyTorch takes OpenCV's, and Pillow's to antialias.
constexpr double plain_cubic = -0.75;
constexpr double antialiased_cubic = -0.5;

bool is_nearest(Interpolation mode) {
    return mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
}

int radius_of(Interpolation mode) { return mode == Interpolation::cubic ? 2 : 1; }

// `distance` is from 0 to the radius.
Tensor filter_weights(Interpolation mode, const Tensor& distance, double slope) {
    const Tensor& t = distance;
    if (mode == Interpolation::linear) return 1 - t;
    return where(t <= 1, ((slope + 2) * t - (slope + 3)) * t * t + 1,
                 slope * (t - 1) * square(t - 2));
}

// Applies `change(x, axis, size)` to each axis that `sizes` stands for.
template <class Change>
Tensor along_each_axis(const Call& call, Tensor x, const Dims& sizes, Channels channels,
                       const Change& change) {
    const int count = static_cast<int>(sizes.size());
    const int after = channels == Channels::last ? 1 : 0;
    require_ndim(call, x, count + after);
    for (int i = count - 1; i >= 0; --i) {
        const int axis = x.ndim() - after - count + i;
        if (exceeds(1, sizes[i]) || is_zero(x.dim(axis))) {
            fail<ShapeError>("{}: an axis of {} elements cannot become one of {}", call.op(),
                             x.dim(axis), sizes[i]);
        }
        if (!known_equal(x.dim(axis), sizes[i])) x = change(x, axis, sizes[i]);
    }
    return x;
}

// A table of (size, taps), in a shape that broadcasts to what `take` gives for it.
Tensor beside_taps(const Call& call, const Tensor& table, const Tensor& x, int axis) {
    Dims shape = table.dims();
    shape.resize(x.ndim() - axis + 1, 1);
    return call.reshape(table, shape);
}

Tensor resize_by_choosing(const Call& call, const Tensor& x, int axis, const Dim& size,
                          bool is_centred) {
    const Dim& length = x.dim(axis);
    const Tensor place = call.iota(position_dtype(2 * size * length), {size}, x.device());
    return take_unchecked(call, x, quotient((2 * place + is_centred) * length, 2 * size), axis);
}

// Positions are kept as exact fractions, so a long axis loses no digits of its weights.
Tensor resize_by_filtering(const Call& call, const Tensor& x, int axis, const Dim& size,
                           const ResizeOptions& options) {
    const Dim& length = x.dim(axis);
    const int radius = radius_of(options.mode);
    const Dim step = options.align_corners ? length - 1 : 2 * length;
    const Dim unit = options.align_corners ? Dim::max(size - 1, 1) : 2 * size;
    const Dim width = options.antialias ? Dim::max(step, unit) : unit;
    const Dim reach = options.antialias ? ceil_div(radius * width, unit) : radius;

    const DType index = position_dtype(4 * (size + 2) * (length + 2));
    const Tensor centres = call.iota(index, {size, 1}, x.device()) * step +
                           (options.align_corners ? 0 : length - size);
    const Tensor taps =
        floor_divide(centres, unit) + call.iota(index, {2 * reach}, x.device(), {1 - reach});
    const Tensor distance = astype(abs(taps * unit - centres), real_like(x.dtype())) / width;
    const Tensor places = clip(taps, 0, length - 1);
    Tensor weights =
        filter_weights(options.mode, distance, options.antialias ? antialiased_cubic : plain_cubic);
    if (options.antialias) {
        weights = where(places == taps && distance < radius, weights, 0);
        weights /= sum(weights, 1, keepdims);
    }
    // An element that has no weight must not pass on its NaN or its infinity.
    weights = beside_taps(call, weights, x, axis);
    return sum(where(weights == 0, 0, take_unchecked(call, x, places, axis) * weights), axis + 1);
}

/// The windows of an adaptive pool along one axis, as a new axis after it.
struct AdaptiveWindows {
    AdaptiveWindows(const Call& call, const Tensor& x, int axis, const Dim& size) {
        const Dim& length = x.dim(axis);
        if (known_multiple(length, size)) {
            Dims shape = x.dims();
            shape[axis] = size;
            shape.insert(shape.begin() + axis + 1, length / size);
            elements = call.reshape(x, shape);
            return;
        }
        const DType index = position_dtype((size + 1) * (length + 1));
        const Tensor window = call.iota(index, {size, 1}, x.device());
        const Tensor last = quotient((window + 1) * length - 1, size);
        const Tensor taps =
            quotient(window * length, size) + call.iota(index, {length / size + 2}, x.device());
        elements = take_unchecked(call, x, minimum(taps, last), axis);
        counts = beside_taps(call, taps <= last, x, axis);
    }

    Tensor elements;  // a short window repeats its last
    Tensor counts;    // whether each is no such repeat; without a value if none is
};

/// The elements along one axis that a point of a grid reads.
struct Tap {
    Tensor place;
    Tensor weight;
    Tensor is_inside;
};

class GridAxis {
public:
    GridAxis(const Dim& length, const GridSampleOptions& options)
        : length_(length), options_(options) {}

    std::vector<Tap> taps(const Tensor& coordinate, DType index) const {
        const bool is_cubic = options_.mode == Interpolation::cubic;
        Tensor at = options_.align_corners ? (coordinate + 1) / 2 * (length_ - 1)
                                           : ((coordinate + 1) * length_ - 1) / 2;
        if (!is_cubic) at = folded(at);
        const auto tap = [&](const Tensor& whole, const Tensor& weight) -> Tap {
            const Tensor place = is_cubic ? folded(whole) : whole;
            return {clip(astype(place, index), 0, length_ - 1), weight,
                    !(place < 0 || place > length_ - 1)};
        };
        if (is_nearest(options_.mode)) return {tap(rint(at), where(isnan(at), at, 1))};

        const Tensor whole = floor(at);
        const Tensor fraction = where(isinf(at), 0, at - whole);
        std::vector<Tap> all;
        for (int k = 1 - radius_of(options_.mode); k <= radius_of(options_.mode); ++k) {
            const Tensor distance = k > 0 ? k - fraction : fraction - k;
            all.push_back(tap(whole + k, filter_weights(options_.mode, distance, plain_cubic)));
        }
        return all;
    }

private:
    Tensor folded(Tensor at) const {
        if (options_.padding == GridPadding::zeros) return at;
        if (options_.padding == GridPadding::reflection) {
            const double margin = options_.align_corners ? 0 : 0.5;
            const Dim span = Dim::max(options_.align_corners ? length_ - 1 : length_, 1);
            const Tensor phase = remainder(at + margin, 2 * span);
            at = where(phase > span, 2 * span - phase, phase) - margin;
        }
        return clip(at, 0, length_ - 1);
    }

    Dim length_;
    GridSampleOptions options_;
};

}  // namespace

Tensor resize(const Operand& x, const Dims& sizes, ResizeOptions options) {
    const Call call("resize", x);
    const Tensor& given = x.tensor(call.op());
    if (is_nearest(options.mode)) {
        if (options.antialias || options.align_corners)
            throw ValueError(
                "resize: antialias and align_corners are for the linear and cubic modes");
        return along_each_axis(
            call, given, sizes, options.channels, [&](const Tensor& y, int axis, const Dim& size) {
                return resize_by_choosing(call, y, axis, size,
                                          options.mode == Interpolation::nearest_exact);
            });
    }
    require_kind(call, ir::Domain::numbers, given.dtype());
    const Tensor resized =
        along_each_axis(call, call.cast(given, widened(as_float(given.dtype()))), sizes,
                        options.channels, [&](const Tensor& y, int axis, const Dim& size) {
                            return resize_by_filtering(call, y, axis, size, options);
                        });
    return call.cast(is_integer(given.dtype()) ? rint(resized) : resized, given.dtype());
}

Tensor grid_sample(const Operand& x, const Operand& grid, GridSampleOptions options) {
    const Call call("grid_sample", x);
    require_ndim(call, x.tensor(call.op()), 3);
    const int channel_axis = options.channels == Channels::last ? -1 : 1;
    const Tensor images = moveaxis(x, channel_axis, 1);
    const Tensor& points = grid.tensor(call.op());
    const int axes = images.ndim() - 2;
    const Dim area = element_count(std::span(images.dims()).subspan(2));
    if (points.ndim() < 2 || points.dim(0) != images.dim(0) || points.dim(-1) != axes ||
        is_zero(area)) {
        fail<ShapeError>(
            "grid_sample: an input of shape {} needs elements, and a grid of shape ({}, ..., {}), "
            "not {}",
            format_shape(x.tensor(call.op()).dims()), images.dim(0), axes,
            format_shape(points.dims()));
    }
    require_kind(call, ir::Domain::floats, points.dtype());
    const DType dtype = as_float(images.dtype());
    const DType wide = promote(call, widened(dtype), points.dtype());
    Dims shape(points.dims().begin(), points.dims().end() - 1);
    const Dim count = element_count(std::span(shape).subspan(1));
    const std::vector<Tensor> coordinates = unstack(
        call.reshape(call.cast(points, real_like(wide)), {images.dim(0), 1, count, axes}), -1);

    std::vector<Tap> corners =
        GridAxis(images.dim(2), options).taps(coordinates.back(), position_dtype(area));
    for (int axis = 1; axis < axes; ++axis) {
        const Dim& length = images.dim(2 + axis);
        const std::vector<Tap> taps =
            GridAxis(length, options).taps(coordinates[axes - 1 - axis], position_dtype(area));
        for (const Tap& outer : std::exchange(corners, {})) {
            for (const Tap& inner : taps)
                corners.push_back({outer.place * length + inner.place, outer.weight * inner.weight,
                                   outer.is_inside && inner.is_inside});
        }
    }
    const Tensor planes = call.reshape(images, {images.dim(0), images.dim(1), area});
    Tensor total;
    for (const auto& [place, weight, is_inside] : corners) {
        const Tensor values = call.cast(take_along_unchecked(call, planes, place, 2), wide);
        const Tensor term = where(is_inside, values, 0) * weight;
        total = total.has_value() ? total + term : term;
    }
    shape.insert(shape.begin() + 1, images.dim(1));
    return moveaxis(call.reshape(call.cast(total, dtype), shape), 1, channel_axis);
}

Tensor adaptive_avg_pool(const Operand& x, const Dims& sizes, AdaptivePoolOptions options) {
    const Call call("adaptive_avg_pool", x);
    const DType dtype = as_float(x.tensor(call.op()).dtype());
    const auto pool = [&](const Tensor& y, int axis, const Dim& size) {
        const auto [elements, counts] = AdaptiveWindows(call, y, axis, size);
        if (!counts.has_value()) return mean(elements, axis + 1);
        return sum(where(counts, elements, 0), axis + 1) / count_nonzero(counts, 1);
    };
    return call.cast(
        along_each_axis(call, astype(x, widened(dtype)), sizes, options.channels, pool), dtype);
}

Tensor adaptive_max_pool(const Operand& x, const Dims& sizes, AdaptivePoolOptions options) {
    const Call call("adaptive_max_pool", x);
    const auto pool = [&](const Tensor& y, int axis, const Dim& size) {
        return max(AdaptiveWindows(call, y, axis, size).elements, axis + 1);
    };
    return along_each_axis(call, x.tensor(call.op()), sizes, options.channels, pool);
}

FUSILE_ENUMERATORS(Interpolation, nearest, nearest_exact, linear, cubic)
FUSILE_ENUMERATORS(GridPadding, zeros, border, reflection)
FUSILE_FIELDS(ResizeOptions, mode, align_corners, antialias, channels)
FUSILE_FIELDS(GridSampleOptions, mode, padding, align_corners, channels)
FUSILE_FIELDS(AdaptivePoolOptions, channels)

FUSILE_OP(resize, "x, sizes, /", "Resamples the last axes, or those before the channels.");
FUSILE_OP(grid_sample, "x, grid, /",
          "The values of `x` at points whose coordinates go from -1 to 1.");
FUSILE_OP(adaptive_avg_pool, "x, sizes, /",
          "The means of windows that bring the last axes to `sizes`.");
FUSILE_OP(adaptive_max_pool, "x, sizes, /",
          "The maxima of windows that bring the last axes to `sizes`.");

}  // namespace fusile
