#pragma once

#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "graph/ir/combiners.hpp"
#include "ops/table/fields.hpp"

namespace fusile {

FUSILE_FIELDS(ReduceOptions, keepdims)

/// A reduction of a tuple to this shape, or what stands for one if there is nothing to combine.
std::vector<Tensor> add_reduction(const Call& call, graph::Reduce reduce,
                                  const std::vector<Tensor>& tuple, const Dims& shape);

/// One reduction's axes, and the shapes that follow from them.
class Reduction {
public:
    Reduction(const char* op, const Operand& x, const Axes& axes, ReduceOptions options)
        : Reduction(op, x.site(), x.tensor(op), axes, options) {}
    /// As a part of another op.
    Reduction(const Call& whole, const Tensor& x, const Axes& axes, ReduceOptions options)
        : Reduction(whole.op(), CallSite(), x, axes, options) {}

    const std::vector<int>& axes() const { return axes_; }
    const Dims& shape() const { return shape_; }
    Dim length() const { return element_count(row_shape_); }

    /// `x` has the input's shape.
    Tensor reduce(ir::Op op, const Tensor& x) const {
        return reduce(plain_combiner(op, x.dtype()), {x})[0];
    }
    std::vector<Tensor> reduce(const CombinerPtr& combiner,
                               const std::vector<Tensor>& tuple) const {
        return add_reduction(call, {axes_, combiner}, tuple, shape_);
    }
    /// For what picks one of the elements. Throws ShapeError if there is none.
    std::vector<Tensor> pick(const CombinerPtr& combiner, const std::vector<Tensor>& tuple) const {
        return add_reduction(call, {axes_, combiner, true}, tuple, shape_);
    }

    /// Each element's place in its row.
    Tensor positions() const {
        return call.expand(call.iota(position_dtype(length()), row_shape_, input.device()),
                           input.dims());
    }

    /// The input in a float or complex dtype, and in the one that a composite computes in.
    Tensor as_floats() const { return call.cast(input, as_float(input.dtype())); }
    Tensor as_wide_floats() const { return call.cast(input, widened(as_float(input.dtype()))); }

    /// A real result of such a composite, in the dtype and the shape that the caller gets.
    Tensor finish(const Tensor& x) const {
        return call.reshape(call.cast(x, real_like(as_float(input.dtype()))), shape_);
    }

    const Call call;
    const Tensor& input;

private:
    Reduction(const char* op, CallSite site, const Tensor& x, const Axes& axes,
              ReduceOptions options);

    std::vector<int> axes_;
    Dims row_shape_;
    Dims shape_;
};

}  // namespace fusile
