#include "loops/neighbours.hpp"

#include <algorithm>

#include "loops/block_neighbours.hpp"
#include "loops/blocking.hpp"
#include "loops/borders.hpp"
#include "loops/channels.hpp"
#include "loops/legality.hpp"
#include "loops/scatter.hpp"

namespace fusile::loops {
namespace {

// More positions in a step than this only make a kernel slow to compile.
constexpr std::int64_t max_slots = 32;
// Lengths change by this factor, since speed hardly depends on a smaller change.
constexpr std::int64_t length_step = 4;
constexpr std::int64_t max_run = 1 << 16;

class NeighbourFinder {
public:
    NeighbourFinder(const Nest& nest, const Schedule& schedule, const Target& target)
        : nest_(nest), schedule_(schedule), target_(target) {}

    std::vector<Schedule> run() && {
        if (is_blocked(schedule_)) {
            for (Schedule& changed : changes_of_blocks(schedule_)) offer(std::move(changed));
            return std::move(found_);
        }
        for (const Loop loop : nest_.loops()) {
            if (nest_.has(loop)) change_loop(loop);
        }
        change_lanes();
        change_border();
        change_rows();
        if (is_scatter(nest_)) change_updates();
        drop_each_transform();
        return std::move(found_);
    }

private:
    std::int64_t slots_of(const Schedule& schedule) const {
        std::int64_t slots = 1;
        for (const Loop loop : nest_.loops()) slots *= schedule[loop].slots();
        return slots;
    }

    // A peel is in terms of the splits, which must then stay as they are.
    bool is_peeled() const { return schedule_.has<PeelToAlign>() || schedule_.has<PeelBorder>(); }

    void offer(Schedule schedule) {
        if (!why_illegal(nest_, schedule, target_) &&
            slots_of(schedule) <= std::max(max_slots, slots_of(schedule_)))
            found_.push_back(std::move(schedule));
    }

    template <class... Changes>
    void offer_with(const Changes&... changes) {
        Schedule changed = schedule_;
        (changed.apply(changes), ...);
        offer(std::move(changed));
    }

    template <class Kind>
    void offer_to_add(const Kind& transform) {
        if (!schedule_.has<Kind>()) offer_with(transform);
    }

    void change_loop(Loop loop) {
        const LoopMapping& now = schedule_[loop];
        if (now.style == LoopMapping::Style::unrolled) return;
        for (const int threads : {now.threads * 2, now.threads / 2})
            offer_with(Bind{loop, threads});
        for (const int factor : {now.unroll * 2, now.unroll / 2}) offer_with(Unroll{loop, factor});
        if (Estimate(now.run) < max_run) offer_with(StripMine{loop, now.run * length_step});
        if (Estimate(now.run) > 1) offer_with(StripMine{loop, ceil_div(now.run, length_step)});
        if (!now.exits_early && !now.is_resident()) offer_with(ExitEarly{loop});
        if (now.split.has_outer() || is_peeled()) return;
        offer_with(UnrollFully{loop});
        if (const LoopSplit parts = choose_loop_split(nest_, loop, 2); parts.has_outer())
            offer_with(Split{loop, parts});
    }

    void change_lanes() {
        const Loop lanes = schedule_.lanes();
        const LoopMapping& now = schedule_[lanes];
        for (const int width : {now.vector * 2, now.vector / 2})
            offer_with(Vectorise{lanes, width});

        const Loop shared = schedule_.cross_thread_loop();
        const int rows = schedule_[parallel].threads;
        const int threads = schedule_[shared].threads;
        if (nest_.has(shared)) {
            offer_with(Bind{parallel, rows * 2}, Bind{shared, threads / 2});
            offer_with(Bind{parallel, rows / 2}, Bind{shared, threads * 2});
        }
        for (const Loop loop : nest_.loops()) {
            if (loop != lanes && nest_.has(loop)) offer(with_lanes_along(loop));
        }

        if (nest_.has(reduced) && !schedule_.has<TransposeRows>()) {
            Schedule transposing = with_lanes_along(parallel);
            transposing.apply(UnrollFully{reduced});
            transposing.apply(TransposeRows{});
            offer(std::move(transposing));
        }

        const Nest split = apply_loop_splits(nest_, schedule_.loop_splits());
        for (const Term& term : split.terms) {
            if (const auto start = start_of_run(split, term, lanes))
                return offer_to_add(PeelToAlign{lanes, *start});
        }
    }

