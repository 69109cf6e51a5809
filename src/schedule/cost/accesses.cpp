#include "schedule/cost/accesses.hpp"

#include <algorithm>

#include "schedule/cost/profile.hpp"

namespace fusile::schedule {
namespace {

constexpr double line_bytes = 64;
// Lanes that are closer than this many elements share some of their loads.
constexpr double far_stride = 8;
// Transposing in registers costs about as much as loading every other element.
constexpr double transposed_share = 2 / far_stride;

/// How an index changes from one lane to the next.
struct LaneStride {
    enum class Pattern : std::uint8_t {
        uniform,
        contiguous,
        strided,
        divided,   // each lane finds its address by a division
        gathered,  // or reads it from data
    };

    Pattern pattern = Pattern::uniform;
    Estimate elements = 0;
};
using Pattern = LaneStride::Pattern;

LaneStride lane_stride(const graph::Index& index, Loop loop, const LoopSplit& split) {
    LaneStride stride;
    for (const graph::Index::Term& part : index.terms()) {
        const graph::Digit& digit = part.digit;
        if (digit.nested) {
            if (lane_stride(*digit.nested, loop, split).pattern != Pattern::uniform)
                stride.pattern = Pattern::divided;
            continue;
        }
        if (!digit.is_of(loop)) continue;
        const Dim edge = digit.divisor * digit.extent;
        const Dim span = split.divisor * split.inner;
        if (known_at_most(edge, split.divisor) || known_at_most(span, digit.divisor)) continue;
        const bool is_linear =
            known_at_most(digit.divisor, split.divisor) && known_at_most(span, edge);
        const Pattern own = !is_linear ? Pattern::divided
                            : known_equal(digit.divisor, split.divisor) && part.is_contiguous()
                                ? Pattern::contiguous
                                : Pattern::strided;
        stride.pattern = std::max(stride.pattern, own);
        if (own != Pattern::contiguous)
            stride.elements += Estimate(magnitude(part.scale)) * split.divisor / digit.divisor;
    }
    return stride;
}

// Whether a thread goes on to the neighbouring elements while their line is still in the cache.
bool walks_its_lines(const Term& access, const Schedule& schedule) {
    return schedule.lanes() == parallel &&
           std::ranges::any_of(access.index.terms(), [&](const graph::Index::Term& part) {
               const bool is_inside = !part.digit.is_of(parallel) || schedule.has<loops::Tile>();
               return is_inside && !part.digit.nested && part.is_contiguous() &&
                      part.digit.variable < first_position_variable;
           });
}

Estimate time_of_a_lane(const Nest& nest, const Term& access, const LaneStride& stride,
                        const Schedule& schedule, const TargetProfile& profile) {
    const bool is_local = walks_its_lines(access, schedule);
    const bool is_transposed =
        schedule.has<TransposeRows>() || (schedule.has<loops::Tile>() && !access.writes());
    const Estimate share = stride.pattern != Pattern::strided ? 1
                           : is_local && is_transposed
                               ? transposed_share
                               : Estimate::min(stride.elements / far_stride, 1);

    // No prefetcher sees these lines coming, so a lane waits for all of one, or for its own part.
    const auto bytes = static_cast<double>(bytes_of(access.dtype));
    const double miss = is_local ? bytes / profile.shared_bandwidth : profile.miss;
    const Estimate new_lines = stride.pattern == Pattern::gathered
                                   ? 1
                                   : Estimate::min(stride.elements * (bytes / line_bytes), 1);
    const Estimate beyond_reach =
        Estimate::min(Estimate(nest.buffers[access.buffer].bytes()) / profile.reach_bytes, 1);
    return share * profile.scattered_lane + miss * new_lines * beyond_reach;
}

}  // namespace

Estimate scattered_time(const Nest& nest, const Schedule& schedule, const Target& target) {
    const Loop lanes = schedule.lanes();
    Estimate time = 0;
    std::vector<bool> varies(nest.terms.size());  // from lane to lane
    for (std::size_t id = 0; id < nest.terms.size(); ++id) {
        const Term& term = nest.terms[id];
        if (!term.is_in(lanes)) continue;
        LaneStride stride = lane_stride(term.index, lanes, schedule[lanes].split);
        varies[id] = stride.pattern != Pattern::uniform;
        for (const int input : term.inputs) {
            if (!varies[input]) continue;
            varies[id] = true;
            if (nest.terms[input].kind == Term::Kind::position) stride.pattern = Pattern::gathered;
        }
        if (term.accesses_memory() && stride.pattern > Pattern::contiguous)
            time += nest.points(term) *
                    time_of_a_lane(nest, term, stride, schedule, profile_of(target));
    }
    return time;
}

}  // namespace fusile::schedule
