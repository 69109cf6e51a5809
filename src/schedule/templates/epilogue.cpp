#include "schedule/templates/epilogue.hpp"

#include <algorithm>
#include <memory>

namespace fusile::schedule {
namespace {

// The epilogue's code is repeated for each of a thread's accumulators, so it has to be small.
constexpr double max_epilogue_cost = 96;

}  // namespace

std::optional<Epilogue> Epilogue::of(Nest nest, graph::ValueId gemm, const Dim& columns,
                                     const Target& target, const Numbering& numbering) {
    const auto loads_gemm = [&](const Term& term) {
        return term.kind == Term::Kind::load && nest.buffers[term.buffer].value == gemm;
    };
    if (std::ranges::count_if(nest.terms, loads_gemm) != 1) return std::nullopt;
    Term& load = *std::ranges::find_if(nest.terms, loads_gemm);
    const Dim size = nest.buffers[load.buffer].size;
    if (!known_equal(nest.extents, PerLoop<Dim>{size, 1, 1}) ||
        load.index != graph::Index::variable(parallel, size) || nest.has(Term::Kind::reduce) ||
        nest.has(Term::Kind::position) || nest.cost_of_terms() > max_epilogue_cost ||
        std::ssize(nest.buffers) + 1 > target.max_buffers)
        return std::nullopt;

    nest.buffers.erase(nest.buffers.begin() + load.buffer);
    load.kind = Term::Kind::iota;
    for (Term& term : nest.terms)
        term.buffer -= term.accesses_memory() && term.buffer > load.buffer ? 1 : 0;
    Epilogue epilogue;
    epilogue.sum_ = static_cast<int>(&load - nest.terms.data());
    epilogue.schedule_.apply(Split{parallel, {1, columns, size / columns}});
    epilogue.nest_ = apply_loop_splits(std::move(nest), epilogue.schedule_.loop_splits());
    epilogue.numbering_ = &numbering;
    return epilogue;
}

int Epilogue::scalars() const {
    return static_cast<int>(std::ranges::count(nest_.terms, Term::Kind::scalar, &Term::kind));
}

Epilogue::Writer Epilogue::start(Arguments& arguments) const {
    const lang::Expr zero = arguments.literal(0);
    const auto tiles =
        std::make_shared<Tiles>(nest_, schedule_, *numbering_, arguments, zero, zero);
    return [this, tiles](lang::Expr row, lang::Expr column, lang::Expr sum, lang::Expr exists) {
        tiles->within(parallel, {{{row, column, exists, exists}}}, [&] {
            tiles->define(sum_, {{cast(sum, nest_.terms[sum_].dtype)}});
            for (int id = 0; id < std::ssize(nest_.terms); ++id) {
                if (id != sum_) tiles->compute(id);
            }
        });
    };
}

}  // namespace fusile::schedule
