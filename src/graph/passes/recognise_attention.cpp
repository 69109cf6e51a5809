// softmax(mask(q @ k.T * scale)) @ v. The match starts at the second product and goes back through
// the softmax to the first. How the batch falls into heads, and which of them share their keys, is
// read from the indices of the operands, so that they stay where they are.

#include <cmath>
#include <limits>

#include "graph/passes/two_valued.hpp"

namespace fusile::graph {
namespace {

using ir::Op;

constexpr int max_ops_on_scores = 6;
constexpr std::size_t max_scales = 4;
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

enum Variable : int { head_variable, row_variable, column_variable, batch_variable };

/// An op on the scores that hides some of them.
struct Masking {
    /// It is added, or else chooses between the score and `fill`.
    Element mask;
    std::optional<Element> fill = {};
    /// That it is subtracted, or that true hides.
    bool is_negated = false;
    /// The scales that come after it.
    std::vector<Factor> scales = {};
};

struct Flags {
    Element element;
    bool is_negated;
};

/// The operands of the library's op, as they lie in the source.
struct AttentionParts {
    ValueId add_to(Builder& out) const;

    const Program* program;
    TensorType result;
    Attention attention = {.empty_rows_are_nan = true};
    std::vector<Element> inputs = {};  // the queries, the transposed keys and the values
    Dim all_heads = 1;                 // of all the batches
    Dim heads = 1;
    Dim group = 1;  // the heads that share their keys
    Dim stack = 1;  // those of them that were just more rows of one product
    Dim queries = 1;
    Dim keys = 1;

