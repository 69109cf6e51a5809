#include <fusile/reductions.hpp>

#include <algorithm>

#include "core/error.hpp"
#include "tensor/combiners.hpp"
#include "tensor/promotion.hpp"

namespace fusile {
namespace {

using ir::Op;

// One reduction's axes, and the shapes that follow from them.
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

    void require_elements() const {
        if (length() > 0) return;
        fail<ShapeError>(
            "{}: an axis to reduce is empty in shape {}, and there is no {} of nothing", call.op(),
            format_shape(input.shape()), call.op());
    }

    /// `x` has the input's shape.
    Tensor reduce(Op op, const Tensor& x) const {
        return reduce(plain_combiner(op, x.dtype()), {x}, 0);
    }

    Tensor reduce(const CombinerPtr& combiner, const std::vector<Tensor>& tuple, int result) const {
        if (length() == 0) return call.constant(combiner->identity[result], shape_, input.device());
        if (length() == 1) return call.reshape(tuple[result], shape_);
        std::vector<graph::TensorType> types;
        types.reserve(tuple.size());
        for (const Tensor& x : tuple) types.push_back({x.dtype(), shape_});
        return call.add(graph::Reduce{axes_, combiner}, tuple, std::move(types), result);
    }

    /// Each element's place in its row.
    Tensor positions() const {
        const DType dtype = fits(length(), int32) ? int32 : int64;
        return call.expand(call.iota(dtype, row_shape_, input.device()), input.shape());
    }

    const Call call;
    const Tensor& input;

private:
    std::vector<int> axes_;
    Shape row_shape_;
    Shape shape_;
};

Tensor extreme(Op op, const Reduction& reduction) {
    reduction.require_elements();
    const DType dtype = reduction.input.dtype();
    const Tensor wide = reduction.call.cast(reduction.input, widened(dtype));
    return reduction.call.cast(reduction.reduce(op, wide), dtype);
}

Tensor position_of_extreme(Op op, const Reduction& reduction) {
    reduction.require_elements();
    const Tensor values = reduction.call.cast(reduction.input, widened(reduction.input.dtype()));
    const Tensor positions = reduction.positions();
    const CombinerPtr combiner = winner_combiner(op, values.dtype(), positions.dtype());
    return reduction.call.cast(reduction.reduce(combiner, {values, positions}, 1), int64);
}

}  // namespace

Tensor sum(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction reduction("sum", x, axes, options);
    const DType given = reduction.input.dtype();
    const DType dtype = is_float(given) ? given : is_unsigned_integer(given) ? uint64 : int64;
    const Tensor wide = reduction.call.cast(reduction.input, widened(dtype));
    return reduction.call.cast(reduction.reduce(Op::add, wide), dtype);
}

Tensor mean(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction reduction("mean", x, axes, options);
    const Call& call = reduction.call;
    const DType dtype = as_float(reduction.input.dtype());
    const Tensor total = reduction.reduce(Op::add, call.cast(reduction.input, widened(dtype)));
    return call.cast(call.apply(Op::divide, {total, call.constant_like(reduction.length(), total)}),
                     dtype);
}

Tensor min(const Operand& x, const Axes& axes, ReduceOptions options) {
    return extreme(Op::minimum, {"min", x, axes, options});
}

Tensor max(const Operand& x, const Axes& axes, ReduceOptions options) {
    return extreme(Op::maximum, {"max", x, axes, options});
}

Tensor argmin(const Operand& x, const Axes& axes, ReduceOptions options) {
    return position_of_extreme(Op::minimum, {"argmin", x, axes, options});
}

Tensor argmax(const Operand& x, const Axes& axes, ReduceOptions options) {
    return position_of_extreme(Op::maximum, {"argmax", x, axes, options});
}

Tensor softmax(const Operand& x, const Axes& axes) {
    const Reduction rows("softmax", x, axes, keepdims);
    const Call& call = rows.call;
    const DType dtype = as_float(rows.input.dtype());
    const Tensor logits = call.cast(rows.input, widened(dtype));
    const Tensor peak = call.expand(rows.reduce(Op::maximum, logits), logits.shape());
    const Tensor weights = call.apply(Op::exp, {call.apply(Op::subtract, {logits, peak})});
    const Tensor total = rows.reduce(Op::add, weights);
    // One division a row, in place of one an element.
    const Tensor scale = call.apply(Op::divide, {call.constant_like(1, total), total});
    return call.cast(call.apply(Op::multiply, {weights, call.expand(scale, logits.shape())}),
                     dtype);
}

}  // namespace fusile
