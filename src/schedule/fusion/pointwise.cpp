#include "schedule/fusion/pointwise.hpp"

#include <algorithm>

namespace fusile::schedule {

std::optional<PointwiseOutline> outline_of(const Nest& nest) {
    const Dim& extent = nest.extents[parallel];
    const graph::Index own = graph::Index::variable(parallel, extent);
    const auto is_pointwise = [&](const Term& term) {
        if (term.kind != Term::Kind::load && term.kind != Term::Kind::store)
            return term.kind == Term::Kind::apply || term.kind == Term::Kind::scalar;
        return term.index == own && known_equal(nest.buffers[term.buffer].size, extent);
    };
    if (nest.terms.empty() || nest.has(reduced) || !std::ranges::all_of(nest.terms, is_pointwise))
        return std::nullopt;
    return PointwiseOutline{extent, nest.buffers, nest.terms.size() - nest.buffers.size()};
}

PointwiseOutline merge_outlines(const PointwiseOutline& a, const PointwiseOutline& b,
                                const std::function<bool(graph::ValueId)>& is_needed) {
    PointwiseOutline merged{a.extent, a.buffers, a.other_terms + b.other_terms};
    std::vector<NestBuffer>& buffers = merged.buffers;
    for (const NestBuffer& buffer : b.buffers) {
        const auto shared = std::ranges::find(buffers, buffer.value, &NestBuffer::value);
        if (shared == buffers.end()) {
            buffers.push_back(buffer);
        } else {
            shared->is_written |= buffer.is_written;
            if (shared->is_written && !is_needed(buffer.value)) buffers.erase(shared);
        }
    }
    return merged;
}

}  // namespace fusile::schedule
