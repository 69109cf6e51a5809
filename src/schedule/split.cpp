#include "schedule/split.hpp"

namespace fusile::schedule {

using graph::Index;
using Kind = Term::Kind;

std::pair<Nest, Nest> split_rows(const Nest& nest, const Tiling& tiling,
                                 graph::ValueId& next_value) {
    const std::int64_t rows = nest.extents[parallel];
    const std::int64_t splits = tiling.splits();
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
        for (int result = 0; term.reduces(reduced) && result < std::ssize(term.inputs); ++result) {
            const DType dtype = term.combiner->identity[result].dtype;
            const graph::ValueId value = next_value++;
            const int picked =
                partial.add({.kind = Kind::pick, .dtype = dtype, .inputs = {id}, .result = result});
            partial.add({.kind = Kind::store,
                         .dtype = dtype,
                         .inputs = {picked},
                         .index = place(split_variable),
                         .buffer = partial.add(NestBuffer{value, dtype, rows * splits, true})});
            term.inputs[result] =
                final.add({.kind = Kind::load,
                           .dtype = dtype,
                           .index = place(reduced),
                           .buffer = final.add(NestBuffer{value, dtype, rows * splits, false})});
        }
        renamed.push_back(final.add(std::move(term)));
    }
    return {partial.pruned(), final.pruned()};
}

}  // namespace fusile::schedule
