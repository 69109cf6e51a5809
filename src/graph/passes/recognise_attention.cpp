// softmax(mask(q @ k.T * scale)) @ v. The match starts at the second product and goes back through
// the softmax to the first. How the batch falls into heads, and which of them share their keys, is
// read from the indices of the operands, so that they stay where they are.

#include <cmath>
#include <limits>

#include "graph/passes/attention_parts.hpp"
#include "graph/passes/score_function.hpp"
#include "graph/passes/two_valued.hpp"

namespace fusile::graph {
namespace {

using ir::Op;

constexpr int max_ops_on_scores = 6;
constexpr std::size_t max_scales = 4;

class AttentionMatcher {
public:
    explicit AttentionMatcher(Match& match)
        : match_(match), program_(match.program), parts_{&program_, match.type()} {}

    /// Scales and masks have forms of their own, which the kernel knows more about than a function.
    Replacement run(bool wants_function) {
        const std::optional<Element> scores = find_scores();
        if (!scores || !(wants_function ? find_function(*scores) : find_product(*scores, 0)))
            return nullptr;
        find_inputs();
        if (scales_.size() > max_scales) return nullptr;

        std::vector<ValueId> data;
        std::vector<ValueId> others = function_sides_;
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

    // The operand of the softmax, if that runs along the K axis of the second GEMM.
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
        if (is<Matmul>(program_.producer(x.value).primitive)) return is_product(x);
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

    // A last choice of what to hide stays a mask, since a causal one skips half of the work.
    bool find_function(Element x) {
        const std::vector<Element> operands = match_.operands(x, Op::select);
        for (int side = 0; side < 2 && !operands.empty() && maskings_.empty(); ++side) {
            if (!match_.is_scalar(operands[2 - side]) ||
                !two_valued(operands[0]).value().is_triangular)
                continue;
            maskings_.push_back({operands[0], operands[2 - side], side == 1});
            x = operands[1 + side];
        }
        const std::optional<ScoreFunction> found = find_score_function(
            match_, x, [&](const Element& product) { return is_product(product); });
        if (!found) return false;
        parts_.attention.score_function = found->function;
        for (const Element& operand : found->operands)
            parts_.function_operands.emplace_back(operand, match_.is_scalar(operand));
        function_sides_ = found->sides;
        return true;
    }

    bool is_product(const Element& x) {
        product_ = x.value;
        Dims shape = program_.type(program_.producer(match_.root).operands[0]).shape;
        Index at = score();
        parts_.has_keys_first = x.at != at;
        if (parts_.has_keys_first) {
            at = transposed(at, shape);
            std::swap(shape[1], shape[2]);
        }
        return x.at == at && known_equal(program_.type(x.value).shape, shape);
    }

    // Where an element of a batch of matrices lies in their transposes.
    static Index transposed(const Index& at, const Dims& shape) {
        return view_layout(Permute{{0, 2, 1}}, {shape[0], shape[2], shape[1]}, shape).locate(at);
    }

    void find_inputs() {
        const Index matrix = head().divide(parts_.stack).first;
        const Dims& weights = program_.type(program_.producer(match_.root).operands[0]).shape;
        const Dim features = program_.type(program_.producer(product_).operands[0]).shape[2];
        Index query = matrix_element(head(), parts_.queries, features);
        Index key = matrix_element(matrix, features, parts_.keys);
        const Index value = matrix_element(matrix, parts_.keys, match_.type().shape[2]);
        const int side = parts_.has_keys_first ? 1 : 0;
        if (parts_.has_keys_first) {
            query = transposed(query, {weights[0], weights[1], features});
            key = transposed(key, {weights[0], features, weights[2]});
        }
        parts_.inputs = {unscaled(match_.operand({product_, query}, side)),
                         unscaled(match_.operand({product_, key}, 1 - side)),
                         match_.operand({match_.root, value}, 1)};
    }

    Element unscaled(const Element& x) {
        const std::optional<Op> op = scalar_op_of(program_, x.value);
        if (x.is_shared || parts_.attention.score_function ||
            (op != Op::multiply && op != Op::divide) ||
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
        parts_.flags.push_back(mask.flags && ask({sees_where(true)}) ? KeyFlags{*mask.flags, false}
                               : mask.flags && ask({sees_where(false)})
                                   ? KeyFlags{*mask.flags, true}
                                   : KeyFlags{choice.mask, choice.is_negated});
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
        for (const KeyFlags& x : parts_.flags) offer_edges(x.element);
        for (const Masking& x : parts_.biases) offer_edges(x.mask);
        for (const auto& [x, is_scalar] : parts_.function_operands) offer_edges(x);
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
    std::vector<ValueId> function_sides_;
};

}  // namespace

Program recognise_attention(Program program, const PassContext& context) {
    const std::vector<bool> weights = values_near(program, 1, [&](const Operation& x) {
        return composite_of(program, x.first_result, "softmax") != nullptr;
    });
    std::vector<bool> roots(program.values.size());
    for (const Operation& x : program.operations)
        roots[x.first_result] = is<Matmul>(x.primitive) && weights[x.operands[0]];
    return recognise(std::move(program), context, roots, [](Match& match) {
        const Replacement plain = match.attempt([&] { return AttentionMatcher(match).run(false); });
        return plain ? plain : AttentionMatcher(match).run(true);
    });
}

}  // namespace fusile::graph
