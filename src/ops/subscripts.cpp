// Subscripts act in two steps: slices cut a region, and then tensors pick from some of its axes.

#include <fusile/subscripts.hpp>

#include <algorithm>
#include <numeric>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"
#include "ops/gathering.hpp"
#include "ops/regions.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

bool is_mask(const Subscript& subscript) {
    const auto* tensor = std::get_if<Tensor>(&subscript);
    return tensor != nullptr && tensor->dtype() == bool_;
}

int axes_taken_by(const Subscript& subscript) {
    if (is_mask(subscript)) return std::get<Tensor>(subscript).ndim();
    return std::holds_alternative<NewAxis>(subscript) || std::holds_alternative<Ellipsis>(subscript)
               ? 0
               : 1;
}

void require_mask_fits(const Call& call, const Tensor& mask, const Tensor& x, std::size_t axis) {
    const auto agrees = [](const Dim& own, const Dim& other) {
        return is_zero(own) || own == other;
    };
    if (std::equal(mask.dims().begin(), mask.dims().end(), x.dims().begin() + axis, agrees)) return;
    fail<IndexError>("{}: a mask of shape {} does not fit shape {} from axis {}", call.op(),
                     format_shape(mask.dims()), format_shape(x.dims()), axis);
}

class Subscripted {
public:
    Subscripted(const Call& call, const Tensor& x, const std::vector<Subscript>& subscripts)
        : call_(call), x_(x), subscripts_(subscripts), region_(call, x) {
        int spare_axes = x.ndim();
        int ellipses = 0;
        for (const Subscript& subscript : subscripts) {
            spare_axes -= axes_taken_by(subscript);
            ellipses += std::holds_alternative<Ellipsis>(subscript) ? 1 : 0;
        }
        if (ellipses > 1) fail<IndexError>("{}: only one ellipsis may be given", call.op());
        if (spare_axes < 0) {
            fail<IndexError>("{}: {} axes are indexed, and shape {} has {}", call.op(),
                             x.ndim() - spare_axes, format_shape(x.dims()), x.ndim());
        }
        for (const Subscript& subscript : subscripts) add(subscript, spare_axes);
        keep_whole(x.ndim() - next_axis_);
        for (const int axis : sources_) view_.push_back(axis < 0 ? 1 : region_.shape()[axis]);
    }

    Tensor read() const {
        if (picks_.empty()) return viewed();
        if (picks_one_axis()) return take(viewed(), picks_[0], place_);
        const Tensor indices = flat_indices();
        return moveaxis(take(rows(), indices, 0), first_axes(indices.ndim()),
                        first_axes(indices.ndim(), place_));
    }

    Tensor write(const Operand& values) const {
        if (picks_.empty()) return with_region(updates(values, view_));
        for (std::size_t i = 0; i < picks_.size(); ++i)
            check_before_replays(call_, picks_[i], view_[picked_axes_[i]]);
        // These two ways update the tensor in place, with no copy of the region.
        const bool picks_once = std::ranges::all_of(picks_, std::logical_not(), &Tensor::ndim);
        if (picks_one_axis() && (!picks_once || known_equal(region_.shape(), x_.dims())))
            return write_along_axis(values);
        if (picks_once) return write_by_places(values);

        const Tensor indices = flat_indices();
        const Tensor old = rows();
        Dims shape(old.dims().begin() + 1, old.dims().end());
        shape.insert(shape.begin() + place_, indices.dims().begin(), indices.dims().end());
        const Tensor fresh = moveaxis(updates(values, shape), first_axes(indices.ndim(), place_),
                                      first_axes(indices.ndim()));
        const Tensor changed = call_.reshape(index_set(old, indices, fresh), picked_first().dims());
        return with_region(moveaxis(changed, first_axes(std::ssize(picks_)), picked_axes_));
    }

private:
    static constexpr int inserted = -1;

    static std::vector<int> first_axes(std::int64_t count, int from = 0) {
        std::vector<int> axes(count);
        std::iota(axes.begin(), axes.end(), from);
        return axes;
    }

