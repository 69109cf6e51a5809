// The formula is multiplied out, as a polynomial in `x` and in its one math function. So the order
// and the grouping of its factors do not matter.

#include <numbers>

#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

using ir::Op;

constexpr std::size_t max_gelu_ops = 16;
constexpr int max_ops_after_function = 5;
constexpr int max_degree = 3;

/// Coefficients, by the powers of `x` and of the function.
using Terms = std::map<std::pair<int, int>, Formula>;
using Numbers = std::map<std::pair<int, int>, double>;

struct GeluForm {
    Numbers argument;
    Numbers result;
    bool is_approximate;
};

std::optional<GeluForm> form_with(std::optional<Op> function) {
    constexpr double root = 1 / std::numbers::sqrt2;
    constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double cubic = 0.044715 * slope;
    if (function == Op::erf) return {{{{{1, 0}, root}}, {{{1, 0}, 0.5}, {{1, 1}, 0.5}}, false}};
    if (function == Op::tanh)
        return {{{{{1, 0}, slope}, {{3, 0}, cubic}}, {{{1, 0}, 0.5}, {{1, 1}, 0.5}}, true}};
    if (function == Op::sigmoid)
        return {{{{{1, 0}, 2 * slope}, {{3, 0}, 2 * cubic}}, {{{1, 1}, 1}}, true}};
    return std::nullopt;
}

bool is_gelu_function(std::optional<Op> op) {
    return op == Op::erf || op == Op::tanh || op == Op::sigmoid;
}

void add_term(Terms& terms, std::pair<int, int> powers, const Formula& coefficient) {
    const auto [term, is_new] = terms.emplace(powers, coefficient);
    if (!is_new) term->second = term->second + coefficient;
}

Terms sum_of(Terms a, const Terms& b) {
    for (const auto& [powers, coefficient] : b) add_term(a, powers, coefficient);
    return a;
}

Terms product_of(const Terms& a, const Terms& b) {
    Terms product;
    for (const auto& [i, x] : a) {
        for (const auto& [j, y] : b)
            add_term(product, {i.first + j.first, i.second + j.second}, x * y);
    }
    return product;
}

Terms constant_term(const Formula& value) { return {{{0, 0}, value}}; }

class GeluMatcher {
public:
    explicit GeluMatcher(Match& match) : match_(match), program_(match.program) {}

    Replacement run() {
        if (!find_input() || !multiply_out()) return nullptr;
        const GeluForm form = form_with(scalar_op_of(program_, *function_)).value();
        if (!has_terms(program_.producer(*function_).operands[0], form.argument, false) ||
            !has_terms(match_.root, form.result, true))
            return nullptr;
        const Element x = match_.source_of({input_, match_.position()});
        if (!match_.confirm({x.value})) return nullptr;
        return [&program = program_, x, type = match_.type(), form](Builder& out) {
            const ValueId input = out.cast(with_views(out, program, x, out[x.value]), type.dtype);
            return out.composite("nn.gelu", {{"approximate", form.is_approximate}},
                                 {out.reshape(input, type.shape)});
        };
    }

private:
    bool changes_no_number(ValueId value) const {
        return is<Reshape>(program_.producer(value).primitive) || widens(program_, value) ||
               narrows(program_, value);
    }

    // The input is the last value before the function through which every path to the root goes.
    bool find_input() {
        std::set<ValueId> frontier = {match_.root};
        while (!function_ || frontier.size() > 1) {
            if (frontier.empty() || steps_.size() == max_gelu_ops) return false;
            const ValueId value = frontier.extract(std::prev(frontier.end())).value();
            const std::optional<Op> op = scalar_op_of(program_, value);
            if (is_gelu_function(op) && !function_) {
                function_ = value;
            } else if (op != Op::add && op != Op::subtract && op != Op::multiply &&
                       op != Op::divide && op != Op::negative && op != Op::pow &&
                       !changes_no_number(value)) {
                return false;
            }
            steps_.insert(value);
            for (const ValueId operand : program_.producer(value).operands) {
                if (!match_.survey.is_uniform[operand]) frontier.insert(operand);
            }
        }
        if (frontier.empty()) return false;
        input_ = *frontier.begin();
        return match_.survey.users[input_] > 1;
    }

    bool multiply_out() {
        terms_[input_] = {{{1, 0}, 1}};
        for (const ValueId value : steps_) {
            for (const ValueId operand : program_.producer(value).operands) {
                if (terms_.contains(operand)) continue;
                const std::optional<Formula> number = match_.formula(operand);
                if (!number) return false;
                terms_[operand] = constant_term(*number);
            }
            const Terms& terms = terms_[value] = terms_of(value);
            const auto is_too_high = [](const auto& term) {
                return term.first.first > max_degree || term.first.second > 1;
            };
            if (terms.empty() || std::ranges::any_of(terms, is_too_high)) return false;
        }
        return true;
    }

    // None if it is no polynomial.
    Terms terms_of(ValueId value) {
        if (value == function_) return {{{0, 1}, 1}};
        const std::vector<ValueId>& operands = program_.producer(value).operands;
        const Terms& a = terms_.at(operands.front());
        const Terms& b = terms_.at(operands.back());
        if (changes_no_number(value)) return a;
        const Op op = scalar_op_of(program_, value).value();
        if (op == Op::add) return sum_of(a, b);
        if (op == Op::multiply) return product_of(a, b);
        if (op == Op::negative) return product_of(a, constant_term(-1));
        if (op == Op::subtract) return sum_of(a, product_of(b, constant_term(-1)));

        const std::optional<Formula> number = match_.formula(operands[1]);
        if (!number) return {};
        if (op == Op::divide) return product_of(a, constant_term(1 / *number));
        match_.require(number->equals(3));  // squares are products by now
        return product_of(a, product_of(a, a));
    }

    bool has_terms(ValueId value, const Numbers& expected, bool exactly) {
        const Terms& terms = terms_.at(value);
        if (!std::ranges::equal(terms, expected, {}, &Terms::value_type::first,
                                &Numbers::value_type::first))
            return false;
        for (const auto& [powers, number] : expected) {
            const Formula& found = terms.at(powers);
            match_.require(exactly ? found.equals(number) : match_.is_near(found, number));
        }
        return true;
    }

    Match& match_;
    const Program& program_;
    std::set<ValueId> steps_;
    std::optional<ValueId> function_;
    ValueId input_ = 0;
    std::map<ValueId, Terms> terms_;
};

}  // namespace

Program recognise_gelu(Program program, const PassContext& context) {
    const std::vector<bool> roots =
        values_near(program, max_ops_after_function, [&](const Operation& x) {
            return is_gelu_function(scalar_op_of(program, x.first_result));
        });
    return recognise(std::move(program), context, roots,
                     [](Match& match) { return GeluMatcher(match).run(); });
}

}  // namespace fusile::graph
