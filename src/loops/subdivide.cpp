#include "loops/subdivide.hpp"

namespace fusile::loops {

Nest subdivided(Nest nest, const Dims& parallel_axes, const Dims& reduced_axes) {
    nest.extents.clear();
    const auto flat_counter = [&](const Dims& axes) {
        graph::Index counter;
        for (const Dim& extent : axes)
            counter = counter * extent + counter_of(nest.add_loop(extent), extent);
        return counter;
    };
    const graph::Index row = flat_counter(parallel_axes);
    const graph::Index position = flat_counter(reduced_axes);
    const Loops of_rows = (1U << parallel_axes.size()) - 1;
    for (Term& term : nest.terms) {
        term.index = term.index.substitute(parallel, row).substitute(reduced, position);
        if (term.kind == Term::Kind::reduce || term.writes()) term.loops = of_rows;
    }
    find_loops_of_terms(nest);
    return nest;
}

void find_loops_of_terms(Nest& nest) {
    for (Term& term : nest.terms) {
        if (term.kind == Term::Kind::reduce || term.writes()) continue;
        term.loops = 0;
        term.index.for_each_variable([&](int variable) {
            if (variable < chunk_variable) term.loops |= only(Loop{variable - max_loops});
        });
        for (const int input : term.inputs) term.loops |= nest.terms[input].loops;
    }
}

}  // namespace fusile::loops
