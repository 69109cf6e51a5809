// exp(x) / sum(exp(x)), where each row's maximum may be taken off `x` first.

#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

constexpr int max_ops_after_sum = 4;

struct Exponent {
    Element logits;
    bool is_shifted = false;

    friend bool operator==(const Exponent&, const Exponent&) = default;
};

Exponent unshifted(const Match& match, const Element& x, const Index& row) {
    if (const auto terms = match.operands(x, ir::Op::subtract); !terms.empty()) {
        const auto greatest = match.reduction(terms[1], ir::Op::maximum);
        if (greatest && greatest->operand == terms[0] && greatest->row == row)
            return {terms[0], true};
    }
    return {x};
}

std::optional<Exponent> exponent_of(const Match& match, const Element& power, const Index& row) {
    const std::vector<Element> exponent = match.operands(power, ir::Op::exp);
    return exponent.empty() ? std::nullopt : std::optional(unshifted(match, exponent[0], row));
}

ValueId add_softmax(Builder& out, const Program& program, const Element& x, const TensorType& type,
                    const std::vector<int>& axes) {
    const ValueId logits = out.cast(with_views(out, program, x, out[x.value]), type.dtype);
    return out.composite("softmax", {{"axes", axes}}, {out.reshape(logits, type.shape)});
}

Replacement with_softmax(Match& match, const Element& x, const Dims& shape,
                         const std::vector<int>& axes) {
    if (!match.confirm({x.value})) return nullptr;
    return [&program = match.program, type = match.type(), x, shape, axes](Builder& out) {
        return out.reshape(add_softmax(out, program, x, {type.dtype, shape}, axes), type.shape);
    };
}

// (exp(x) @ values) / sum(exp(x)), which divides after the product.
Replacement match_late_division(Match& match, const Element& product, const Element& total) {
    const Program& program = match.program;
    const auto* sum = std::get_if<Reduce>(&program.producer(total.value).primitive);
    if (sum == nullptr || sum->combiner->op != ir::Op::add || product.at != match.position())
        return nullptr;
    const ValueId summed = program.producer(total.value).operands[0];
    const std::vector<ValueId>& operands = program.producer(product.value).operands;
    const Dims& shape = program.type(summed).shape;
    const Dims& left = program.type(operands[0]).shape;
    const Match weights(program, match.context, match.survey, operands[0]);
    const Index row = row_of(left, {2}, weights.position());
    if (!known_equal(element_count(shape), element_count(left)) ||
        row != row_of(shape, sum->axes, weights.position()) ||
        total.at != row_of(program.type(product.value).shape, {2}, product.at))
        return nullptr;
    const auto exponent_in = [&](ValueId powers) {
        return exponent_of(weights, weights.source_of({powers, weights.position()}), row);
    };
    const std::optional<Exponent> x = exponent_in(operands[0]);
    if (!x || x != exponent_in(summed) || program.type(product.value).dtype != match.type().dtype ||
        !match.confirm({x->logits.value}, {operands[1]}))
        return nullptr;
    return [&program, &operands, &shape, &left, x = x->logits, axes = sum->axes,
            type = match.type(), product = product.value](Builder& out) {
        const ValueId softmax = add_softmax(out, program, x, {type.dtype, shape}, axes);
        out.set_origin(program.producer(product).origin);
        return out.reshape(out.add(Matmul{}, {out.reshape(softmax, left), out[operands[1]]},
                                   program.type(product)),
                           type.shape);
    };
}

Replacement match_quotient(Match& match) {
    auto [coefficient, factors] = match.product(match.start());
    if (factors.size() != 2 || factors[0].divides == factors[1].divides) return nullptr;
    if (factors[0].divides) std::swap(factors[0], factors[1]);
    match.require(coefficient.equals(1));
    if (const Element x = match.unrounded(factors[0].element);
        is<Matmul>(match.program.producer(x.value).primitive))
        return match_late_division(match, x, match.unrounded(factors[1].element));
    const std::optional<RowStatistic> total = match.reduction(factors[1].element, ir::Op::add);
    if (!total) return nullptr;
    const std::optional<Exponent> x = exponent_of(match, factors[0].element, total->row);
    if (!x || x != exponent_of(match, total->operand, total->row)) return nullptr;
    return with_softmax(match, x->logits, total->shape, total->axes);
}

// exp(log_softmax(x)), or exp(x - logsumexp(x)).
Replacement match_power(Match& match, const Element& exponent) {
    const Element whole = match.unrounded(exponent);
    if (composite_of(match.program, whole.value, "log_softmax") != nullptr) {
        const TensorType& type = match.program.type(whole.value);
        if (whole.at != match.position() || !known_equal(type.size(), match.type().size()))
            return nullptr;
        return with_softmax(match, match.operand(whole, 0), type.shape,
                            axes_of(match.program, match.program.producer(whole.value)));
    }
    const std::vector<Element> terms = match.operands(exponent, ir::Op::subtract);
    const auto total = terms.empty() ? std::nullopt : match.reduction(terms[1], "logsumexp");
    if (!total || total->operand != terms[0]) return nullptr;
    return with_softmax(match, terms[0], total->shape, total->axes);
}

// softmax(x - max(x)), which takes off the maximum twice.
Replacement match_shifted(Match& match) {
    const Dims& shape = match.type().shape;
    const std::vector<int> axes = axes_of(match.program, match.program.producer(match.root));
    const Exponent x =
        unshifted(match, match.operand(match.start(), 0), row_of(shape, axes, match.position()));
    return x.is_shifted ? with_softmax(match, x.logits, shape, axes) : nullptr;
}

Replacement match_softmax(Match& match) {
    if (composite_of(match.program, match.root, "softmax") != nullptr) return match_shifted(match);
    const std::vector<Element> exponent = match.operands(match.start(), ir::Op::exp);
    return exponent.empty() ? match_quotient(match) : match_power(match, exponent[0]);
}

}  // namespace

Program recognise_softmax(Program program, const PassContext& context) {
    const std::vector<bool> powers = values_near(program, 1, [&](const Operation& x) {
        return scalar_op_of(program, x.first_result) == ir::Op::exp;
    });
    const std::vector<bool> roots =
        values_near(program, max_ops_after_sum, [&](const Operation& x) {
            return (is<Reduce>(x.primitive) && powers[x.operands[0]]) ||
                   composite_of(program, x.first_result, "logsumexp") != nullptr ||
                   composite_of(program, x.first_result, "log_softmax") != nullptr ||
                   composite_of(program, x.first_result, "softmax") != nullptr;
        });
    return recognise(std::move(program), context, roots, match_softmax);
}

}  // namespace fusile::graph