    // The picked axes replace their subscripts if those are neighbours, and else come first. Beside
    // a tensor, an integer counts as one.
    void add(const Subscript& subscript, int spare_axes) {
        const bool picks =
            std::holds_alternative<Tensor>(subscript) || std::holds_alternative<Dim>(subscript);
        if (picks && !is_among_picks_)
            place_ = std::exchange(has_picked_, true) ? 0 : static_cast<int>(sources_.size());
        is_among_picks_ = picks;
        std::visit(Overloaded{[&](const Dim& index) { add_integer(index); },
                              [&](const Slice& part) { keep(part); },
                              [&](NewAxis) { sources_.push_back(inserted); },
                              [&](Ellipsis) { keep_whole(spare_axes); },
                              [&](const Tensor& given) { add_tensor(given); }},
                   subscript);
    }

    void keep(const Slice& part) {
        sources_.push_back(next_axis_);
        region_.cut(next_axis_++, part);
    }

    void keep_whole(std::int64_t axes) {
        for (; axes > 0; --axes) keep({});
    }

    void add_integer(const Dim& index) {
        const Dim& extent = x_.dims()[next_axis_];
        if (!extent.is_symbolic() && (exceeds(-extent, index) || exceeds(index, extent - 1)))
            throw_bad_index(call_.origin(), to_string(index), extent.value());
        region_.narrow(next_axis_++, index, 1);
    }

    void add_tensor(const Tensor& given) {
        call_.require_same_device(x_, given);
        if (given.dtype() != bool_ && !is_integer(given.dtype())) {
            fail<IndexError>("{}: indices must be integers or bool, not {}", call_.op(),
                             given.dtype());
        }
        const bool is_flag = given.dtype() == bool_ && given.ndim() == 0;
        if (given.dtype() == bool_) require_mask_fits(call_, given, x_, next_axis_);
        for (const Tensor& indices : given.dtype() != bool_
                                         ? std::vector{given}
                                         : nonzero(is_flag ? expand_dims(given) : given)) {
            picked_axes_.push_back(static_cast<int>(sources_.size()));
            picks_.push_back(indices);
            is_flag ? sources_.push_back(inserted) : keep({});
        }
    }

    // Whether one tensor picks, and its axes take the place of the axis that it picks from.
    bool picks_one_axis() const { return picks_.size() == 1 && picked_axes_[0] == place_; }

    Tensor write_along_axis(const Operand& values) const {
        const Dims& picked = picks_[0].dims();
        Dims shape = view_;
        shape.insert(shape.erase(shape.begin() + place_), picked.begin(), picked.end());
        return with_region(index_set(viewed(), picks_[0], updates(values, shape), place_));
    }

    // Scatters to the row-major places that a read would take, which must be distinct.
    Tensor write_by_places(const Operand& values) const {
        const Tensor all = call_.iota(position_dtype(x_.count()), x_.dims(), x_.device());
        const Tensor places = Subscripted(call_, all, subscripts_).read();
        const auto flat = [&](const Tensor& x) { return call_.reshape(x, {x.count()}); };
        return call_.reshape(
            set_distinct(call_, flat(x_), flat(places), flat(updates(values, places.dims()))),
            x_.dims());
    }

    Tensor viewed() const { return call_.reshape(region_.read(), view_); }

    Tensor picked_first() const {
        return moveaxis(viewed(), picked_axes_, first_axes(std::ssize(picks_)));
    }

    // With the picked axes as one.
    Tensor rows() const {
        const Tensor moved = picked_first();
        const auto rest = moved.dims().begin() + std::ssize(picks_);
        Dims shape(rest, moved.dims().end());
        shape.insert(shape.begin(), element_count(std::span(moved.dims().begin(), rest)));
        return call_.reshape(moved, shape);
    }

    Tensor flat_indices() const {
        if (picks_.size() == 1) return picks_[0];
        const DType dtype = position_dtype(element_count(region_.shape()));
        Tensor flat = zeros({}, dtype, x_.device());
        for (std::size_t i = 0; i < picks_.size(); ++i) {
            // Taking from the positions checks each index against its own axis.
            const Dim& extent = view_[picked_axes_[i]];
            const Tensor checked = take(call_.iota(dtype, {extent}, x_.device()), picks_[i], 0);
            try {
                flat = flat * extent + checked;
            } catch (const ShapeError& reason) {
                throw IndexError(reason.what());
            }
        }
        return flat;
    }

