#include "ops/reduction.hpp"

#include <algorithm>

#include "base/types/error.hpp"

namespace fusile {

std::vector<Tensor> add_reduction(const Call& call, graph::Reduce reduce,
                                  const std::vector<Tensor>& tuple, const Dims& shape) {
    const Tensor& first = tuple[0];
    Dim length = 1;
    for (const int axis : reduce.axes) length *= first.dims()[axis];
    if (reduce.needs_elements && is_zero(length)) {
        fail<ShapeError>(
            "{}: an axis to reduce is empty in shape {}, and there is no {} of nothing", call.op(),
            format_shape(first.dims()), call.op());
    }

    const bool is_single = known_equal(length, 1);
    if (!is_single && !is_empty(first)) {
        std::vector<graph::TensorType> types;
        for (const Tensor& x : tuple) types.push_back({x.dtype(), shape});
        return call.add_all(std::move(reduce), tuple, std::move(types), first.device());
    }
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < tuple.size(); ++i) {
        results.push_back(is_single
                              ? call.reshape(tuple[i], shape)
                              : call.constant(reduce.combiner->identity[i], shape, first.device()));
    }
    return results;
}

Reduction::Reduction(const char* op, CallSite site, const Tensor& x, const Axes& axes,
                     ReduceOptions options)
    : call(op, site), input(x), axes_(resolve_axes(op, axes, x.dims())) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
        const bool is_reduced = std::ranges::binary_search(axes_, axis);
        const Dim& extent = x.dims()[axis];
        row_shape_.push_back(is_reduced ? extent : 1);
        if (!is_reduced || options.keepdims) shape_.push_back(is_reduced ? 1 : extent);
    }
}

}  // namespace fusile
