#include "schedule/policy/split.hpp"

namespace fusile::schedule {
namespace {

using graph::Index;
using Kind = Term::Kind;

// Stores the results of a reduction in `partial` at `written`, and gives loads of them in `final`.
std::vector<int> hand_over(int reduction, Nest& partial, const Index& written, Nest& final,
                           const Index& read, graph::ValueId& next_value) {
    const Dim size = final.extents[parallel] * final.extents[reduced];
    const auto combiner = partial.terms[reduction].combiner;
    std::vector<int> loads;
    for (int result = 0; result < std::ssize(combiner->identity); ++result) {
        const DType dtype = combiner->identity[result].dtype;
        const graph::ValueId value = next_value++;
        const int picked = partial.add(
            {.kind = Kind::pick, .dtype = dtype, .inputs = {reduction}, .result = result});
        partial.add({.kind = Kind::store,
                     .dtype = dtype,
                     .inputs = {picked},
                     .index = written,
                     .buffer = partial.add(NestBuffer{value, dtype, size, true})});
        loads.push_back(final.add({.kind = Kind::load,
                                   .dtype = dtype,
                                   .index = read,
                                   .buffer = final.add(NestBuffer{value, dtype, size, false})}));
    }
    return loads;
}

}  // namespace

std::pair<Nest, Nest> split_rows(const Nest& nest, const Tiling& tiling,
                                 graph::ValueId& next_value) {
    const Dim rows = nest.extents[parallel];
    const Dim splits = tiling.splits();
    // Partial results lie as the operands did, so that both kernels use their lanes alike.
    const auto place = [&](int variable) {
        const Index row = Index::variable(parallel, rows);
        const Index split = Index::variable(variable, splits);
        return tiling.lanes == parallel ? split * rows + row : row * splits + split;
    };

    Nest partial = nest;
    Nest final{{rows, splits, nest.extents[nested]}, {}, nest.buffers};
    std::vector<int> renamed;
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        Term term = nest.terms[id];
        for (int& input : term.inputs) input = renamed[input];
        // A write belongs to one of the two. In the other it becomes a term that nothing uses.
        if (term.writes()) (term.is_in(reduced) ? term : partial.terms[id]).kind = Kind::pick;
        if (term.reduces(reduced))
            term.inputs =
                hand_over(id, partial, place(split_variable), final, place(reduced), next_value);
        renamed.push_back(final.add(std::move(term)));
    }
    return {partial.pruned(), final.pruned()};
}

std::pair<Nest, Nest> split_folds(const Nest& nest, const Tiling& tiling,
                                  graph::ValueId& next_value) {
    const Dim columns = nest.extents[reduced];
    const Dim teams = tiling.groups() * tiling.walks[parallel].members;
    const auto place = [&](int team, int column) {
        return Index::variable(team, teams) * columns + Index::variable(column, columns);
    };

    Nest partial = nest;
    Nest final{{columns, teams, 1}, {}, nest.buffers};
    std::vector<int> renamed(nest.terms.size());
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        Term term = nest.terms[id];
        if (term.is_in(parallel)) continue;
        for (int& input : term.inputs) input = renamed[input];
        term.index = term.index.substitute(reduced, Index::variable(parallel, columns));
        if (term.writes()) partial.terms[id].kind = Kind::pick;
        if (term.reduces(parallel)) {
            term.loop = reduced;
            term.inputs = hand_over(id, partial, place(split_variable, reduced), final,
                                    place(reduced, parallel), next_value);
        }
        renamed[id] = final.add(std::move(term));
    }
    return {partial.pruned(), final.pruned()};
}

}  // namespace fusile::schedule
