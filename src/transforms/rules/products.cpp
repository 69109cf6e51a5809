#include <fusile/linalg.hpp>
#include <fusile/views.hpp>

#include "api/capture.hpp"
#include "ops/windows.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Tensors bilinear_jvp(Step& step, const Tensors& tangents) {
    return {plus(step.is_marked[0] ? step.on({tangents[0], step.operands[1]})[0] : Tensor(),
                 step.is_marked[1] ? step.on({step.operands[0], tangents[1]})[0] : Tensor())};
}

bool is_transposed_view(const Tensor& x) {
    const std::lock_guard lock(graph_mutex());
    const graph::Node* node = node_of(x).get();
    while (graph::is<graph::Reshape>(node->primitive()) && !node->is_evaluated())
        node = node->operands()[0].node.get();
    const auto* permute = std::get_if<graph::Permute>(&node->primitive());
    return permute != nullptr && permute->axes.back() + 1 != std::ssize(permute->axes);
}

// If the operand is a transposed view, as a linear layer's weights are, its cotangent is computed
// in the layout of the viewed tensor. Otherwise the update of the weights would read it strided.
Tensor product_for(const Tensor& factor, const Tensor& left, const Tensor& right) {
    return is_transposed_view(factor)
               ? matrix_transpose(matmul(matrix_transpose(right), matrix_transpose(left)))
               : matmul(left, right);
}

Tensors matmul_vjp(Step& step, const Tensors& cotangents) {
    const Tensor& left = step.operands[0];
    const Tensor& right = step.operands[1];
    return {
        step.is_marked[0] ? product_for(left, cotangents[0], matrix_transpose(right)) : Tensor(),
        step.is_marked[1] ? product_for(right, matrix_transpose(left), cotangents[0]) : Tensor()};
}

// If one operand is a single matrix that the batch shares, the whole batch is one GEMM.
Tensors batch_matmul(Step& step) {
    const Tensor& left = step.operands[0];
    const Tensor& right = step.operands[1];
    if (step.is_marked[0] || !known_equal(left.dim(0), 1)) return {matmul(left, right)};
    return {matrix_transpose(matmul(matrix_transpose(right), matrix_transpose(left)))};
}

graph::ConvShape adjoint_of(graph::ConvShape conv) {
    std::swap(conv.inputs_per_group, conv.outputs_per_group);
    for (WindowAxis& axis : conv.axes) std::swap(axis.input, axis.output);
    conv.is_transposed = !conv.is_transposed;
    return conv;
}

Tensors conv_vjp(Step& step, const Tensors& cotangents) {
    const graph::ConvShape& conv = step.as<graph::Conv>().shape;
    const Tensor& images = step.operands[0];
    const Tensor& weights = step.operands[1];
    Tensors of_operands(2);
    if (step.is_marked[0])
        of_operands[0] = convolve(step.call, cotangents[0], weights, adjoint_of(conv));
    if (step.is_marked[1]) {
        of_operands[1] =
            conv.is_transposed
                ? cotangent_of_weights(step.call, adjoint_of(conv), cotangents[0], images)
                : cotangent_of_weights(step.call, conv, images, cotangents[0]);
    }
    return of_operands;
}

// A batch of images is more images, and a batch of weights is more groups.
Tensors batch_conv(Step& step) {
    graph::ConvShape conv = step.as<graph::Conv>().shape;
    const Dim& size = step.batch_size();
    const Dims& shape = step.types[0].shape;
    const auto merged = [](const Tensor& x, int axis) {
        return reshape(x, joined(head(x.dims(), axis), Dims{x.dim(axis) * x.dim(axis + 1)},
                                 tail(x.dims(), axis + 2)));
    };
    if (!step.is_marked[1]) {
        conv.images *= size;
        return {reshape(convolve(step.call, merged(step.operands[0], 0), step.operands[1], conv),
                        joined(Dims{size}, shape))};
    }
    conv.groups *= size;
    const Tensor grouped = convolve(step.call, merged(swapaxes(batches_of(step)[0], 0, 1), 1),
                                    merged(step.operands[1], 0), conv);
    return {swapaxes(reshape(grouped, joined(Dims{shape[0], size}, tail(shape, 1))), 0, 1)};
}

}  // namespace

const Rules matmul_rules{bilinear_jvp, matmul_vjp, batch_matmul};
const Rules conv_rules{bilinear_jvp, conv_vjp, batch_conv};

}  // namespace fusile::transforms
