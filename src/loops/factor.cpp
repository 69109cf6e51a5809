#include "loops/factor.hpp"

#include "loops/scatter.hpp"

namespace fusile::loops {
namespace {

using graph::Index;

// Makes `partial` store a reduction's results at `written`, and returns the terms of `final` that
// load them from `read`.
std::vector<int> pass_partial_results(int reduction, Nest& partial, const Index& written,
                                      Nest& final, const Index& read, graph::ValueId& next_value) {
    const Dim size = final.extents[parallel] * final.extents[reduced];
    const auto combiner = partial.terms[reduction].combiner;
    std::vector<int> loads;
    for (int result = 0; result < std::ssize(combiner->identity); ++result) {
        const DType dtype = combiner->identity[result].dtype;
        const graph::ValueId value = next_value++;
        const int picked = partial.add(
            {.kind = Term::Kind::pick, .dtype = dtype, .inputs = {reduction}, .result = result});
        partial.add({.kind = Term::Kind::store,
                     .dtype = dtype,
                     .inputs = {picked},
                     .index = written,
                     .buffer = partial.add(NestBuffer{value, dtype, size, true})});
        loads.push_back(final.add({.kind = Term::Kind::load,
                                   .dtype = dtype,
                                   .index = read,
                                   .buffer = final.add(NestBuffer{value, dtype, size, false})}));
    }
    return loads;
}

// The first nest stores a partial result for each chunk, and the second combines those and finishes
// the rows.
std::pair<Nest, Nest> factor_row_reductions(const Nest& nest, const Schedule& schedule,
                                            graph::ValueId& next_value) {
    const Dim rows = nest.extents[parallel];
    const Dim chunks = schedule.chunks();
    // The partial results are laid out like the operands, so both kernels vectorise the same way.
    const auto place = [&](int variable) {
        const Index row = Index::variable(parallel, rows);
        const Index chunk = Index::variable(variable, chunks);
        return schedule.lanes() == parallel ? chunk * rows + row : row * chunks + chunk;
    };

    Nest partial = nest;
    Nest final{nest.extents, {}, nest.buffers};
    final.extents[reduced] = chunks;
    std::vector<int> renamed;
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        Term term = nest.terms[id];
        for (int& input : term.inputs) input = renamed[input];
        // Each write belongs to one of the two nests. In the other it becomes a dead term.
        if (term.writes()) (term.is_in(reduced) ? term : partial.terms[id]).kind = Term::Kind::pick;
        if (term.reduces(reduced))
            term.inputs = pass_partial_results(id, partial, place(chunk_variable), final,
                                               place(reduced), next_value);
        renamed.push_back(final.add(std::move(term)));
    }
    return {partial.pruned(), final.pruned()};
}

// In the first nest, each set of threads that shares rows stores a partial result for every column.
// The second has those columns as its rows.
std::pair<Nest, Nest> factor_column_reductions(const Nest& nest, const Schedule& schedule,
                                               graph::ValueId& next_value) {
    const Dim columns = nest.extents[reduced];
    const Dim chunks = schedule.groups() * schedule[parallel].threads;
    const auto place = [&](int chunk, int column) {
        return Index::variable(chunk, chunks) * columns + Index::variable(column, columns);
    };

    Nest partial = nest;
    Nest final{{columns, chunks, 1}, {}, nest.buffers};
    std::vector<int> renamed(nest.terms.size());
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        Term term = nest.terms[id];
        if (term.is_in(parallel)) continue;
        for (int& input : term.inputs) input = renamed[input];
        term.index = term.index.substitute(reduced, Index::variable(parallel, columns));
        if (term.writes()) partial.terms[id].kind = Term::Kind::pick;
        if (term.reduces(parallel)) {
            term.loop = reduced;
            term.inputs = pass_partial_results(id, partial, place(chunk_variable, reduced), final,
                                               place(reduced, parallel), next_value);
        }
        renamed[id] = final.add(std::move(term));
    }
    return {partial.pruned(), final.pruned()};
}

}  // namespace

std::vector<ScheduledNest> factor_fully(ScheduledNest whole,
                                        const std::function<Schedule(const Nest&)>& choose,
                                        graph::ValueId& next_value) {
    std::vector<ScheduledNest> kernels;
    auto& [nest, schedule] = whole;
    while (is_scatter(nest) ? schedule.has<Privatise>()
                            : schedule.is_factored() || nest.has_column_reduction()) {
        const auto divide = is_scatter(nest)              ? privatise
                            : nest.has_column_reduction() ? factor_column_reductions
                                                          : factor_row_reductions;
        auto [partial, rest] = divide(nest, schedule, next_value);
        nest = std::move(rest);
        kernels.push_back({std::move(partial), std::exchange(schedule, choose(nest))});
    }
    kernels.push_back(std::move(whole));
    return kernels;
}

}  // namespace fusile::loops
