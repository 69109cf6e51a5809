#include "ops/pieces.hpp"

#include "base/types/error.hpp"

namespace fusile {
namespace {

// The slice that a pad comes to if it adds no border.
std::optional<graph::Slice> as_crop(const graph::Pad& pad, const Dims& source, const Dims& shape) {
    graph::Slice crop{{}, Shape(shape.size(), 1)};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Dim& start = crop.starts.emplace_back(-pad.before[axis]);
        if (!known_at_most(0, start) || !known_at_most(start + shape[axis], source[axis]))
            return std::nullopt;
    }
    return crop;
}

}  // namespace

Tensor add_pad(const Call& call, const graph::Pad& pad, std::span<const Tensor> operands,
               const Dims& shape) {
    const Tensor& x = operands[0];
    const graph::TensorType type{x.dtype(), shape};
    checked_size(call.op(), shape);
    if (type.is_empty()) return call.constant({x.dtype()}, shape, x.device());
    if (is_empty(x)) {
        if (pad.border == graph::Border::constant) return operands[1];
        fail<ShapeError>("{}: shape {} is empty, so only a constant can pad it", call.op(),
                         format_shape(x.dims()));
    }
    const std::optional<graph::Slice> crop = as_crop(pad, x.dims(), shape);
    if (!crop) return call.add(pad, operands, {type});
    return known_equal(x.dims(), shape) ? x : call.add(*crop, operands.first(1), {type});
}

Tensor among_zeros(const Call& call, const Tensor& x, const Dims& starts, const Dims& shape) {
    return add_pad(call, {starts}, std::array{x, call.constant({x.dtype()}, shape, x.device())},
                   shape);
}

Tensor add_concat(const Call& call, std::span<const Tensor> pieces, int axis) {
    graph::TensorType type{pieces[0].dtype(), pieces[0].dims()};
    type.shape[axis] = 0;
    std::vector<Tensor> kept;
    for (const Tensor& piece : pieces) {
        type.shape[axis] += piece.dim(axis);
        checked_size(call.op(), type.shape);
        if (!is_empty(piece)) kept.push_back(piece);
    }
    if (kept.empty()) return call.constant({type.dtype}, type.shape, pieces[0].device());
    return kept.size() == 1 ? kept[0] : call.add(graph::Concat{axis}, kept, {type});
}

}  // namespace fusile
