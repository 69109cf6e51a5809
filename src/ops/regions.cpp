#include "ops/regions.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/transforms/flat.hpp>

#include "api/tracing.hpp"
#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/fixed_distance.hpp"
#include "ops/gathering.hpp"

namespace fusile {
namespace {

// Counts a position from the front, even if the sign of a symbolic one is not known.
Dim from_the_front(const Dim& position, const Dim& extent) {
    if (known_at_most(0, position)) return position;
    if (known_at_most(position, -1)) return position + extent;
    return position + clamped(-position, 0, 1) * extent;
}

// A slice of a known bound may be shortened, so the bound is read if it can be.
std::optional<Dim> known_bound(const Call& call, const Position& bound) {
    if (auto size = known_position(call, bound)) return size;
    const auto& given = std::get<Tensor>(bound);
    if (node_of(given)->is_traced()) return std::nullopt;
    return as_signed_indices(given, max_elements).item<std::int64_t>();
}

// A number stays one, so that the host works on it and can check it.
Tensor as_index(const Call& call, const Position& position, const Tensor& x, const Dim& extent) {
    const auto* given = std::get_if<Tensor>(&position);
    if (given == nullptr) return detail::weak_size(std::get<Dim>(position), x.device());
    if (as_weak(*given) != nullptr) return *given;
    call.require_same_device(x, *given);
    return as_signed_indices(*given, extent);
}

[[noreturn]] void refuse_overrun(const Call& call, const Dim& start, const Dim& length,
                                 std::size_t axis, const Dims& whole) {
    fail<IndexError>("{}: {} positions from {} do not fit axis {} of shape {}", call.op(), length,
                     start, axis, format_shape(whole));
}

}  // namespace

Region::Region(const Call& call, const Tensor& x, const std::vector<Slice>& slices)
    : call_(call), x_(x), view_{Dims(x.ndim()), Shape(x.ndim(), 1)}, shape_(x.dims()) {
    if (std::ssize(slices) > x.ndim()) {
        fail<ShapeError>("{}: {} slices were given for shape {}", call.op(), slices.size(),
                         format_shape(x.dims()));
    }
    for (int axis = 0; axis < std::ssize(slices); ++axis) cut(axis, slices[axis]);
}

Region& Region::cut(int axis, const Slice& slice) {
    if (slice.step == 0) fail<ValueError>("{}: the step for axis {} is 0", call_.op(), axis);
    const Dim& extent = x_.dims()[axis];
    // Longer steps, and bounds that are further out, do the same and could overflow.
    const std::int64_t reach = std::min(sizes::range_of(extent).max, max_elements) + 1;
    const std::int64_t step = std::clamp(slice.step, -reach, reach);
    const auto count_steps = [&](const Dim& distance) {
        const Dim ahead = Dim::max(step > 0 ? distance : -distance, 0);
        return step == 1 ? ahead : ceil_div(ahead, std::abs(step));
    };
    const auto start = slice.start ? known_bound(call_, *slice.start) : std::nullopt;
    const auto stop = slice.stop ? known_bound(call_, *slice.stop) : std::nullopt;

    if ((slice.start && !start) || (slice.stop && !stop)) {
        const auto distance = start || stop || !slice.start || !slice.stop
                                  ? std::nullopt
                                  : detail::fixed_distance(std::get<Tensor>(*slice.start),
                                                           std::get<Tensor>(*slice.stop));
        if (!distance) {
            fail<ValueError>(
                "{}: the length of the slice on axis {} depends on a traced value; write it as i "
                "to "
                "i + length, or use narrow",
                call_.op(), axis);
        }
        // If only one end counts from the back, the length is another. That stays out of range.
        const Tensor first = as_index(call_, *slice.start, x_, extent);
        const Tensor end = as_index(call_, *slice.stop, x_, extent);
        look_up(axis, where(end < 0, where(first < 0, first + extent, end), first),
                count_steps(*distance), step);
        return *this;
    }

    const Dim low = step > 0 ? 0 : -1;
    const Dim high = low + extent;
    const auto place = [&](const Dim& bound) -> Dim {
        if (!bound.is_symbolic() && !extent.is_symbolic()) {
            const std::int64_t at = example_of(bound);
            return std::clamp(at < 0 ? at + example_of(extent) : at, example_of(low),
                              example_of(high));
        }
        return clamped(from_the_front(clamped(bound, -reach, reach), extent), low, high);
    };
    const Dim first = start ? place(*start) : step > 0 ? low : high;
    const Dim end = stop ? place(*stop) : step > 0 ? high : low;
    shape_[axis] = count_steps(end - first);
    view_.starts[axis] = first;
    view_.steps[axis] = known_at_most(shape_[axis], 1) ? 1 : step;
    return *this;
}

Region& Region::narrow(int axis, const Position& start, const Dim& length) {
    const Dim& extent = x_.dims()[axis];
    const std::optional<Dim> known = known_position(call_, start);
    const Dim first = from_the_front(known.value_or(0), extent);
    if (exceeds(0, first) || exceeds(0, length) || exceeds(length, extent - first))
        refuse_overrun(call_, known.value_or(0), length, axis, x_.dims());
    if (known) {
        view_.starts[axis] = first;
        shape_[axis] = length;
    } else {
        const Tensor given = as_index(call_, start, x_, extent);
        look_up(axis, where(given < 0, given + extent, given), length, 1);
    }
    return *this;
}

void Region::look_up(int axis, const Tensor& first, const Dim& length, std::int64_t step) {
    const DType dtype = result_type(first.dtype(), position_dtype(length * std::abs(step)));
    const Tensor offsets = call_.iota(dtype, {length}, x_.device(), {0, step});
    lookups_.push_back({axis, first, step, offsets + first});
    shape_[axis] = length;
}

bool Region::is_view_whole() const {
    for (int axis = 0; axis < x_.ndim(); ++axis) {
        if (std::ranges::count(lookups_, axis, &Lookup::axis) == 0 &&
            (view_.steps[axis] != 1 || !known_equal(view_.starts[axis], 0) ||
             !known_equal(shape_[axis], x_.dims()[axis])))
            return false;
    }
    return true;
}

Tensor Region::view_of(const Tensor& x) const {
    if (is_view_whole()) return x;
    std::vector<graph::TensorType> types(1);
    types[0] = {x.dtype(), shape_};
    for (const Lookup& lookup : lookups_) types[0].shape[lookup.axis] = x.dims()[lookup.axis];
    return call_.add(view_, {&x, 1}, std::move(types));
}

Tensor Region::read_from(const Tensor& x) const {
    Tensor part = view_of(x);
    for (const Lookup& lookup : lookups_)
        part = take_by_label(call_, part, lookup.positions, lookup.axis);
    return part;
}

Tensor Region::read() const { return read_from(x_); }

Tensor Region::replaced_by(const Operand& values) const {
    const Tensor updates = as_update_of(call_, x_, values, shape_);
    if (is_empty(updates)) return x_;
    if (lookups_.empty()) {
        if (known_equal(shape_, x_.dims())) return view_of(updates);  // it can only be reversed
        return call_.add(graph::UpdateSlice{view_}, std::array{x_, updates},
                         {{x_.dtype(), x_.dims()}});
    }

    for (const auto& [axis, first, step, positions] : lookups_) {
        if (as_weak(first) == nullptr) continue;
        // Such a check counts from the end, which has been done.
        const Dim& extent = x_.dims()[axis];
        for (const Tensor& end : {first, first + (shape_[axis] - 1) * step})
            check_before_replays(call_, where(end < 0, end - extent, end), extent);
    }
    if (lookups_.size() == 1 && is_view_whole())
        return set_by_label(call_, x_, lookups_[0].positions, updates, lookups_[0].axis);

    // By the row-major places, so that the update is in place whatever else is cut.
    const auto flat = [&](const Tensor& x) { return call_.reshape(x, {x.count()}); };
    const Tensor places = read_from(call_.iota(position_dtype(x_.count()), x_.dims(), x_.device()));
    return call_.reshape(set_distinct(call_, flat(x_), flat(places), flat(updates)), x_.dims());
}

std::vector<Slice> along(int axis, Slice slice) {
    std::vector<Slice> slices(axis + 1);
    slices[axis] = std::move(slice);
    return slices;
}

void require_inside(const Call& call, const graph::Slice& view, const Dims& shape,
                    const Dims& whole) {
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
        const Dim& first = view.starts[axis];
        const Dim last = first + (shape[axis] - 1) * view.steps[axis];
        const bool rises = view.steps[axis] > 0;
        if (exceeds(0, shape[axis]) ||
            (!is_zero(shape[axis]) &&
             (exceeds(0, rises ? first : last) || exceeds(rises ? last : first, whole[axis] - 1))))
            refuse_overrun(call, first, shape[axis], axis, whole);
    }
}

std::optional<Dim> known_position(const Call& call, const Position& position) {
    const auto* given = std::get_if<Tensor>(&position);
    if (given == nullptr) return std::get<Dim>(position);
    if (!is_integer(given->dtype()))
        fail<TypeError>("{}: a position must be an integer, not {}", call.op(), given->dtype());
    if (given->ndim() != 0) {
        fail<ShapeError>("{}: a position has shape {}, and needs (); use take for several",
                         call.op(), format_shape(given->dims()));
    }
    return as_size(call, *given);
}

// In a nested trace the write may be in a branch that is not taken.
void check_before_replays(const Call& call, const Tensor& index, const Dim& extent) {
    const graph::Weak* number = as_weak(index);
    const TensorTrace* trace = TensorTrace::innermost();
    if (number != nullptr && number->known && trace != nullptr &&
        number->known->trace == trace->id())
        number->known->program->add_index_check(call.origin(), number->known->slot, extent.value());
}

}  // namespace fusile
