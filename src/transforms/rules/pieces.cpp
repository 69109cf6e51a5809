// The adjoints of pads and concatenations are slices and pads, so they too are read in place.

#include "ops/pieces.hpp"

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

using graph::Border;

Tensors jvp_of_pieces(Step& step, const Tensors& tangents) {
    return step.on(or_zeros(step.call, tangents, step.operands));
}

/// Adds the cotangent of one axis's borders into that of the elements which they repeat.
class BorderAdjoint {
public:
    BorderAdjoint(const Step& step, const Tensor& cotangent, int axis)
        : call_(step.call),
          cotangent_(cotangent),
          axis_(axis),
          border_(step.as<graph::Pad>().border),
          extent_(step.operands[0].dim(axis)),
          before_(step.as<graph::Pad>().before[axis]),
          after_(cotangent.dim(axis) - extent_ - before_),
          shape_(cotangent.dims()) {
        shape_[axis] = extent_;
    }

    Tensor result() const {
        const bool only_rolls = border_ == Border::wrap || known_equal(before_, 0);
        if (only_rolls && known_equal(cotangent_.dim(axis_), extent_))
            return add_pad(call_, {on_axis(-before_), border_}, {&cotangent_, 1}, shape_);
        if (!repeats_once(before_) || !repeats_once(after_)) return scattered();

        const Tensor first = narrow(cotangent_, axis_, 0, before_);
        const Tensor last = narrow(cotangent_, axis_, before_ + extent_, after_);
        Tensor total = narrow(cotangent_, axis_, before_, extent_);
        const auto add = [&](const Tensor& strip, const Dim& start) {
            total = total + among_zeros(call_, strip, on_axis(start), shape_);
        };
        if (border_ == Border::edge) {
            if (!is_empty(first)) add(sum(first, axis_, keepdims), 0);
            if (!is_empty(last)) add(sum(last, axis_, keepdims), extent_ - 1);
        } else if (border_ == Border::reflect) {
            if (!is_empty(first)) add(flip(first, axis_), 1);
            if (!is_empty(last)) add(flip(last, axis_), extent_ - 1 - after_);
        } else {
            if (!is_empty(first)) add(first, extent_ - before_);
            if (!is_empty(last)) add(last, 0);
        }
        return total;
    }

private:
    Dims on_axis(const Dim& value) const {
        Dims values(shape_.size());
        values[axis_] = value;
        return values;
    }

    // Whether a border of this width comes from one pass over the axis.
    bool repeats_once(const Dim& width) const {
        return known_at_most(0, width) &&
               (border_ == Border::edge ||
                known_at_most(width, border_ == Border::wrap ? extent_ : extent_ - 1));
    }

    Tensor scattered() const {
        const Tensor zeros = call_.constant({cotangent_.dtype()}, shape_, cotangent_.device());
        Dims line(shape_.size(), 1);
        line[axis_] = extent_;
        const Tensor source = call_.iota(position_dtype(extent_), line, zeros.device());
        line[axis_] = cotangent_.dim(axis_);
        const Tensor places = add_pad(call_, {on_axis(before_), border_}, {&source, 1}, line);
        return scatter_values(call_, {axis_, graph::Merge::add, graph::BadIndex::ignored}, zeros,
                              call_.expand(places, cotangent_.dims()), cotangent_);
    }

    const Call& call_;
    const Tensor& cotangent_;
    int axis_;
    Border border_;
    Dim extent_;
    Dim before_;
    Dim after_;
    Dims shape_;
};

Tensors pad_vjp(Step& step, const Tensors& cotangents) {
    const graph::Pad& pad = step.as<graph::Pad>();
    const Tensor& x = step.operands[0];
    Tensor cotangent = cotangents[0];
    if (pad.border != Border::constant) {
        for (int axis = x.ndim() - 1; axis >= 0; --axis)
            cotangent = BorderAdjoint(step, cotangent, axis).result();
        return {cotangent};
    }
    Dims back;
    for (const Dim& width : pad.before) back.push_back(-width);
    return {among_zeros(step.call, cotangent, back, x.dims()),
            step.is_marked[1] ? step.on({step.call.constant_like(0, x), cotangent})[0] : Tensor()};
}

Tensors batch_pad(Step& step) {
    const graph::Pad& pad = step.as<graph::Pad>();
    return step.batched(graph::Pad{joined(Dims{0}, pad.before), pad.border}, batches_of(step));
}

Tensors concat_vjp(Step& step, const Tensors& cotangents) {
    const int axis = step.as<graph::Concat>().axis;
    Tensors parts;
    Dim start = 0;
    for (const Tensor& piece : step.operands) {
        parts.push_back(narrow(cotangents[0], axis, start, piece.dim(axis)));
        start += piece.dim(axis);
    }
    return parts;
}

Tensors batch_concat(Step& step) {
    return step.batched(graph::Concat{step.as<graph::Concat>().axis + 1}, batches_of(step));
}

}  // namespace

const Rules pad_rules{jvp_of_pieces, pad_vjp, batch_pad};
const Rules concat_rules{jvp_of_pieces, concat_vjp, batch_concat};

}  // namespace fusile::transforms
