#pragma once

#include <algorithm>

#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/combiners.hpp"

namespace fusile {

/// One reduction's axes, and the shapes that follow from them.
class Reduction {
public:
    Reduction(const char* op, const Operand& x, const Axes& axes, ReduceOptions options)
        : call(op, x), input(x.tensor(op)), axes_(resolve_axes(op, axes, input.shape())) {
        for (int axis = 0; axis < input.ndim(); ++axis) {
            const bool is_reduced = std::ranges::binary_search(axes_, axis);
            row_shape_.push_back(is_reduced ? input.shape(axis) : 1);
            if (!is_reduced || options.keepdims)
                shape_.push_back(is_reduced ? 1 : input.shape(axis));
        }
    }

    std::int64_t length() const { return element_count(row_shape_); }

    /// For what picks one of the elements.
    void require_elements() const {
        require_kind(call, ir::Domain::ordered, input.dtype());
        if (length() > 0) return;
        fail<ShapeError>(
            "{}: an axis to reduce is empty in shape {}, and there is no {} of nothing", call.op(),
            format_shape(input.shape()), call.op());
    }

    /// `x` has the input's shape.
    Tensor reduce(ir::Op op, const Tensor& x) const {
        return reduce(plain_combiner(op, x.dtype()), {x})[0];
    }

    std::vector<Tensor> reduce(const CombinerPtr& combiner,
                               const std::vector<Tensor>& tuple) const {
        std::vector<graph::TensorType> types;
        for (const Tensor& x : tuple) types.push_back({x.dtype(), shape_});
        if (input.size() > 0 && length() > 1)
            return call.add_all(graph::Reduce{axes_, combiner}, tuple, std::move(types),
                                input.device());
        std::vector<Tensor> results;
        for (std::size_t i = 0; i < tuple.size(); ++i) {
            results.push_back(length() == 1
                                  ? call.reshape(tuple[i], shape_)
                                  : call.constant(combiner->identity[i], shape_, input.device()));
        }
        return results;
    }

    /// Each element's place in its row.
    Tensor positions() const {
        return call.expand(call.iota(position_dtype(length()), row_shape_, input.device()),
                           input.shape());
    }

    /// The input in the float or complex dtype that a composite computes in.
    Tensor as_wide_floats() const { return call.cast(input, widened(as_float(input.dtype()))); }
    /// A real result of such a composite, in the dtype and the shape that the caller gets.
    Tensor finish(const Tensor& x) const {
        return call.reshape(call.cast(x, real_like(as_float(input.dtype()))), shape_);
    }

    const Call call;
    const Tensor& input;

private:
    std::vector<int> axes_;
    Shape row_shape_;
    Shape shape_;
};

}  // namespace fusile
