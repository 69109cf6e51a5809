#include "schedule/fusion/operand_indices.hpp"

#include <algorithm>

namespace fusile::schedule {
namespace {

constexpr std::size_t answers_for_an_op = 8;

bool is_identical(const Dim& a, const Dim& b) {
    return example_of(a) == example_of(b) &&
           ((!a.is_symbolic() && !b.is_symbolic()) || always_equal(a, b));
}

// Unlike `==`, this leaves no guard.
bool is_identical(const Index& a, const Index& b) {
    const auto terms_are_identical = [](const Index::Term& x, const Index::Term& y) {
        const graph::Digit& p = x.digit;
        const graph::Digit& q = y.digit;
        return (p.nested && q.nested ? is_identical(*p.nested, *q.nested) : p.nested == q.nested) &&
               p.variable == q.variable && is_identical(p.source_extent, q.source_extent) &&
               is_identical(p.divisor, q.divisor) && is_identical(p.extent, q.extent) &&
               is_identical(x.scale, y.scale);
    };
    return is_identical(a.offset(), b.offset()) &&
           std::ranges::equal(a.terms(), b.terms(), terms_are_identical);
}

}  // namespace

template <class Compute>
Index OperandIndices::remembered(const Operation& operation, const Index& element,
                                 const Index& position, const Compute& compute) {
    std::vector<Answer>& answers = answers_[operation.first_result];
    for (const Answer& answer : answers) {
        if (is_identical(answer.element, element) && is_identical(answer.position, position))
            return answer.operand;
    }
    if (answers.size() == answers_for_an_op) answers.erase(answers.begin());
    answers.push_back({element, position, compute()});
    return answers.back().operand;
}

Index OperandIndices::of_element(const Operation& operation, const Index& result) {
    const auto compute = [&] { return operand_index(program_, operation, result); };
    return graph::is_view(operation.primitive) ? remembered(operation, result, Index(), compute)
                                               : compute();
}

const Rows& OperandIndices::rows_of(const Operation& reduction) {
    return rows_.try_emplace(reduction.first_result, program_, reduction).first->second;
}

Index OperandIndices::of_row(const Operation& reduction, const Index& row, const Index& position) {
    return remembered(reduction, row, position,
                      [&] { return rows_of(reduction).element(row, position); });
}

}  // namespace fusile::schedule