    std::vector<Factor> scales = {};  // beyond `attention.scale`
    std::vector<Flags> flags = {};
    std::vector<Masking> biases = {};
    std::optional<Element> fill = {};
    bool fills_with_lowest = false;

private:
    ValueId input(Builder& out, int place) const;
    ValueId compact(Builder& out, const Element& mask) const;
    ValueId scaled(Builder& out, ValueId x, std::span<const Factor> factors) const;
    std::optional<ValueId> joined_masks(Builder& out) const;
};

ValueId AttentionParts::input(Builder& out, int place) const {
    const Element& x = inputs[place];
    const ValueId matrices = with_views(out, *program, x, out.cast(out[x.value], result.dtype));
    const Dim batches = all_heads / heads;
    const Dims shape = out.type(matrices).shape;
    if (place == 0) return out.reshape(matrices, {batches, heads, queries, shape[2]});
    const ValueId repeated =
        out.reshape(matrices, {batches, heads / group, group / stack, shape[1], shape[2]});
    const ValueId distinct =
        out.reshape(out.crop(repeated, {batches, heads / group, 1, shape[1], shape[2]}),
                    {batches, heads / group, shape[1], shape[2]});
    return place == 1 ? out.permute(distinct, {0, 1, 3, 2}) : distinct;
}

// With an extent of 1 on each axis that it does not vary along.
ValueId AttentionParts::compact(Builder& out, const Element& mask) const {
    Dims shape = {all_heads / heads, heads, queries, keys};
    const ValueId whole = out.reshape(with_views(out, *program, mask, out[mask.value]), shape);
    const Index at =
        mask.at.substitute(head_variable, Index::variable(batch_variable, shape[0]) * heads +
                                              Index::variable(head_variable, heads));
    for (int axis = 0;
         const int x : {batch_variable, head_variable, row_variable, column_variable}) {
        if (!has_variable(at, x)) shape[axis] = 1;
        ++axis;
    }
    return out.crop(whole, shape);
}

ValueId AttentionParts::scaled(Builder& out, ValueId x, std::span<const Factor> factors) const {
    const DType wide = widened(result.dtype);
    for (const auto& [factor, divides] : factors)
        x = out.apply(divides ? Op::divide : Op::multiply,
                      {out.cast(x, wide), out.cast(out.scalar(out[factor.value]), wide)});
    return x;
}

std::optional<ValueId> AttentionParts::joined_masks(Builder& out) const {
    const DType wide = widened(result.dtype);
    std::optional<ValueId> is_seen;
    for (const auto& [element, is_negated] : flags) {
        ValueId x = compact(out, element);
        if (is_negated) x = out.apply(Op::bit_not, {x});
        is_seen = is_seen ? out.apply(Op::bit_and, {*is_seen, x}) : x;
    }
    std::optional<ValueId> sum;
    for (const Masking& bias : biases) {
        ValueId x = scaled(out, compact(out, bias.mask), bias.scales);
        if (bias.is_negated) x = out.apply(Op::negative, {x});
        sum = sum ? out.apply(Op::add, {out.cast(*sum, wide), out.cast(x, wide)}) : x;
    }
    if (!is_seen || !sum) return sum ? sum : is_seen;
    return out.apply(Op::select,
                     {*is_seen, *sum, out.constant(minus_infinity, out.type(*sum).dtype)});
}

ValueId AttentionParts::add_to(Builder& out) const {
    Origin origin = out.origin();
    origin.op = "attention";
    out.set_origin(origin);

    Attention op = attention;
    std::vector<ValueId> operands = {input(out, 0), input(out, 1), input(out, 2)};
    if (const std::optional<ValueId> mask = joined_masks(out)) {
        op.has_mask = true;
        operands.push_back(out.expand(*mask, {all_heads / heads, heads, queries, keys}));
    }
    if (scales.size() == 1) {
        op.temperature = scales[0].divides ? Attention::Temperature::divides
                                           : Attention::Temperature::multiplies;
        operands.push_back(out.scalar(out[scales[0].element.value]));
    } else if (!scales.empty()) {
        op.temperature = Attention::Temperature::multiplies;
        operands.push_back(scaled(out, out.constant(1, widened(result.dtype)), scales));
    }
    // With a bias, the fill keeps a hidden score out of the result even if it is NaN.
    op.has_fill = fill || fills_with_lowest || (!flags.empty() && !biases.empty());
    if (op.has_fill) {
        const double lowest = result.dtype == float64 ? std::numeric_limits<double>::lowest()
                                                      : std::numeric_limits<float>::lowest();
        operands.push_back(fill ? out.scalar(out[fill->value])
                                : out.constant(fills_with_lowest ? lowest : minus_infinity,
                                               widened(result.dtype)));
    }
    const auto for_each_query = [&](DType dtype, const Dim& count) {
        return TensorType{dtype, {all_heads / heads, heads, queries, count}};
    };
    return out.reshape(out.add_all(op, std::move(operands),
                                   {for_each_query(result.dtype, result.shape[2]),
                                    for_each_query(widened(result.dtype), 2)}),
                       result.shape);
}

class AttentionMatcher {
public:
    explicit AttentionMatcher(Match& match)
        : match_(match), program_(match.program), parts_{&program_, match.type()} {}

    Replacement run() {
        const std::optional<Element> scores = find_scores();
        if (!scores || !find_product(*scores, 0)) return nullptr;
        find_inputs();
        if (scales_.size() > max_scales) return nullptr;

        std::vector<ValueId> data;
        std::vector<ValueId> others;
        for (const Element& x : parts_.inputs) data.push_back(x.value);
        for (const Factor& x : scales_) others.push_back(x.element.value);
        for (const Masking& x : maskings_) {
            others.push_back(x.mask.value);
            if (x.fill) others.push_back(x.fill->value);
        }
        if (!match_.confirm(data, others)) return nullptr;
        for (const Masking& x : maskings_) {
            if (!(x.fill ? take_choice(x) : take_bias(x))) return nullptr;
        }
        take_scales();
        choose_heads();
        return [parts = parts_](Builder& out) { return parts.add_to(out); };
    }

private:
    Index head() const { return Index::variable(head_variable, parts_.all_heads); }
    static Index matrix_element(const Index& matrix, const Dim& rows, const Dim& columns) {
        return (matrix * rows + Index::variable(row_variable, rows)) * columns +
               Index::variable(column_variable, columns);
    }
    Index score() const { return matrix_element(head(), parts_.queries, parts_.keys); }

