// ONNX resizes in more ways than `resize` does, so each axis is resampled here by gathers.

#include <algorithm>
#include <cmath>

#include <fusile/images.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

struct ResizedAxis {
    int axis;
    Dim from;
    Dim to = 0;
    std::optional<double> scale = {};  // unless it is `to / from`
    double roi_start = 0;
    double roi_end = 1;
};

double as_float(const Dim& size) { return static_cast<double>(size.value()); }

Dim scaled_extent(const Dim& extent, double scale) {
    if (!(scale > 0)) fail<ValueError>("it has the scale {}", scale);
    if (scale == std::floor(scale)) return extent * as_size(scale);
    if (int exponent = 0; std::frexp(scale, &exponent) == 0.5) return extent / as_size(1 / scale);
    return as_size(static_cast<float>(as_float(extent) * scale));
}

class Resizer {
public:
    explicit Resizer(const NodeCall& x)
        : x_(x),
          is_early_(x.scope.opset() < 11),
          mode_(x.choice("mode", {"nearest", "linear", "cubic"})),
          transform_(is_early_ ? "asymmetric"
                               : x.choice("coordinate_transformation_mode",
                                          {"half_pixel", "half_pixel_symmetric",
                                           "pytorch_half_pixel", "align_corners", "asymmetric",
                                           "tf_half_pixel_for_nn", "tf_crop_and_resize"})) {}

    Tensor result() const {
        const DType dtype = x_[0].dtype();
        const bool blends_integers = mode_ != "nearest" && !is_float(dtype);
        Tensor y = blends_integers      ? astype(x_[0], float32)
                   : mode_ == "nearest" ? x_[0]
                                        : wide(x_[0]);
        const bool crops = transform_ == "tf_crop_and_resize";
        Tensor is_inside = ones({}, bool_);
        for (const ResizedAxis& each : axes()) {
            if (!crops && always_equal(each.from, each.to) && each.scale.value_or(1) == 1) continue;
            const Tensor places = sources(each);
            is_inside =
                is_inside && along(places >= 0 && places <= each.from - 1, each.axis, y.ndim());
            y = mode_ == "nearest"
                    ? take(y, clamped(nearest(places), each), each.axis, {IndexMode::clamp})
                    : blended(y, places, each);
        }
        if (crops) y = where(is_inside, y, x_.real("extrapolation_value", 0));
        return astype(blends_integers ? rint(y) : y, dtype);
    }

private:
    bool is_given(std::size_t input) const {
        return x_.has(input) && !is_zero(element_count(x_.value(input).dims()));
    }

    std::vector<ResizedAxis> axes() const {
        const Dims shape = x_.value(0).dims();
        const int ndim = x_.value(0).ndim();
        std::vector<ResizedAxis> all;
        for (const int axis : x_.has("axes") ? checked_axes(x_.attribute("axes").integers, ndim)
                                             : axes_between(0, ndim))
            all.push_back({axis, shape[axis]});
        for (std::size_t i = 0; i < all.size(); ++i) {
            if (is_given(3)) {
                all[i].to = x_.sizes(3).at(i);
            } else {
                const double scale = x_.has("scales")
                                         ? x_.attribute("scales").reals.at(i)
                                         : as_real(x_.elements(is_early_ ? 1 : 2).at(i));
                all[i].scale = scale;
                all[i].to = scaled_extent(all[i].from, scale);
            }
            if (transform_ != "tf_crop_and_resize") continue;
            all[i].roi_start = as_real(x_.elements(1).at(i));
            all[i].roi_end = as_real(x_.elements(1).at(all.size() + i));
        }
        if (is_given(3)) keep_aspect_ratio(all);
        return all;
    }

    void keep_aspect_ratio(std::vector<ResizedAxis>& all) const {
        const std::string_view policy =
            x_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
        if (policy == "stretch" || all.empty()) return;
        std::vector<double> scales;
        for (const ResizedAxis& each : all)
            scales.push_back(as_float(each.to) / as_float(each.from));
        const double scale =
            policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
        for (ResizedAxis& each : all) {
            each.scale = scale;
            each.to = as_size(as_float(each.from) * scale + 0.5);
        }
    }

