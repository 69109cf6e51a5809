#include "loops/plain_factors.hpp"

#include "kernel/ir/tile_product.hpp"
#include "loops/contraction.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

// The nest's loops are the batches, the rows, the columns and K.
std::optional<PlainFactor> plain_factor(const Nest& nest, int factor, Loop line_loop) {
    constexpr Loop batch_loop{0}, k_loop{3};
    const Term& widened = nest.terms[factor];
    if (widened.kind != Term::Kind::apply || widened.op != ir::Op::cast || widened.dtype != float32)
        return std::nullopt;
    const Term& load = nest.terms[widened.inputs[0]];
    if (load.kind != Term::Kind::load || !load.inputs.empty() || !is_half(load.dtype))
        return std::nullopt;
    for (const auto& [digit, scale] : load.index.terms()) {
        if (digit.nested || digit.wraps() || !digit.is_lowest()) return std::nullopt;
    }
    const auto stride_of = [&](Loop loop) {
        return slope_of(load.index, Loop{inner_variable(loop)}, 1);
    };
    const bool is_k_major = known_equal(stride_of(k_loop), 1);
    graph::Layout matrices{{}, {}, load.index.offset()};
    for (const Loop loop :
         {batch_loop, is_k_major ? line_loop : k_loop, is_k_major ? k_loop : line_loop}) {
        matrices.shape.push_back(nest.extents[loop]);
        matrices.strides.push_back(stride_of(loop));
    }
    if (!suits_tensor_map(matrices)) return std::nullopt;
    return PlainFactor{widened.inputs[0], is_k_major, std::move(matrices)};
}

}  // namespace

bool suits_tensor_map(const graph::Layout& layout) {
    constexpr std::int64_t max_extent = std::int64_t{1} << 30;  // for coordinates of 32 bits
    const std::size_t last = layout.shape.size() - 1;
    for (std::size_t axis = 0; axis <= last; ++axis) {
        const Dim& stride = layout.strides[axis];
        const bool steps_well = axis == last
                                    ? known_equal(stride, 1)
                                    : known_equal(layout.shape[axis], 1) ||
                                          (known_at_most(axis + 1 == last ? 1 : 0, stride) &&
                                           known_multiple(stride, ir::piece_columns));
        if (!steps_well || !assume_at_most(layout.shape[axis], max_extent)) return false;
    }
    return known_multiple(layout.offset, ir::piece_columns);
}

std::optional<std::array<PlainFactor, 2>> find_plain_factors(const Nest& nest) {
    const std::optional<Gemm> gemm = find_gemm(nest);
    if (!gemm) return std::nullopt;
    const auto& [batches, rows, columns, k] = gemm->shape;
    const Nest axes = subdivided(nest, {batches, rows, columns}, {k});
    const auto left = plain_factor(axes, gemm->left, Loop{1});
    const auto right = left ? plain_factor(axes, gemm->right, Loop{2}) : std::nullopt;
    if (!right || nest.terms[left->load].dtype != nest.terms[right->load].dtype)
        return std::nullopt;
    return std::array{*left, *right};
}

}  // namespace fusile::loops
