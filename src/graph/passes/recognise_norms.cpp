// d / sqrt(mean(d * d) + epsilon) * weight + bias, along the last axes. In a layer norm `d` is
// x - mean(x), and in an RMS norm it is `x`.

#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

using ir::Op;

constexpr int max_ops_before_root = 6;
constexpr int max_ops_after_root = 6;

class NormMatcher {
public:
    NormMatcher(Match& match, bool is_centred) : match_(match), is_centred_(is_centred) {}

    Replacement run() {
        const std::vector<Element> terms = match_.operands(match_.start(), Op::add);
        if (terms.empty()) return match_product(match_.start()) ? finish() : nullptr;
        for (int place = 0; is_centred_ && place < 2; ++place) {
            bias_ = terms[1 - place];
            if (match_.attempt([&] { return match_product(terms[place]) && is_by_column(*bias_); }))
                return finish();
        }
        return nullptr;
    }

private:
    bool match_product(const Element& x) {
        const auto [coefficient, factors] = match_.product(x);
        if (factors.size() > 3) return false;
        match_.require(coefficient.equals(1));
        for (const Factor& deviation : factors) {
            for (const Factor& scale : factors) {
                if (&deviation == &scale || deviation.divides) continue;
                const auto weight = std::ranges::find_if(factors, [&](const Factor& other) {
                    return &other != &deviation && &other != &scale;
                });
                if (weight != factors.end() && weight->divides) continue;
                weight_ = weight != factors.end() ? std::optional(weight->element) : std::nullopt;
                if (match_.attempt([&] { return match_factors(deviation.element, scale); }))
                    return true;
            }
        }
        return false;
    }

    bool match_factors(const Element& deviation, const Factor& scale) {
        const std::optional<Element> radicand = radicand_of(scale);
        const std::vector<Element> terms = match_.operands(deviation, Op::subtract);
        if (!radicand || (is_centred_ && terms.empty())) return false;
        x_ = is_centred_ ? terms[0] : deviation;
        rows_.reset();
        return is_deviation(deviation) && is_variance(without_epsilon(*radicand));
    }

    // What the factor is the inverse square root of.
    std::optional<Element> radicand_of(const Factor& scale) {
        const auto root = match_.operands(scale.element, scale.divides ? Op::sqrt : Op::rsqrt);
        if (!root.empty()) return root[0];
        const std::vector<Element> power = match_.operands(scale.element, Op::pow);
        const auto exponent = power.empty() ? std::nullopt : match_.formula(power[1].value);
        if (!exponent) return std::nullopt;
        match_.require(exponent->equals(scale.divides ? 0.5 : -0.5));
        return power[0];
    }

    Element without_epsilon(const Element& radicand) {
        epsilon_.reset();
        const std::vector<Element> terms = match_.operands(radicand, Op::add);
        if (terms.empty()) return radicand;
        // The variance of a single row is a scalar too.
        const auto is_constant = [&](int i) { return match_.survey.is_uniform[terms[i].value]; };
        for (const int place : is_constant(0) ? std::array{0, 1} : std::array{1, 0}) {
            if (!match_.is_scalar(terms[place])) continue;
            epsilon_ = terms[place];
            return terms[1 - place];
        }
        return radicand;
    }

    bool is_of_the_rows(const std::optional<RowStatistic>& statistic) {
        if (!statistic ||
            statistic->axes[0] + std::ssize(statistic->axes) != std::ssize(statistic->shape))
            return false;
        if (!rows_) rows_ = statistic;
        return rows_->row == statistic->row;
    }

    bool is_size(const Element& x, const Dim& size) const {
        ValueId value = x.value;
        if (scalar_op_of(match_.program, value) == Op::cast) value = match_.operand(x, 0).value;
        const auto* iota = std::get_if<Iota>(&match_.program.producer(value).primitive);
        return iota != nullptr && known_equal(iota->step, 0) && known_equal(iota->start, size);
    }

    // What `x` is the mean of, along the rows.
    std::optional<Element> averaged(const Element& x) {
        const auto [coefficient, factors] = match_.product(x);
        if (factors.size() != 1 || factors[0].divides) return std::nullopt;
        const std::optional<RowStatistic> sum = match_.reduction(factors[0].element, Op::add);
        if (!is_of_the_rows(sum)) return std::nullopt;
        const std::vector<Element> quotient = match_.operands(x, Op::divide);
        if (quotient.empty() ||
            match_.unrounded(quotient[0]) != match_.unrounded(factors[0].element) ||
            !is_size(quotient[1], sum->length()))
            match_.require(match_.is_near(coefficient * Formula::size(sum->length()), 1));
        return sum->operand;
    }

    bool is_input(const Element& x) { return x == x_; }
    bool is_mean(const Element& x) { return averaged(x) == x_; }
    bool is_deviation(const Element& x) {
        if (!is_centred_) return is_input(x);
        const std::vector<Element> terms = match_.operands(x, Op::subtract);
        return !terms.empty() && is_input(terms[0]) && is_mean(terms[1]);
    }

    // Of the population, and not of a sample.
    bool is_spread(const Element& x, std::string_view name) {
        const Composite* op = composite_of(match_.program, match_.unrounded(x).value, name);
        if (op == nullptr || op->get<double>("correction") != 0) return false;
        const std::optional<RowStatistic> rows = match_.reduction(x, name);
        return is_of_the_rows(rows) && is_input(rows->operand);
    }
    bool is_standard_deviation(const Element& x) { return is_spread(x, "std"); }