    // The operand of the softmax, if that runs along the second product's depth.
    std::optional<Element> find_scores() {
        const Dims& left = program_.type(program_.producer(match_.root).operands[0]).shape;
        const auto weights_at = [&](const Index& at) {
            return match_.unrounded(match_.operand({match_.root, at}, 0));
        };
        const Index position = Index::variable(0, element_count(left));
        const Element weights = weights_at(position);
        const auto only_reorders = [](const Operation* x) {
            return is<Reshape, Permute>(x->primitive);
        };
        if (composite_of(program_, weights.value, "softmax") == nullptr ||
            !std::ranges::all_of(weights.views, only_reorders))
            return std::nullopt;

        const Dims& shape = program_.type(weights.value).shape;
        parts_.keys = left[2];
        parts_.queries = left[1];
        if (shape.size() > 1 && weights.at == position && known_equal(shape.back(), left[2]) &&
            known_multiple(left[1], shape.end()[-2])) {
            parts_.queries = shape.end()[-2];
            if (shape.size() > 2) written_heads_ = shape.end()[-3];
        }
        parts_.stack = left[1] / parts_.queries;
        parts_.all_heads = left[0] * parts_.stack;

        const Element weight = weights_at(score());
        const std::vector<int> axes = axes_of(program_, program_.producer(weights.value));
        if (!known_equal(element_count(separate_axes(shape, axes).first.shape), parts_.keys) ||
            has_variable(row_of(shape, axes, weight.at), column_variable))
            return std::nullopt;
        return match_.operand(weight, 0);
    }

    // Notes the ops on the way, the last first.
    bool find_product(const Element& given, int depth) {
        const Element x = match_.unrounded(given);
        if (is<Matmul>(program_.producer(x.value).primitive)) {
            const ValueId weights = program_.producer(match_.root).operands[0];
            product_ = x.value;
            return x.at == score() &&
                   known_equal(program_.type(x.value).shape, program_.type(weights).shape);
        }
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (depth == max_ops_on_scores || !op) return false;
        const std::vector<Element> operands = match_.operands(x, *op);
        for (int side = 0; side < 2; ++side) {
            const bool is_either = side == 0 || op == Op::add || op == Op::multiply;
            if ((op == Op::multiply || op == Op::divide) && is_either &&
                match_.is_scalar(operands[1 - side])) {
                scales_.push_back({operands[1 - side], op == Op::divide});
                if (find_product(operands[side], depth + 1)) return true;
                scales_.pop_back();
            } else if ((op == Op::add || op == Op::subtract) && is_either) {
                maskings_.push_back({operands[1 - side], {}, op == Op::subtract, scales_});
                if (find_product(operands[side], depth + 1)) return true;
                maskings_.pop_back();
            } else if (op == Op::select && match_.is_scalar(operands[2 - side])) {
                maskings_.push_back({operands[0], operands[2 - side], side == 1, scales_});
                if (find_product(operands[1 + side], depth + 1)) return true;
                maskings_.pop_back();
            }
        }
        return false;
    }

    void find_inputs() {
        const Index matrix = head().divide(parts_.stack).first;
        const Dim features = program_.type(program_.producer(product_).operands[0]).shape[2];
        const Index query = matrix_element(head(), parts_.queries, features);
        const Index key = matrix_element(matrix, features, parts_.keys);
        const Index value = matrix_element(matrix, parts_.keys, match_.type().shape[2]);
        parts_.inputs = {unscaled(match_.operand({product_, query}, 0)),
                         unscaled(match_.operand({product_, key}, 1)),
                         match_.operand({match_.root, value}, 1)};
    }