    // Where each result lies among the given elements.
    Tensor sources(const ResizedAxis& each) const {
        const Tensor place = arange(each.to, float32);
        const Tensor from = zeros({}, float32) + each.from;
        const Tensor to = zeros({}, float32) + each.to;
        const Tensor scale = each.scale ? full({}, *each.scale, float32) : to / from;
        Tensor centre = (place + 0.5) / scale;
        if (transform_ == "asymmetric") return place / scale;
        if (transform_ == "half_pixel") return centre - 0.5;
        if (transform_ == "tf_half_pixel_for_nn") return centre;
        if (transform_ == "pytorch_half_pixel") return where(to > 1, centre - 0.5, 0);
        if (transform_ == "half_pixel_symmetric")
            return centre - 0.5 + from / 2 * (1 - to / (from * scale));
        if (transform_ == "align_corners") return where(to == 1, 0, place * (from - 1) / (to - 1));
        const Tensor reach = (each.roi_end - each.roi_start) * (from - 1);
        return each.roi_start * (from - 1) + where(to == 1, reach / 2, place * reach / (to - 1));
    }

    Tensor nearest(const Tensor& places) const {
        const std::string_view rule =
            is_early_ ? "floor"
                      : x_.choice("nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
        if (rule.starts_with("round"))
            return rule.ends_with("floor") ? ceil(places - 0.5) : floor(places + 0.5);
        return rule == "floor" ? floor(places) : ceil(places);
    }

    static Tensor clamped(const Tensor& places, const ResizedAxis& each) {
        return clip(astype(places, int32), 0, each.from - 1);
    }

    // The tent, or Keys's cubic.
    Tensor filter(const Tensor& distance) const {
        if (mode_ == "linear") return relu(1 - distance);
        const double a = x_.real("cubic_coeff_a", -0.75);
        const Tensor near = ((a + 2) * distance - (a + 3)) * square(distance) + 1;
        const Tensor far = (((distance - 5) * distance + 8) * distance - 4) * a;
        return where(distance <= 1, near, where(distance < 2, far, 0));
    }

    Tensor blended(const Tensor& x, const Tensor& places, const ResizedAxis& each) const {
        double shrink = 1;
        if (x_.flag("antialias"))
            shrink =
                std::min(each.scale ? *each.scale : as_float(each.to) / as_float(each.from), 1.0);
        const Dim reach = as_size(std::ceil((mode_ == "linear" ? 1 : 2) / shrink));
        const Tensor centres = expand_dims(places, 1);
        const Tensor taps = floor(centres) + arange(1 - reach, reach + 1, 1, float32);
        Tensor weights = filter(abs(taps - centres) * shrink);
        if (x_.flag("exclude_outside")) weights = where(taps >= 0 && taps < each.from, weights, 0);
        if (x_.flag("exclude_outside") || shrink < 1) weights = weights / sum(weights, 1, keepdims);
        Dims shape = weights.dims();
        shape.resize(x.ndim() - each.axis + 1, 1);
        const Tensor near = take(x, clamped(taps, each), each.axis, {IndexMode::clamp});
        return sum(near * reshape(weights, shape), each.axis + 1);
    }

    const NodeCall& x_;
    bool is_early_;  // before opset 11, which is also when it was Upsample
    std::string_view mode_;
    std::string_view transform_;
};

Results resize_node(const NodeCall& x) { return Resizer(x).result(); }

Results grid_sample_node(const NodeCall& x) {
    const std::string_view mode =
        x.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
    const std::string_view outside = x.choice("padding_mode", {"zeros", "border", "reflection"});
    const GridSampleOptions options{mode == "nearest"         ? Interpolation::nearest
                                    : mode.ends_with("cubic") ? Interpolation::cubic
                                                              : Interpolation::linear,
                                    outside == "zeros"    ? GridPadding::zeros
                                    : outside == "border" ? GridPadding::border
                                                          : GridPadding::reflection,
                                    x.flag("align_corners")};
    return astype(grid_sample(x[0], x[1], options), x[0].dtype());
}

Results affine_grid_node(const NodeCall& x) {
    const Tensor theta = x.with_ndim(0, 3);
    const Dims sizes = extents(x.sizes(1), 2);
    const int count = static_cast<int>(sizes.size());
    const auto column = [&](int j) {
        return reshape(narrow(theta, 2, j, 1),
                       Dims{theta.dim(0)} + Dims(count, Dim(1)) + Dims{theta.dim(1)});
    };
    Tensor grid = column(count);
    for (int axis = 0; axis < count; ++axis) {
        const Tensor place = 2 * arange(sizes[axis], theta.dtype());
        const Tensor coordinate = x.flag("align_corners") ? place / Dim::max(sizes[axis] - 1, 1)
                                                          : (place + 1) / sizes[axis];
        grid = grid + column(count - 1 - axis) * along(coordinate - 1, axis, count + 1);
    }
    return grid;
}

}  // namespace

Ops resampling_ops() {
    return {
        {"AffineGrid", affine_grid_node, "align_corners"},
        {"GridSample", grid_sample_node, "align_corners mode padding_mode"},
        {"Resize", resize_node,
         "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
         "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
        {"Upsample", resize_node, "mode scales"},
    };
}

}  // namespace fusile::onnx
