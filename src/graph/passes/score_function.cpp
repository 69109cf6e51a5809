#include "graph/passes/score_function.hpp"

#include <algorithm>

#include "graph/passes/attention_parts.hpp"
#include "kernel/dsl/function.hpp"

namespace fusile::graph {
namespace {

// The kernel has a copy of the function for each score that a thread holds.
constexpr std::size_t max_score_terms = 48;
constexpr std::size_t max_score_operands = 12;

class ScoreTerms {
public:
    ScoreTerms(const Match& match, const std::function<bool(const Element&)>& is_product)
        : match_(match), program_(match.program), is_product_(is_product) {}

    std::optional<ScoreFunction> function_of(const Element& score) {
        const int last = add(score);
        if (terms_.size() > max_score_terms || !terms_[last].has_product) return std::nullopt;
        ScoreFunction found;
        std::vector<DType> parameters = {wide_};
        for (const Term& term : terms_) {
            if (term.has_product) {
                for (const int operand : term.operands) {
                    if (!terms_[operand].has_product)
                        found.sides.push_back(terms_[operand].element.value);
                }
            } else if (is_among_scores(term.element.value)) {
                return std::nullopt;  // another element is read, so they are stored anyway
            } else if (term.operands.empty()) {
                found.operands.push_back(term.element);
                parameters.push_back(program_.type(term.element.value).dtype);
            }
        }
        if (found.operands.size() > max_score_operands) return std::nullopt;
        found.function = lang::trace_function(
            parameters, [&](std::span<const lang::Expr> x) { return std::vector{evaluate(x)}; });
        return found;
    }

private:
    struct Term {
        Element element;
        std::vector<int> operands = {};
        bool has_product = false;
    };

    bool is_among_scores(ValueId value) const {
        return std::ranges::any_of(
            terms_, [&](const Term& x) { return x.has_product && x.element.value == value; });
    }

    // What varies along only one axis of the scores is cheap to store, and is left outside.
    int add(const Element& x) {
        if (const auto known = std::ranges::find(terms_, x, &Term::element); known != terms_.end())
            return static_cast<int>(known - terms_.begin());
        Term term{x};
        const std::optional<ir::Op> op = scalar_op_of(program_, x.value);
        if (!has_product_ && is<Matmul>(program_.producer(x.value).primitive) && is_product_(x)) {
            term.has_product = true;
            has_product_ = true;
        } else if (op && !match_.is_scalar(x) && has_variable(x.at, row_variable) &&
                   has_variable(x.at, column_variable) && ++visits_ <= max_score_terms) {
            for (int place = 0; place < ir::info(*op).arity; ++place) {
                term.operands.push_back(add(match_.operand(x, place)));
                term.has_product |= terms_[term.operands.back()].has_product;
            }
        }
        terms_.push_back(std::move(term));
        return static_cast<int>(terms_.size()) - 1;
    }

    // The product is never rounded to 16 bits, and nor is what follows from it.
    lang::Expr evaluate(std::span<const lang::Expr> parameters) const {
        std::vector<lang::Expr> values;
        for (std::size_t next = 1; const Term& term : terms_) {
            if (term.operands.empty()) {
                values.push_back(parameters[term.has_product ? 0 : next++]);
                continue;
            }
            const auto dtype_of = [&](ValueId value) {
                const DType own = program_.type(value).dtype;
                return term.has_product ? widened(own) : own;
            };
            const Operation& operation = program_.producer(term.element.value);
            std::vector<lang::Expr> operands;
            for (std::size_t place = 0; place < term.operands.size(); ++place)
                operands.push_back(
                    cast(values[term.operands[place]], dtype_of(operation.operands[place])));
            values.push_back(lang::apply_op(std::get<Elementwise>(operation.primitive).op, operands,
                                            dtype_of(term.element.value)));
        }
        return cast(values.back(), wide_);
    }

    const Match& match_;
    const Program& program_;
    const std::function<bool(const Element&)>& is_product_;
    DType wide_ = widened(match_.type().dtype);
    std::vector<Term> terms_;  // operands come before their users
    bool has_product_ = false;
    std::size_t visits_ = 0;
};

}  // namespace

std::optional<ScoreFunction> find_score_function(
    const Match& match, const Element& score,
    const std::function<bool(const Element&)>& is_product) {
    return ScoreTerms(match, is_product).function_of(score);
}

}  // namespace fusile::graph