    Element unscaled(const Element& x) {
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (x.is_shared || (op != Op::multiply && op != Op::divide) ||
            program_.type(x.value).dtype != match_.type().dtype || scales_.size() >= max_scales)
            return x;
        const std::vector<Element> operands = match_.operands(x, *op);
        for (int side = 0; side < (op == Op::multiply ? 2 : 1); ++side) {
            if (!match_.is_scalar(operands[1 - side])) continue;
            scales_.push_back({operands[1 - side], op == Op::divide});
            return unscaled(operands[side]);
        }
        return x;
    }

    bool ask(std::vector<Formula> conditions, const std::vector<Formula>& more = {}) const {
        conditions.insert(conditions.end(), more.begin(), more.end());
        return match_.context.guards.ask(std::move(conditions));
    }

    std::optional<Formula> product_of(const std::vector<Factor>& factors) const {
        Formula product = 1;
        for (const auto& [factor, divides] : factors) {
            const std::optional<Formula> number = match_.formula(factor.value);
            if (!number) return std::nullopt;
            product = divides ? product / *number : product * *number;
        }
        return product;
    }

    std::optional<TwoValued> two_valued(const Element& mask) const {
        const Index ahead = Index::variable(column_variable, parts_.keys) +
                            Index::variable(row_variable, parts_.queries) * -1 +
                            Index(parts_.queries - parts_.keys);
        return as_two_valued(match_, mask, ahead);
    }

    // At this size a score's last place is worth more than 4, so no softmax can tell it from a
    // hidden one.
    Formula is_beyond_scores(const Formula& x) const {
        const DType dtype = match_.type().dtype;
        return x.is_at_most(dtype == float64 ? -0x1p55 : dtype == float32 ? -0x1p26 : -0x1p13);
    }

    // A finite mask hides as well as an infinite one, where each query still has a key to see.
    bool hides_the_future(const TwoValued& mask, const Formula& seen, const Formula& hidden) const {
        if (!mask.is_triangular) return false;
        const bool sees_a_key = maskings_.size() == 1 && known_at_most(parts_.queries, parts_.keys);
        return ask(mask.conditions,
                   {seen, sees_a_key ? is_beyond_scores(hidden) : hidden.equals(minus_infinity)});
    }

    bool take_bias(const Masking& bias) {
        const std::optional<Formula> scale = product_of(bias.scales);
        if (const std::optional<TwoValued> mask = scale ? two_valued(bias.mask) : std::nullopt) {
            const Formula sign = *scale * (bias.is_negated ? -1 : 1);
            const std::array values = {mask->if_true * sign, mask->if_false * sign};
            if (hides_the_future(*mask, values[0].equals(0), values[1]))
                return parts_.attention.is_causal = true;
            for (int seen = 0; seen < 2 && mask->flags; ++seen) {
                if (!ask({values[seen].equals(0), values[1 - seen].equals(minus_infinity)}))
                    continue;
                parts_.flags.push_back({*mask->flags, seen == 1});
                return true;
            }
        }
        parts_.biases.push_back(bias);
        return true;
    }

    bool take_choice(const Masking& choice) {
        const std::optional<Formula> scale = product_of(choice.scales);
        std::optional<Formula> fill = match_.formula(choice.fill->value);
        fill = fill && scale ? std::optional(*fill * *scale) : std::nullopt;

        const TwoValued mask = two_valued(choice.mask).value();
        const auto sees_where = [&](bool test) {
            return (mask.if_true - mask.if_false).equals(test != choice.is_negated ? 1 : -1);
        };
        if (fill && hides_the_future(mask, sees_where(true), *fill))
            return parts_.attention.is_causal = true;
        parts_.flags.push_back(mask.flags && ask({sees_where(true)}) ? Flags{*mask.flags, false}
                               : mask.flags && ask({sees_where(false)})
                                   ? Flags{*mask.flags, true}
                                   : Flags{choice.mask, choice.is_negated});
        if (fill && ask({fill->equals(minus_infinity)})) return true;

        // A row that is all filled takes the mean of the values, unless something is added later.
        if (maskings_.size() > 1) return false;
        if (choice.scales.empty()) {
            parts_.fill = choice.fill;
            return true;
        }
        const double lowest = -std::numeric_limits<float>::max();
        return parts_.fills_with_lowest =
                   fill && ask({is_beyond_scores(*fill), Formula(lowest).is_at_most(*fill)});
    }

