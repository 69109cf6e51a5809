#include <fusile/arrays/strided.hpp>

#include <algorithm>
#include <numeric>

#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/views.hpp>

#include "api/capture.hpp"
#include "api/tracing.hpp"
#include "ops/gathering.hpp"
#include "ops/regions.hpp"

namespace fusile::detail {
namespace {

/// An axis of a view that has more than one position.
struct Run {
    int axis = 0;
    std::int64_t extent = 0;
    std::int64_t stride = 0;
};

std::vector<Run> runs_of(const Strided& layout) {
    std::vector<Run> runs;
    for (int axis = 0; axis < std::ssize(layout.shape); ++axis) {
        if (layout.shape[axis] > 1)
            runs.push_back({axis, layout.shape[axis], layout.strides[axis]});
    }
    return runs;
}

std::vector<Run> outermost_first(std::vector<Run> runs) {
    std::ranges::stable_sort(runs, std::greater(), [](Run x) { return std::abs(x.stride); });
    return runs;
}

// Joins each run to the one before it, if that steps over just the whole of it.
std::vector<Run> merged(const std::vector<Run>& runs) {
    std::vector<Run> fewer;
    for (const Run& run : runs) {
        if (!fewer.empty() && fewer.back().stride == run.stride * run.extent) {
            fewer.back() = {fewer.back().axis, fewer.back().extent * run.extent, run.stride};
        } else {
            fewer.push_back(run);
        }
    }
    return fewer;
}

// The least and the greatest place, as far as the runs go whose strides are no multiples of
// `period`.
std::pair<std::int64_t, std::int64_t> span_within(const Strided& layout, std::int64_t period) {
    std::pair span(layout.offset, layout.offset);
    for (const Run& run : runs_of(layout)) {
        if (period == 0 || run.stride % period != 0)
            (run.stride < 0 ? span.first : span.second) += run.stride * (run.extent - 1);
    }
    return span;
}

/// A view as slices of its base in some shape. Slices are what schedules and derivatives do best,
/// and their updates are in place.
struct Sliced {
    Shape base;
    std::vector<Slice> slices;
};

// The runs, outermost first, must each go along an axis of their own.
std::optional<Sliced> slices_in(const Shape& base, const std::vector<Run>& runs,
                                std::int64_t offset) {
    Sliced sliced{base, {}};
    const std::vector<std::int64_t> strides = contiguous_strides(base).values();
    auto run = runs.begin();
    for (std::size_t axis = 0; axis < base.size(); ++axis) {
        const std::int64_t first = offset / strides[axis] % base[axis];
        if (run == runs.end() || run->stride % strides[axis] != 0 || base[axis] == 1) {
            sliced.slices.push_back({first, first + 1});
            continue;
        }
        const std::int64_t step = run->stride / strides[axis];
        const std::int64_t last = first + step * (run->extent - 1);
        if (last < 0 || last >= base[axis]) return std::nullopt;
        const std::int64_t stop = last + (step < 0 ? -1 : 1);
        sliced.slices.push_back({first, stop < 0 ? std::nullopt : std::optional(stop), step});
        ++run;
    }
    return run == runs.end() ? std::optional(sliced) : std::nullopt;
}

// A shape of `size` elements that has an axis for each run.
Shape shape_around(const std::vector<Run>& runs, std::int64_t size) {
    Shape shape;
    for (const Run& run : runs) {
        const std::int64_t row = std::gcd(size, run.stride);
        shape.push_back(size / row);
        size = row;
    }
    shape.push_back(size);
    return shape;
}

std::optional<Sliced> as_slices(const Shape& base, const std::vector<Run>& runs,
                                std::int64_t offset) {
    if (auto sliced = slices_in(base, runs, offset)) return sliced;
    const std::vector<Run> fewer = merged(runs);
    if (auto sliced = slices_in(base, fewer, offset)) return sliced;
    return slices_in(shape_around(fewer, element_count(base)), fewer, offset);
}

/// The axes of a view along which it moves, in the order of its base.
struct BaseOrder {
    explicit BaseOrder(const Strided& layout) : runs(runs_of(layout)) {
        std::erase_if(runs, [](Run x) { return x.stride == 0; });
        runs = outermost_first(std::move(runs));
        for (const Run& run : runs) {
            shape.push_back(run.extent);
            axes.push_back(run.axis);
        }
        for (int axis = 0; axis < std::ssize(layout.shape); ++axis) {
            if (std::ranges::count(axes, axis) != 0) continue;
            shape.push_back(1);
            axes.push_back(axis);
        }
    }