    using Test = bool (NormMatcher::*)(const Element&);

    bool is_square(const std::optional<Element>& x, Test is_base) {
        const auto factors = x ? match_.operands(*x, Op::multiply) : std::vector<Element>();
        return !factors.empty() && (this->*is_base)(factors[0]) && (this->*is_base)(factors[1]);
    }

    bool is_variance(const Element& x) {
        if (match_.attempt([&] { return is_square(averaged(x), &NormMatcher::is_deviation); }))
            return true;
        if (!is_centred_) return false;
        if (is_spread(x, "var") || is_square(x, &NormMatcher::is_standard_deviation)) return true;
        const std::vector<Element> terms = match_.operands(without_floor(x), Op::subtract);
        return !terms.empty() && is_square(averaged(terms[0]), &NormMatcher::is_input) &&
               is_square(terms[1], &NormMatcher::is_mean);
    }

    // mean(x * x) - mean(x) ** 2 can round to below 0, so some take the maximum with 0.
    Element without_floor(const Element& x) {
        if (const auto operand = match_.operands(x, Op::relu); !operand.empty()) return operand[0];
        const std::vector<Element> both = match_.operands(x, Op::maximum);
        for (std::size_t place = 0; place < both.size(); ++place) {
            const std::optional<Formula> floor = match_.formula(both[place].value);
            if (!floor) continue;
            match_.require(floor->equals(0));
            return both[1 - place];
        }
        return x;
    }

    // With the normalised axes as one.
    Dims shape_in_rows() const {
        Dims shape(rows_->shape.begin(), rows_->shape.begin() + rows_->axes[0]);
        shape.push_back(rows_->length());
        return shape;
    }

    bool is_by_column(const Element& x) const {
        const Dims shape = shape_in_rows();
        const Index row =
            Index::variable(1, element_count(std::span(shape).first(shape.size() - 1)));
        return !has_variable(
            x.at.substitute(0, row * shape.back() + Index::variable(2, shape.back())), 1);
    }

    Replacement finish() {
        // Any other factor, such as a gate, stays a product.
        std::optional<Element> gate;
        if (weight_ && !is_by_column(*weight_)) std::swap(gate, weight_);
        if (gate && (bias_ || is_half(match_.type().dtype))) return nullptr;
        std::vector<ValueId> others;
        for (const auto* x : {&epsilon_, &weight_, &bias_, &gate}) {
            if (*x) others.push_back((*x)->value);
        }
        if (!match_.confirm({x_->value}, others)) return nullptr;

        return [&program = match_.program, type = match_.type(), shape = shape_in_rows(),
                is_centred = is_centred_, x = *x_, epsilon = epsilon_, weight = weight_,
                bias = bias_, gate](Builder& out) {
            const auto whole = [&](const Element& some) {
                return out.reshape(with_views(out, program, some, out[some.value]), shape);
            };
            const DType wide = widened(type.dtype);
            std::vector operands = {
                out.cast(whole(x), type.dtype),
                epsilon ? out.cast(out.scalar(out[epsilon->value]), wide) : out.constant(0, wide)};
            Dims one_row(shape.size(), Dim(1));
            one_row.back() = shape.back();
            for (const auto* some : {&weight, &bias}) {
                if (*some)
                    operands.push_back(
                        out.reshape(out.crop(whole(**some), one_row), {shape.back()}));
            }
            NamedAttributes attributes = {{"has_weight", weight.has_value()},
                                          {"overflows_to_zero", true}};
            if (bias) attributes.emplace_back("has_bias", true);
            ValueId result =
                out.composite(is_centred ? "nn.layer_norm" : "nn.rms_norm", attributes, operands);
            if (gate)
                result = out.apply(Op::multiply, {result, out.cast(whole(*gate), type.dtype)});
            return out.reshape(result, type.shape);
        };
    }

    Match& match_;
    bool is_centred_;
    std::optional<RowStatistic> rows_;
    std::optional<Element> x_;
    std::optional<Element> epsilon_;
    std::optional<Element> weight_;
    std::optional<Element> bias_;
};

Replacement match_norm(Match& match) {
    for (const bool is_centred : {true, false}) {
        if (auto found = match.attempt([&] { return NormMatcher(match, is_centred).run(); }))
            return found;
    }
    return nullptr;
}

}  // namespace

Program recognise_norms(Program program, const PassContext& context) {
    const std::vector<bool> statistics =
        values_near(program, max_ops_before_root, [&](const Operation& x) {
            return is<Reduce>(x.primitive) ||
                   composite_of(program, x.first_result, "var") != nullptr ||
                   composite_of(program, x.first_result, "std") != nullptr;
        });
    const std::vector<bool> roots =
        values_near(program, max_ops_after_root, [&](const Operation& x) {
            const std::optional<Op> op = scalar_op_of(program, x.first_result);
            return (op == Op::sqrt || op == Op::rsqrt || op == Op::pow) &&
                   statistics[x.operands[0]];
        });
    return recognise(std::move(program), context, roots, match_norm);
}

}  // namespace fusile::graph