    // The usual scale is written into the kernel. Any other comes with each run.
    void take_scales() {
        const Dim features = program_.type(program_.producer(product_).operands[0]).shape[2];
        const Formula usual = 1 / Formula::apply(Op::sqrt, float64, {Formula::size(features) * 1});
        const auto is_usual = [&](const std::vector<Factor>& factors) {
            const auto product = factors.empty() ? std::nullopt : product_of(factors);
            if (!product || !ask({match_.is_near(*product, usual)})) return false;
            parts_.attention.scale = 1 / std::sqrt(static_cast<double>(features.value()));
            return true;
        };
        if (is_usual(scales_)) return;
        for (std::size_t place = 0; place < scales_.size(); ++place) {
            std::vector<Factor> others = scales_;
            others.erase(others.begin() + place);
            parts_.scales = {scales_[place]};
            if (is_usual(others)) return;
        }
        parts_.scales = scales_;
    }

    // How many heads on end read the same elements.
    Dim repeats_in(const Index& at) const {
        std::optional<Dim> least;
        for (const auto& [digit, scale] : at.terms()) {
            if (digit.nested) return parts_.stack;
            if (!digit.is_of(head_variable)) continue;
            if (least && !known_multiple(digit.divisor, *least)) return parts_.stack;
            if (!least) least = digit.divisor;
        }
        const bool is_whole = least && known_multiple(*least, parts_.stack) &&
                              known_multiple(parts_.all_heads, *least);
        return is_whole ? *least : parts_.stack;
    }

    // Any split of the batch is right. Where an operand's stride changes, only one needs no copy.
    void choose_heads() {
        const Dim repeats = repeats_in(parts_.inputs[1].at);
        parts_.group =
            known_equal(repeats, repeats_in(parts_.inputs[2].at)) ? repeats : parts_.stack;
        std::optional<Dim> heads;
        const auto offer = [&](const Dim& count) {
            if (!known_equal(count, 1) && known_multiple(count, heads.value_or(parts_.group)) &&
                known_multiple(parts_.all_heads, count))
                heads = count;
        };
        const auto offer_edges = [&](const Element& x) {
            for (const auto& [digit, scale] : x.at.terms()) {
                if (!digit.is_of(head_variable)) continue;
                if (!known_equal(digit.divisor, parts_.group)) offer(digit.divisor);
                if (digit.wraps()) offer(digit.divisor * digit.extent);
            }
        };
        std::ranges::for_each(parts_.inputs, offer_edges);
        for (const Flags& x : parts_.flags) offer_edges(x.element);
        for (const Masking& x : parts_.biases) offer_edges(x.mask);
        if (!heads) offer(written_heads_);
        parts_.heads = heads.value_or(parts_.group);
    }

    Match& match_;
    const Program& program_;
    AttentionParts parts_;
    ValueId product_ = 0;
    Dim written_heads_ = 1;
    std::vector<Factor> scales_;
    std::vector<Masking> maskings_;
};

}  // namespace

Program recognise_attention(Program program, const PassContext& context) {
    const std::vector<bool> weights = values_near(program, 1, [&](const Operation& x) {
        return composite_of(program, x.first_result, "softmax") != nullptr;
    });
    std::vector<bool> roots(program.values.size());
    for (const Operation& x : program.operations)
        roots[x.first_result] = is<Matmul>(x.primitive) && weights[x.operands[0]];
    return recognise(std::move(program), context, roots,
                     [](Match& match) { return AttentionMatcher(match).run(); });
}

}  // namespace fusile::graph