    // A shorter interior may settle more tests, and a longer one leaves less to the border.
    void change_border() {
        if (!nest_.has(Term::Kind::inside) && !nest_.has(Term::Kind::coordinate)) return;
        const Loop lanes = schedule_.lanes();
        const LoopMapping& now = schedule_[lanes];
        if (const auto& peel = now.interior) {
            for (const int more : {1, -1, now.threads}) {
                offer_with(PeelBorder{lanes, peel->begin + more, peel->end});
                offer_with(PeelBorder{lanes, peel->begin, peel->end - more});
            }
            return;
        }
        const Nest split =
            apply_loop_splits(with_coordinates_unfolded(nest_), schedule_.loop_splits());
        if (const auto peel = find_interior(split, lanes, now.split.inner)) offer_with(*peel);
    }

    // Little else in a schedule suits other lanes, so this starts afresh.
    Schedule with_lanes_along(Loop lanes) const {
        Schedule fresh(nest_, target_.processor);
        for (const Transform& transform : schedule_.transforms()) {
            if (std::holds_alternative<Split>(transform) ||
                (std::holds_alternative<UnrollFully>(transform) && loop_of(transform) != lanes))
                fresh.apply(transform);
        }
        const int threads = std::min(target_.subgroup_size, target_.max_group_size);
        fresh.apply(Vectorise{lanes});
        fresh.apply(Bind{lanes, threads});
        if (target_.processor == Processor::cpu)
            fresh.apply(StripMine{lanes, threads * length_step});
        return fresh;
    }

    void change_rows() {
        const LoopMapping& rows = schedule_[parallel];
        const int least_tile = target_.processor == Processor::cpu ? rows.threads : 1;
        offer_with(Tile{parallel, std::max(rows.tile_rows * 2, least_tile)});
        offer_with(Tile{parallel, rows.tile_rows / 2});
        offer_with(Interleave{parallel, rows.interleaved_rows * 2});
        offer_with(Interleave{parallel, rows.interleaved_rows / 2});

        const Dim chunk = schedule_.units_per_chunk();
        if (Estimate(chunk) > 1) offer_with(Factor{ceil_div(chunk, 2)});
        if (schedule_.is_factored()) offer_with(Factor{chunk * 2});
        const Dim share = schedule_.units_per_group();
        if (Estimate(share) > 1) offer_with(Coarsen{ceil_div(share, 2)});
        offer_with(Coarsen{share * 2});

        if (!rows.run.is_symbolic()) offer_to_add(Interchange{rows.run.value()});
        offer_to_add(CacheRows{});

        if (target_.features.prefetches) offer_to_add(Prefetch{std::min(nest_.passes(), 2)});
        offer_to_add(StreamStores{0});
        offer_to_add(ShiftTail{parallel});
        if (has_channels(nest_, schedule_)) offer_to_add(Deinterleave{});
    }

    void change_updates() {
        const Term& update = nest_.terms.back();
        offer_to_add(Atomic{});
        offer_to_add(Segment{schedule_[reduced].vector});
        if (schedule_.lanes() != reduced) offer_with(Segment{2 * schedule_[reduced].vector});

        const auto* stage = schedule_.find<StageUpdates>();
        offer_with(StageUpdates{stage != nullptr ? 2 * stage->capacity : 64});
        const auto* partition = schedule_.find<Partition>();
        offer_with(partition != nullptr
                       ? Partition{partition->owners + 1, partition->block_bits + 1}
                       : Partition{2, 0});
        const auto* cache = schedule_.find<CacheBins>();
        offer_with(CacheBins{cache != nullptr ? 2 * cache->copies : 1,
                             target_.shared_bytes / 2 / bytes_of(update.dtype)});
        const auto* copied = schedule_.find<Privatise>();
        const Dim pitch = round_up(nest_.buffers[update.buffer].size, target_.subgroup_size);
        if (copied != nullptr) return offer_with(Privatise{2 * copied->copies, pitch});
        const Dim run =
            round_up(ceil_div(nest_.extents[reduced], length_step), target_.subgroup_size);
        offer_with(StripMine{reduced, run},
                   Factor{ceil_div(schedule_[reduced].split.outer, length_step)},
                   Coarsen{schedule_[parallel].units()}, Privatise{1, pitch});
    }

    void drop_each_transform() {
        for (const Transform& dropped : schedule_.transforms()) {
            const bool is_split = std::holds_alternative<Split>(dropped);
            if (is_identity(dropped) || (is_split && is_peeled())) continue;
            Schedule rest(nest_, target_.processor);
            for (const Transform& transform : schedule_.transforms()) {
                if (&transform != &dropped) rest.apply(transform);
            }
            offer(std::move(rest));
        }
    }

    const Nest& nest_;
    const Schedule& schedule_;
    const Target& target_;
    std::vector<Schedule> found_;
};

}  // namespace

std::vector<Schedule> neighbours(const Nest& nest, const Schedule& schedule, const Target& target) {
    return NeighbourFinder(nest, schedule, target).run();
}

}  // namespace fusile::loops
