#include "ops/attending.hpp"

#include <limits>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "ops/reduction.hpp"

namespace fusile {
namespace {

// With fewer queries or keys the scores are no larger than the operands, and plain ops fuse with
// their neighbours.
constexpr std::int64_t min_attended_length = 16;
constexpr std::int64_t max_attended_length = 1 << 29;
// The kernel keeps a few rows for each invocation in shared memory.
constexpr std::int64_t max_attended_features = 256;

// A GEMM would need a float32 copy of a 16-bit cache. For one query in each of this many heads,
// reading the cache again for each head costs less.
constexpr std::int64_t max_heads_without_gemm = 8;

constexpr double hidden = -std::numeric_limits<double>::infinity();

Dim heads_of(const Dims& shape) { return shape.size() > 2 ? shape.end()[-3] : 1; }

bool has_groups(const Dims& rows, const Dims& matrices) {
    return rows.size() > 2 && matrices.size() > 2 &&
           !known_equal(heads_of(rows), heads_of(matrices));
}

// The queries of a group of heads are just more rows, so no key or value is repeated.
Tensor in_groups(const Call& call, const Tensor& rows, const Dim& groups) {
    Dims shape = rows.dims();
    shape.end()[-2] *= std::exchange(shape.end()[-3], groups) / groups;
    return call.reshape(rows, shape);
}

// The matrices are keys or values, which may have been widened from the dtype `stored`.
Tensor times_grouped(const Call& call, const Tensor& rows, const Tensor& matrices, DType stored) {
    if (!has_groups(rows.dims(), matrices.dims())) return matmul(rows, matrices);
    const Tensor grouped = in_groups(call, rows, matrices.dim(-3));
    const bool widens_in_registers = stored != matrices.dtype() && known_equal(rows.dim(-2), 1) &&
                                     known_at_most(grouped.dim(-2), max_heads_without_gemm);
    const Tensor product = widens_in_registers
                               ? sum(expand_dims(grouped, -1) * expand_dims(matrices, -3), -2)
                               : matmul(grouped, matrices);
    Dims shape = product.dims();
    shape.end()[-3] = rows.dim(-3);
    shape.end()[-2] = rows.dim(-2);
    return call.reshape(product, shape);
}

Dims shape_times_grouped(const Call& call, const Dims& rows, const Dims& matrices,
                         const Dim& columns) {
    Dims leading(matrices.begin(), matrices.end() - 2);
    if (has_groups(rows, matrices)) {
        const Dim groups = std::exchange(leading.back(), 1);
        if (is_zero(groups) || heads_of(rows) % groups != 0)
            fail<ShapeError>("attention: the queries' {} heads do not fall into {} groups",
                             heads_of(rows), groups);
    }
    Dims shape = broadcast_shapes(call.op(), {rows.begin(), rows.end() - 2}, leading);
    shape.insert(shape.end(), {rows.end()[-2], columns});
    return shape;
}

Tensor in_wide_floats(const Call& call, const Tensor& x) {
    return call.cast(x, widened(x.dtype()));
}

/// The softmax weight of each query for each key. Unlike in `softmax`, a wholly masked row has
/// zeros.
struct AttentionWeights {
    AttentionWeights(const Call& call, const graph::Attention& attention,
                     const std::vector<Tensor>& operands) {
        const auto wide = [&](int i) { return in_wide_floats(call, operands[i]); };
        Tensor scores =
            times_grouped(call, wide(0), matrix_transpose(wide(1)), operands[1].dtype());
        if (attention.score_function) {
            std::vector<Tensor> arguments = {scores};
            for (const Tensor& x : std::span(operands).subspan(attention.first_function_operand()))
                arguments.push_back(call.expand(x, scores.dims()));
            scores = call.add(graph::Map{attention.score_function}, arguments,
                              {{scores.dtype(), scores.dims()}});
        }
        scores = scores * attention.scale;
        const auto scalar = [&](int i) { return call.cast(operands[i], scores.dtype()); };
        using enum graph::Attention::Temperature;
        if (attention.temperature != none) {
            const Tensor given = scalar(attention.temperature_operand());
            scores = attention.temperature == divides ? scores / given : scores * given;
        }
        if (attention.has_mask) {
            const Tensor& mask = operands[3];
            const Tensor fill = attention.has_fill ? scalar(attention.fill_operand())
                                                   : call.constant_like(hidden, scores);
            scores = mask.dtype() == bool_ ? where(mask, scores, fill)
                     : attention.has_fill  ? where(mask == hidden, fill, scores + mask)
                                           : scores + mask;
        }
        if (attention.is_causal) {
            const Tensor ahead = call.positions(scores, scores.ndim() - 1) -
                                 call.positions(scores, scores.ndim() - 2);
            scores = where(ahead <= call.size_like(scores.dim(-1) - scores.dim(-2), ahead), scores,
                           hidden);
        }
        const Reduction rows(call, scores, -1, keepdims);
        const Tensor greatest = rows.reduce(ir::Op::maximum, call.detach(scores));
        offset = where(greatest == hidden, 0, greatest);
        const Tensor exponentials = exp(scores - offset);
        const Tensor total = rows.reduce(ir::Op::add, exponentials);
        factor = reciprocal(attention.empty_rows_are_nan ? total : where(total == 0, 1, total));
        values = exponentials * factor;
    }

