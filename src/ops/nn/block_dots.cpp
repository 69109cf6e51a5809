// `dot_bytes` takes the weights as its unsigned bytes. Signed levels are raised by half their
// range, and each sum starts at what makes up for that.

#include "ops/nn/block_dots.hpp"

#include <numeric>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "kernel/dsl/function.hpp"
#include "ops/reduction.hpp"

namespace fusile::nn {
namespace {

using lang::Expr;

// A longer block is taken in pieces, since each is unrolled.
constexpr std::int64_t max_piece = 32;
constexpr int bytes_in_a_word = 4;

// Eight levels give the even ones and then the odd ones.
std::vector<Expr> as_unsigned_words(std::span<const Expr> levels, bool has_nibbles) {
    const bool is_signed = is_signed_integer(levels[0].dtype());
    std::vector<Expr> words;
    for (const Expr word : levels) {
        const std::uint32_t signs = !is_signed ? 0 : has_nibbles ? 0x88888888 : 0x80808080;
        const Expr raised = cast(word, uint32) ^ signs;
        if (!has_nibbles) words.push_back(raised);
        for (int shift = 0; shift <= 4 && has_nibbles; shift += 4)
            words.push_back(raised >> shift & 0x0F0F0F0FU);
    }
    return words;
}

// Joins the four bytes along the last axis but one.
Tensor joined_in_words(const Tensor& bytes, DType dtype) {
    const std::vector<Tensor> parts = unstack(bytes.astype(uint8).astype(dtype), -2);
    return parts[0] | parts[1] << 8 | parts[2] << 16 | parts[3] << 24;
}

// Its parameters are the start of the sum, the activations' words, and the weights' levels.
std::shared_ptr<const ir::Function> dot_of_a_piece(std::span<const Tensor> operands, int words) {
    std::vector<DType> dtypes;
    for (const Tensor& x : operands) dtypes.push_back(x.dtype());
    return lang::trace_function(dtypes, [&](std::span<const Expr> x) {
        const std::span levels = x.subspan(1 + words);
        Expr sum = x[0];
        for (int i = 1; const Expr word : as_unsigned_words(levels, std::ssize(levels) < words))
            sum = sum + lang::apply_op(ir::Op::dot_bytes, {cast(word, int32), x[i++]});
        return std::vector{sum};
    });
}

}  // namespace

Tensor product_by_block_dots(const Call& call, const Tensor& levels, const Tensor& scales,
                             const Quantized& weight) {
    const bool has_nibbles = itemsize(weight.levels.dtype()) == bytes_in_a_word;
    const std::int64_t block = levels.dim(2).value();
    const std::int64_t piece = std::gcd(block, max_piece);
    const Dim& rows = levels.dim(0);
    const Dim pieces = levels.dim(1) * (block / piece);
    const Dim& outputs = weight.levels.dim(1);
    const Dims shape = {1, rows, pieces, outputs};
    const auto by_row = [&](const Tensor& x) {
        return call.expand(reshape(x, {rows, pieces, 1}), shape);
    };

    const Tensor activations =
        reshape(levels, {rows, pieces, -1, bytes_in_a_word, has_nibbles ? 2 : 1});
    const Tensor words = joined_in_words(activations, int32);
    const Tensor weights =
        has_nibbles ? weight.levels
                    : joined_in_words(reshape(weight.levels, {-1, bytes_in_a_word, outputs}),
                                      weight.levels.dtype() == int8 ? int32 : uint32);
    const int raise = !is_signed_integer(weight.levels.dtype()) ? 0 : has_nibbles ? 8 : 128;

    std::vector<Tensor> operands = {by_row((sum(activations, {2, 3, 4}) * -raise).astype(int32))};
    for (const Tensor& word : unstack(reshape(words, {rows, pieces, -1}), 2))
        operands.push_back(by_row(word));
    for (const Tensor& part : unstack(reshape(weights, {pieces, -1, outputs}), 1))
        operands.push_back(call.expand(part, shape));
    const graph::Map dot{dot_of_a_piece(operands, static_cast<int>(piece / bytes_in_a_word))};
    const Tensor sums = call.cast(call.add(dot, operands, {{int32, shape}}), scales.dtype());

    const Tensor both_scales = by_row(repeat(scales, block / piece, 1)) *
                               repeat(call.cast(weight.scales, scales.dtype()), block / piece, 0);
    const graph::Reduce over_pieces{{2},
                                    contraction_combiner(graph::Contraction::thin, scales.dtype())};
    return squeeze(add_reduction(call, over_pieces, {sums * both_scales}, {1, rows, outputs})[0],
                   0);
}

}  // namespace fusile::nn