    // The values may have more axes, if those have extent 1.
    Tensor updates(const Operand& values, const Dims& shape) const {
        if (values.number()) return as_update_of(call_, x_, values, shape);
        Tensor given = values.tensor(call_.op());
        while (given.ndim() > std::ssize(shape) && known_equal(given.dim(0), 1))
            given = squeeze(given, 0);
        return as_update_of(call_, x_, given, shape);
    }

    Tensor with_region(const Tensor& values) const {
        return region_.replaced_by(call_.reshape(values, region_.shape()));
    }

    const Call& call_;
    const Tensor& x_;
    const std::vector<Subscript>& subscripts_;
    Region region_;
    int next_axis_ = 0;  // of `x`
    // The region without the axes that integers took, and with the new ones.
    Dims view_;
    std::vector<int> sources_;  // for each axis of that view, the region's
    std::vector<int> picked_axes_;
    std::vector<Tensor> picks_;
    int place_ = 0;
    bool has_picked_ = false;
    bool is_among_picks_ = false;
};

Slice slice_of(std::span<const std::optional<Position>> parts, CallSite site) {
    const Call call("subscript", site);
    if (parts.size() > 3)
        fail<ValueError>("subscript: a slice is {{start, stop, step}}, and this has {} parts",
                         parts.size());
    const auto part = [&](std::size_t i) { return i < parts.size() ? parts[i] : std::nullopt; };
    const Position step = part(2).value_or(Dim(1));
    if (!std::holds_alternative<Dim>(step))
        fail<TypeError>("subscript: a slice's step is an integer, and not a tensor");
    return {part(0), part(1), std::get<Dim>(step).value(site)};
}

template <class... Keys>
Tensor at_keys(const Tensor& x, const detail::Key& first, const Keys&... rest) {
    return subscript({x, first.site}, {first.subscript, rest.subscript...});
}

}  // namespace

Tensor subscript(const Operand& x, const std::vector<Subscript>& subscripts) {
    const Call call("subscript", x);
    return Subscripted(call, x.tensor(call.op()), subscripts).read();
}

Tensor set_subscript(const Operand& x, const std::vector<Subscript>& subscripts,
                     const Operand& values) {
    const Call call("set_subscript", x);
    const Tensor& base = x.tensor(call.op());
    // One value under a mask needs no count of its positions, so it fuses and can be traced.
    if (subscripts.size() == 1 && is_mask(subscripts[0]) &&
        (values.number() || values.tensor(call.op()).ndim() == 0)) {
        const auto& mask = std::get<Tensor>(subscripts[0]);
        if (mask.ndim() <= base.ndim() && !is_empty(mask)) {
            require_mask_fits(call, mask, base, 0);
            Dims shape = mask.dims();
            shape.resize(base.ndim(), 1);
            return where(call.reshape(mask, shape), as_update_of(call, base, values, {}), base);
        }
    }
    return Subscripted(call, base, subscripts).write(values);
}

detail::Key::Key(std::initializer_list<std::optional<Position>> slice, CallSite line)
    : subscript(slice_of(slice, line)), site(line) {}

Tensor Tensor::operator[](const detail::Key& i) const { return at_keys(*this, i); }

Tensor Tensor::operator()(const detail::Key& i, const detail::Key& j) const {
    return at_keys(*this, i, j);
}

Tensor Tensor::operator()(const detail::Key& i, const detail::Key& j, const detail::Key& k) const {
    return at_keys(*this, i, j, k);
}

Tensor Tensor::operator()(const detail::Key& i, const detail::Key& j, const detail::Key& k,
                          const detail::Key& l) const {
    return at_keys(*this, i, j, k, l);
}

FUSILE_OP(subscript, "x, key, /", "`x[key]`.");
FUSILE_OP(set_subscript, "x, key, values, /", "What `x` would be after `x[key] = values`.");

}  // namespace fusile