    Tensor attend(const Call& call, const std::vector<Tensor>& operands) const {
        const Tensor& v = operands[2];
        return call.cast(times_grouped(call, values, in_wide_floats(call, v), v.dtype()),
                         operands[0].dtype());
    }

    Tensor offset;
    Tensor factor;
    Tensor values;
};

// Whether a graph::Attention can take these operands.
bool is_regular(const Tensor& q, const Tensor& k, const Tensor& v) {
    return !is_empty(q) && !is_empty(k) && !is_empty(v) && q.dtype() == k.dtype() &&
           q.dtype() == v.dtype() && known_equal(heads_of(k.dims()), heads_of(v.dims())) &&
           known_multiple(heads_of(q.dims()), heads_of(k.dims()));
}

// A large batch fills a GPU with one group for each key head, which reads its cache just once.
bool decodes_on_tensor_cores(const graph::Attention& attention, const std::vector<Tensor>& operands,
                             const Dims& result, const Target& target) {
    constexpr double min_keys = 256;
    const Tensor& q = operands[0];
    const Dims& keys = operands[1].dims();
    if (!target.features.tensor_cores || !is_half(q.dtype()) || !known_equal(q.dim(-2), 1) ||
        q.ndim() < 3 || !known_equal(q.dim(-1), result.back()) ||
        !(known_equal(q.dim(-1), 64) || known_equal(q.dim(-1), 128)) ||
        (attention.has_mask && !known_equal(heads_of(operands[3].dims()), 1)))
        return false;
    const Dim group = q.dim(-3) / heads_of(keys);
    return known_at_most(group, min_attended_length) && Estimate(keys.end()[-2]) >= min_keys &&
           2 * Estimate(element_count(result) / (group * result.back())) >= target.compute_units;
}

// The queries of a group of heads become the first rows of a block.
Tensor decode_in_blocks(const Call& call, graph::Attention attention, std::vector<Tensor> operands,
                        const Dims& result, const Target& target) {
    const Tensor rows = in_groups(call, operands[0], heads_of(operands[1].dims()));
    std::vector<Padding> widths(rows.ndim());
    widths.end()[-2].after = min_attended_length - rows.dim(-2);
    operands[0] = pad(rows, widths);
    attention.is_causal = false;  // a lone query sees every key
    return call.reshape(narrow(attend(call, attention, operands, &target), -2, 0, rows.dim(-2)),
                        result);
}

}  // namespace

AttentionShapes::AttentionShapes(const Call& call, std::span<const Tensor> operands)
    : scores(
          shape_times_grouped(call, operands[0].dims(), operands[1].dims(), operands[1].dim(-2))),
      result(shape_times_grouped(call, scores, operands[2].dims(), operands[2].dim(-1))) {}

bool suits_attention_kernel(const Dims& queries, const Dims& keys, const Dims& values,
                            const Target& target) {
    const Dim features = Dim::max(queries.back(), values.back());
    const auto suits_length = [&](const Dim& length) {
        return known_at_most(min_attended_length, length) &&
               assume_at_most(length, max_attended_length) &&
               (!target.limits_loops() ||
                assume_at_most(heads_of(queries) / heads_of(keys) * length + 8,
                               target.max_iterations / (features + 1)));
    };
    return assume_at_most(features, max_attended_features) && suits_length(queries.end()[-2]) &&
           suits_length(keys.end()[-2]);
}

Tensor attend_in_steps(const Call& call, const graph::Attention& attention,
                       const std::vector<Tensor>& operands) {
    return AttentionWeights(call, attention, operands).attend(call, operands);
}

std::vector<Tensor> attend_with_statistics(const Call& call, const graph::Attention& attention,
                                           const std::vector<Tensor>& operands) {
    const AttentionWeights weights(call, attention, operands);
    return {weights.attend(call, operands),
            call.cast(concat({weights.offset, weights.factor}, -1), widened(operands[0].dtype()))};
}

// The weights are computed again. A pass then shares them with the forward pass, if that is in the
// same program.
std::vector<Tensor> attention_vjp_in_steps(const Call& call, const graph::Attention& attention,
                                           const std::vector<Tensor>& operands) {
    const auto wide = [&](std::size_t i) { return in_wide_floats(call, operands[i]); };
    const Tensor weights = AttentionWeights(call, attention, operands).values;
    const Tensor cotangent = wide(operands.size() - 2);
    const DType dtype = operands[0].dtype();
    const Tensor of_weights = times_grouped(call, cotangent, matrix_transpose(wide(2)), dtype);
    const Tensor of_scores =
        weights * (of_weights - sum(weights * of_weights, -1, keepdims)) * attention.scale;
    const auto over_queries = [&](const Tensor& for_keys, const Tensor& features) {
        const Dim& groups = operands[1].dim(-3);
        return matmul(matrix_transpose(in_groups(call, for_keys, groups)),
                      in_groups(call, features, groups));
    };
    return {call.cast(times_grouped(call, of_scores, wide(1), dtype), dtype),
            call.cast(over_queries(of_scores, wide(0)), dtype),
            call.cast(over_queries(weights, cotangent), dtype)};
}

Tensor attend(const Call& call, const graph::Attention& attention, std::vector<Tensor> operands,
              const Target* target) {
    if (!is_regular(operands[0], operands[1], operands[2]))
        return attend_in_steps(call, attention, operands);
    const Dims shape = AttentionShapes(call, operands).result;
    if (target != nullptr && !suits_attention_kernel(operands[0].dims(), operands[1].dims(),
                                                     operands[2].dims(), *target)) {
        return decodes_on_tensor_cores(attention, operands, shape, *target)
                   ? decode_in_blocks(call, attention, operands, shape, *target)
                   : attend_in_steps(call, attention, operands);
    }

    const Dims batch(shape.begin(), shape.end() - std::min<std::ptrdiff_t>(std::ssize(shape), 3));
    const Dim heads = heads_of(shape);
    const auto with_four_axes = [&](const Tensor& x, const Dims& last) {
        Dims whole = batch;
        whole.insert(whole.end(), last.begin(), last.end());
        return call.reshape(call.expand(x, whole),
                            {element_count(batch), last[0], last[1], last[2]});
    };
    for (Tensor& x : std::span(operands).first(3))
        x = with_four_axes(x, {heads_of(x.dims()), x.dim(-2), x.dim(-1)});
    if (attention.has_mask)
        operands[3] = with_four_axes(operands[3], {heads, shape.end()[-2], operands[1].dim(2)});

    const Dims rows = {element_count(batch), heads, shape.end()[-2]};
    const DType dtype = operands[0].dtype();
    return call.reshape(call.add(attention, operands,
                                 {{dtype, {rows[0], heads, rows[2], shape.back()}},
                                  {widened(dtype), {rows[0], heads, rows[2], 2}}}),
                        shape);
}

}  // namespace fusile
