#include "loops/contraction.hpp"

#include <algorithm>

namespace fusile::loops {
namespace {

using graph::Digit;
using graph::Index;

void for_each_digit(const Index& index, Loop loop, const std::function<void(const Digit&)>& visit) {
    for (const auto& [digit, scale] : index.terms()) {
        if (digit.nested) for_each_digit(*digit.nested, loop, visit);
        if (digit.is_of(loop)) visit(digit);
    }
}

bool is_product(const Term& term) {
    return term.kind == Term::Kind::apply && term.op == ir::Op::multiply;
}

// Windows do not take the products of words that hold four bytes each, but a GEMM does.
bool is_gemm_sum(const Nest& nest, const Term& sum) {
    const Term& product = nest.terms[sum.inputs[0]];
    return sum.combiner->contraction != graph::Contraction::none &&
           (is_product(product) || product.op == ir::Op::dot_bytes);
}

std::optional<Gemm> as_gemm(const Nest& nest, int sum) {
    if (!is_gemm_sum(nest, nest.terms[sum])) return std::nullopt;
    const std::vector<int> factors = nest.terms[nest.terms[sum].inputs[0]].inputs;
    for (const int side : {0, 1}) {
        const int left = factors[side];
        const int right = factors[1 - side];
        const Dim columns = invariant_extent(nest, {&left, 1}, 1);
        if (known_equal(columns, 1)) continue;
        const Dim rows = invariant_extent(nest, {&right, 1}, columns);
        return Gemm{{nest.extents[parallel] / columns / rows, rows, columns, nest.extents[reduced]},
                    sum,
                    left,
                    right};
    }
    return std::nullopt;
}

}  // namespace

bool only_reduces_rows(const Nest& nest) {
    return nest.stages() == 1 && nest.passes() == 1 && !nest.has_inner_loop() &&
           std::ranges::none_of(nest.terms, [](const Term& term) {
               return term.kind == Term::Kind::accumulate || term.after_column_reduction ||
                      term.opens_inner_loop() || (term.writes() && term.is_in(reduced));
           });
}

std::vector<int> row_reductions(const Nest& nest) {
    std::vector<int> found;
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        if (nest.terms[id].reduces(reduced)) found.push_back(id);
    }
    return found;
}

bool is_contraction(const Nest& nest, int reduction) {
    const Term& sum = nest.terms[reduction];
    return sum.combiner->contraction != graph::Contraction::none &&
           is_product(nest.terms[sum.inputs[0]]);
}

std::vector<int> operands_of(const Nest& nest, int reduction) {
    const std::vector<int>& inputs = nest.terms[reduction].inputs;
    return is_contraction(nest, reduction) ? nest.terms[inputs[0]].inputs : inputs;
}

int add_unrolled_reduction(Nest& nest, const graph::Combiner& combiner,
                           std::span<const std::vector<int>> tuples) {
    const DType dtype = combiner.identity[0].dtype;
    const bool fuses = combiner.contraction != graph::Contraction::none && is_inexact(dtype);
    std::vector<int> total = tuples[0];
    for (const std::vector<int>& tuple : tuples.subspan(1)) {
        Term step{.kind = Term::Kind::apply, .dtype = dtype, .inputs = total};
        if (const Term& next = nest.terms[tuple[0]]; fuses && is_product(next)) {
            step.inputs = {next.inputs[0], next.inputs[1], total[0]};
            step.op = ir::Op::fma;
        } else {
            step.inputs.insert(step.inputs.end(), tuple.begin(), tuple.end());
            step.kind = Term::Kind::call;
            step.function = combiner.function;
        }
        // A call stands for its first result.
        total[0] = nest.add(std::move(step));
        for (int i = 1; i < std::ssize(total); ++i)
            total[i] = nest.add({.kind = Term::Kind::pick,
                                 .dtype = combiner.identity[i].dtype,
                                 .inputs = {total[0]},
                                 .result = i});
    }
    return total[0];
}

