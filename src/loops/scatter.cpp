#include "loops/scatter.hpp"

namespace fusile::loops {

ir::Op op_of(graph::Merge merge) {
    return merge == graph::Merge::add       ? ir::Op::add
           : merge == graph::Merge::minimum ? ir::Op::minimum
                                            : ir::Op::maximum;
}

std::optional<int> position_of(const Nest& scatter) {
    const std::vector<int>& inputs = scatter.terms.back().inputs;
    return inputs.size() > 1 ? std::optional(inputs[1]) : std::nullopt;
}

Dim bins_of(const Nest& scatter) {
    const std::optional<int> position = position_of(scatter);
    return position ? scatter.terms[*position].extent : 1;
}

bool merges_by_exchange(const Nest& scatter, const Schedule& schedule) {
    const Term& update = scatter.terms.back();
    const bool compares =
        update.merge == graph::Merge::minimum || update.merge == graph::Merge::maximum;
    return schedule.has<Atomic>() && compares && update.dtype != int32 && update.dtype != uint32;
}

bool lanes_take_turns(const Schedule& schedule) {
    return !schedule.has<Atomic>() && schedule[reduced].threads > 1;
}

std::pair<Nest, Nest> privatise(const Nest& scatter, const Schedule& schedule,
                                graph::ValueId& next_value) {
    const Term& update = scatter.terms.back();
    const Privatise& layout = *schedule.find<Privatise>();
    const NestBuffer& base = scatter.buffers[update.buffer];
    const Dim count = schedule.chunks() * layout.copies;
    NestBuffer copies{next_value++, base.dtype, count * layout.pitch, true};

    Nest first = scatter;
    first.buffers[update.buffer] = copies;

    copies.is_written = false;
    Nest second;
    second.extents[parallel] = base.size;
    second.extents[reduced] = count;
    second.keeps_order = true;
    const graph::Index element = graph::Index::variable(parallel, base.size);
    const int partial =
        second.add({.kind = Term::Kind::load,
                    .dtype = base.dtype,
                    .index = graph::Index::variable(reduced, count) * layout.pitch + element,
                    .buffer = second.add(copies)});
    second.add({.kind = Term::Kind::accumulate,
                .dtype = base.dtype,
                .inputs = {partial},
                .index = element,
                .buffer = second.add(base),
                .merge = update.merge});
    return {std::move(first), std::move(second)};
}

}  // namespace fusile::loops