    std::vector<Run> runs;
    Shape shape;            // the other axes come last, with extent 1
    std::vector<int> axes;  // of the view, for each of those
};

}  // namespace

Strided Strided::whole(const Shape& shape) { return {shape, contiguous_strides(shape).values()}; }

bool Strided::is_contiguous() const {
    const std::vector<Run> runs = merged(runs_of(*this));
    return runs.empty() || (runs.size() == 1 && runs[0].stride == 1) || element_count(shape) == 0;
}

std::pair<std::int64_t, std::int64_t> Strided::span() const { return span_within(*this, 0); }

bool Strided::may_repeat() const {
    std::vector<Run> runs = outermost_first(runs_of(*this));
    std::ranges::reverse(runs);
    std::int64_t reach = 0;
    for (const Run& run : runs) {
        if (std::abs(run.stride) <= reach) return element_count(shape) > 0;
        reach += std::abs(run.stride) * (run.extent - 1);
    }
    return false;
}

// Two blocks of columns have spans that overlap, but not when counted within a row.
bool may_overlap(const Strided& a, const Strided& b) {
    if (element_count(a.shape) == 0 || element_count(b.shape) == 0) return false;
    if (a.span().second < b.span().first || b.span().second < a.span().first) return false;
    return std::ranges::all_of(runs_of(a), [&](const Run& run) {
        const std::int64_t period = std::abs(run.stride);
        if (period == 0) return true;
        const auto [a_first, a_last] = span_within(a, period);
        const auto [b_first, b_last] = span_within(b, period);
        const std::int64_t gap = ((b_first - a_first) % period + period) % period;
        return gap <= a_last - a_first || gap + (b_last - b_first) >= period;
    });
}

// The places of `inner` are digits in the radices of `outer`. It is affine if no digit ever
// carries.
std::optional<Strided> compose(const Strided& outer, const Strided& inner) {
    if (element_count(inner.shape) == 0) return Strided::whole(inner.shape);
    const std::vector<Run> runs = merged(runs_of(outer));
    const auto digits_of = [&](std::int64_t place) {
        std::vector<std::int64_t> digits(runs.size());
        for (std::size_t i = runs.size(); i-- > 0; place /= runs[i].extent)
            digits[i] = place % runs[i].extent;
        return digits;
    };
    const std::vector<std::int64_t> first = digits_of(inner.offset);
    std::vector<std::int64_t> least = first;
    std::vector<std::int64_t> most = first;
    Strided layout{inner.shape, std::vector<std::int64_t>(inner.shape.size()), outer.offset};
    for (const Run& run : runs_of(inner)) {
        const std::vector<std::int64_t> next = digits_of(inner.offset + run.stride);
        for (std::size_t i = 0; i < runs.size(); ++i) {
            const std::int64_t step = next[i] - first[i];
            (step < 0 ? least : most)[i] += step * (run.extent - 1);
            layout.strides[run.axis] += step * runs[i].stride;
        }
    }
    for (std::size_t i = 0; i < runs.size(); ++i) {
        if (least[i] < 0 || most[i] >= runs[i].extent) return std::nullopt;
        layout.offset += first[i] * runs[i].stride;
    }
    return layout;
}

Tensor placeholder(DType dtype, const Dims& shape, Device device) {
    const OutsideTraces outside;
    return Call("view", CallSite()).empty({dtype, shape}, device);
}

std::optional<Strided> layout_of(const Tensor& view, const Tensor& source, const Strided& layout) {
    if (view.size() == 0) return Strided::whole(view.shape());
    const std::lock_guard lock(graph_mutex());
    std::vector<const graph::Node*> chain;
    for (const graph::Node* node = node_of(view).get(); node != node_of(source).get();
         node = node->operands()[0].node.get()) {
        if (node->is_evaluated() || !graph::is_view(node->primitive())) return std::nullopt;
        chain.push_back(node);
    }
    std::optional<Strided> so_far = layout;
    for (auto node = chain.rbegin(); so_far && node != chain.rend(); ++node) {
        auto [shape, strides, offset] =
            view_layout((*node)->primitive(), so_far->shape, (*node)->types()[0].shape);
        so_far = compose(*so_far, {shape.values(), strides.values(), offset.value()});
    }
    return so_far;
}

Tensor as_strided(const Tensor& base, const Strided& layout) {
    const Call call("view", CallSite());
    if (element_count(layout.shape) == 0)
        return call.empty({base.dtype(), layout.shape}, base.device());
    const BaseOrder order(layout);
    const std::optional<Sliced> sliced = as_slices(base.shape(), order.runs, layout.offset);
    if (!sliced) return call.as_strided(base, {layout.shape, layout.strides, layout.offset});
    std::vector<int> axes(order.axes.size());
    for (int place = 0; const int axis : order.axes) axes[axis] = place++;
    const Tensor region = slice(call.reshape(base, sliced->base), sliced->slices);
    return call.expand(permute_dims(call.reshape(region, order.shape), axes), layout.shape);
}

Tensor update_strided(const Tensor& base, const Strided& layout, const Tensor& values) {
    const Call call("set_subscript", CallSite());
    if (values.size() == 0) return base;
    const BaseOrder order(layout);
    if (const auto sliced = as_slices(base.shape(), order.runs, layout.offset)) {
        const Tensor whole = call.reshape(base, sliced->base);
        const Dims region = Region(call, whole, sliced->slices).shape();
        const Tensor updates = call.reshape(permute_dims(values, order.axes), region);
        return call.reshape(slice_scatter(whole, updates, sliced->slices), base.shape());
    }
    const Tensor all_places = call.iota(position_dtype(base.size()), {base.size()}, base.device());
    const Tensor places =
        call.as_strided(all_places, {layout.shape, layout.strides, layout.offset});
    return call.reshape(
        set_distinct(call, call.reshape(base, {base.size()}), call.reshape(places, {places.size()}),
                     call.reshape(values, {values.size()})),
        base.shape());
}

}  // namespace fusile::detail