std::vector<int> sources_of(const Nest& nest, std::span<const int> terms) {
    std::vector<bool> is_source(nest.terms.size());
    for (const int id : terms) is_source[id] = true;
    std::vector<int> sources;
    for (int id = static_cast<int>(nest.terms.size()) - 1; id >= 0; --id) {
        if (!is_source[id]) continue;
        sources.push_back(id);
        for (const int input : nest.terms[id].inputs) is_source[input] = true;
    }
    std::reverse(sources.begin(), sources.end());
    return sources;
}

Dim axis_extent(const Nest& nest, std::span<const int> terms, Loop loop, const Dim& stride) {
    Dim extent = nest.extents[loop] / stride;
    const auto stop_at = [&](const Dim& edge) {
        if (!known_at_most(edge, stride) && known_multiple(edge, stride))
            extent = known_gcd(extent, edge / stride);
    };
    for (const int id : terms) {
        for_each_digit(nest.terms[id].index, loop, [&](const Digit& digit) {
            stop_at(digit.divisor);
            if (digit.wraps()) stop_at(digit.divisor * digit.extent);
        });
    }
    return extent;
}

Dim invariant_extent(const Nest& nest, std::span<const int> terms, const Dim& stride) {
    Dim extent = nest.extents[parallel] / stride;
    for (const int id : sources_of(nest, terms)) {
        for_each_digit(nest.terms[id].index, parallel, [&](const Digit& digit) {
            if (known_multiple(digit.divisor, stride)) {
                extent = known_gcd(extent, digit.divisor / stride);
            } else if (!digit.wraps() || !known_multiple(stride, digit.divisor * digit.extent)) {
                extent = 1;
            }
        });
    }
    return extent;
}

Dim slope_of(const Index& index, Loop loop, const Dim& stride) {
    Dim slope = 0;
    for (const auto& [digit, scale] : index.terms()) {
        if (digit.is_of(loop) && known_multiple(stride, digit.divisor) &&
            !known_at_most(digit.divisor * digit.extent, stride))
            slope += scale * (stride / digit.divisor);
    }
    return slope;
}

std::vector<Gemm> find_gemms(const Nest& nest) {
    if (!only_reduces_rows(nest)) return {};
    std::vector<Gemm> gemms;
    for (const int sum : row_reductions(nest)) {
        const std::optional<Gemm> gemm = as_gemm(nest, sum);
        if (!gemm) return {};
        const GemmShape& first = (gemms.empty() ? *gemm : gemms[0]).shape;
        if (!known_equal(gemm->shape.rows, first.rows) ||
            !known_equal(gemm->shape.columns, first.columns))
            return {};
        gemms.push_back(*gemm);
    }
    return gemms;
}

std::optional<Gemm> find_gemm(const Nest& nest) {
    const std::vector<int> sums = row_reductions(nest);
    return sums.size() == 1 && only_reduces_rows(nest) ? as_gemm(nest, sums[0]) : std::nullopt;
}

std::optional<Gemm> find_gemm_of_loads(const Nest& nest) {
    if (std::optional<Gemm> gemm = find_gemm(nest)) return gemm;
    const std::vector<int> sums = row_reductions(nest);
    if (sums.size() != 1 || !is_contraction(nest, sums[0]) || !only_reduces_rows(nest))
        return std::nullopt;
    const int product = nest.terms[sums[0]].inputs[0];
    std::vector<int> lefts;
    std::vector<int> rights;
    for (const int id : sources_of(nest, {&product, 1})) {
        if (nest.terms[id].kind == Term::Kind::load && nest.terms[id].is_in(reduced))
            (known_equal(invariant_extent(nest, {&id, 1}, 1), 1) ? rights : lefts).push_back(id);
    }
    if (lefts.empty() || rights.empty()) return std::nullopt;
    const Dim columns = invariant_extent(nest, lefts, 1);
    const Dim rows = invariant_extent(nest, rights, columns);
    return Gemm{{nest.extents[parallel] / columns / rows, rows, columns, nest.extents[reduced]},
                sums[0],
                lefts[0],
                product,
                true};
}

}  // namespace fusile::loops
