// A GPU merges updates with atomics, in shared memory first if the bins are few. A CPU uses no
// locks: its groups have private bins if those are few, and otherwise each owns some of them.
//
// Only private bins and segments change the order of a sum. On a CPU they are chosen from the sizes
// alone, so a result does not depend on the number of cores.

#include "schedule/policy/scatters.hpp"

#include <algorithm>

#include "loops/scatter.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule {
namespace {

// Fewer updates than this take no time in any schedule, so they get the simplest kernel.
constexpr std::int64_t few_updates = 16 << 10;

class Scatter {
public:
    Scatter(const Nest& nest, const Target& target)
        : nest_(nest),
          target_(target),
          update_(nest.terms.back()),
          rows_(nest.extents[parallel]),
          length_(nest.extents[reduced]),
          bins_(bins_of(nest)),
          schedule_(nest, target.processor) {
        const std::int64_t min_inner =
            target.processor == Processor::cpu ? target.subgroup_size : max_unrolled_extent;
        schedule_.apply(Split{parallel, choose_loop_split(nest, parallel, max_unrolled_extent)});
        schedule_.apply(Split{reduced, choose_loop_split(nest, reduced, min_inner)});
        for (const auto& [digit, scale] : update_.index.terms()) {
            if (digit.is_of(parallel) && digit.is_lowest() && known_equal(scale, 1))
                width_ = digit.extent;
        }
    }

protected:
    bool replaces() const { return update_.merge == graph::Merge::replace; }
    /// Whether it is worth combining updates among themselves, and allowed.
    bool regroups() const {
        return !replaces() && !nest_.keeps_order && Estimate(rows_ * length_) >= few_updates;
    }

    const Nest& nest_;
    const Target& target_;
    const Term& update_;
    Dim rows_;
    Dim length_;
    Dim bins_;
    Dim width_ = 1;  // how many consecutive elements have their bins side by side
    Schedule schedule_;
};

class CpuScatter : Scatter {
public:
    using Scatter::Scatter;

    Schedule choose() && {
        choose_lanes();
        deinterleave_if_long(schedule_, nest_);
        if (replaces()) {
            factor(clamped(rows_ * length_ / updates_per_group, 1, length_));
        } else if (const Dim chunks = private_chunks(); regroups() && pays_to_privatise(chunks)) {
            give_private_bins(chunks);
        } else {
            share_out_bins();
        }
        const auto* copied = schedule_.find<Privatise>();
        if (regroups() && schedule_.lanes() == reduced &&
            (copied == nullptr || copied->copies == 1))
            schedule_.apply(Segment{1});
        if (!replaces() && schedule_[reduced].threads > 1 &&
            Estimate(rows_ * length_) >= few_updates)
            schedule_.apply(StageUpdates{staged_updates});
        return std::move(schedule_);
    }

private:
    // A group takes at least this many updates, which hides its set-up.
    static constexpr std::int64_t updates_per_group = 32 << 10;
    // Each chunk's bins have to be cleared and merged, so chunks beyond the first number must have
    // several updates for each bin.
    static constexpr std::int64_t usual_chunks = 16;
    static constexpr std::int64_t max_chunks = 64;
    static constexpr std::int64_t min_chunks = 4;
    static constexpr std::int64_t updates_per_private_bin = 8;
    static constexpr std::int64_t max_private_bytes = 256 << 20;
    // An update waits for the previous one of its bin, so neighbouring lanes get bins of their own
    // if all of those fit the first-level cache.
    static constexpr int lane_copies = 8;
    static constexpr std::int64_t first_level_bytes = 16 << 10;
    // Enough to overlap the misses of many gathers, in a small part of that cache.
    static constexpr int staged_updates = 256;
    // Groups share out a row, or the bins, in pieces of about this size.
    static constexpr std::int64_t piece_bytes = 1 << 10;
    // Each owner reads every index. Beyond this many, that costs more than single updates do.
    static constexpr int max_owners_of_elements = 8;
    // A multiple of any group's size, and of a cache line.
    static constexpr std::int64_t round_length = 64;

    const NestBuffer& base() const { return nest_.buffers[update_.buffer]; }
    bool updates_rows() const { return schedule_.lanes() == parallel; }

    void choose_lanes() {
        int lanes = target_.subgroup_size;
        const bool is_short = Estimate(length_) < lanes && Estimate(rows_) > length_;
        const bool along_rows = Estimate(width_) >= max_unrolled_extent || is_short;
        // Masked stores are slow, so a narrow row gets as many lanes as divide it.
        while (along_rows && !is_short && lanes > max_unrolled_extent &&
               Estimate(width_) < 2 * lanes && !known_multiple(width_, lanes) &&
               known_multiple(width_, max_unrolled_extent))
            lanes /= 2;
        const Loop along = along_rows ? parallel : reduced;
        schedule_.apply(Vectorise{along});
        schedule_.apply(Bind{along, nest_.has(along) ? lanes : 1});
        schedule_.apply(StripMine{reduced, round_up(schedule_[reduced].split.inner, round_length)});
        if (!along_rows && Estimate(width_) <= 1) return;
        schedule_.apply(Interchange{0});
        schedule_.apply(StripMine{parallel, along_rows ? updates_per_group / 8 : width_});
    }

    void factor(const Dim& chunks) {
        schedule_.apply(StripMine{reduced, round_up(ceil_div(length_, chunks), round_length)});
        schedule_.apply(Factor{ceil_div(schedule_[reduced].units(), chunks)});
    }

    Dim private_chunks() const {
        const Dim ratio = length_ / bins_;
        const Dim sparing = ratio / updates_per_private_bin;
        // Owners share out whole rows at little cost, so those are privatised only sparingly.
        const Dim affordable =
            updates_rows() ? sparing : Dim::max(sparing, Dim::min(ratio, usual_chunks));
        const Dim useful =
            Dim::min(rows_ * length_ / updates_per_group, max_private_bytes / base().bytes());
        return clamped(Dim::min(affordable, useful), 1, max_chunks);
    }

    bool pays_to_privatise(const Dim& chunks) const {
        return Estimate(chunks) >= (updates_rows() ? usual_chunks : min_chunks) &&
               Estimate(chunks) > schedule_[parallel].units();
    }

    void give_private_bins(const Dim& chunks) {
        factor(chunks);
        schedule_.apply(Coarsen{schedule_[parallel].units()});
        const bool has_room =
            Estimate(bins_ * width_ * lane_copies * bytes_of(update_.dtype)) <= first_level_bytes &&
            Estimate(chunks * bins_ * lane_copies * updates_per_private_bin) <= length_;
        const int copies =
            has_room && !updates_rows() ? std::min(lane_copies, schedule_.group_size()) : 1;
        schedule_.apply(Privatise{copies, round_up(base().size, round_length)});
    }

    // The cores take different rows if they can, since that balances any indices.
    void share_out_bins() {
        const Dim groups = clamped(rows_ * length_ / updates_per_group, 1, target_.compute_units);
        const std::int64_t piece = piece_bytes / bytes_of(update_.dtype);
        const LoopMapping& rows = schedule_[parallel];
        if (updates_rows()) {
            const Dim share = ceil_div(rows.split.inner, ceil_div(groups, rows.split.outer));
            schedule_.apply(
                StripMine{parallel, Dim::min(round_up(share, piece), Dim::max(rows.run, piece))});
        }
        const std::optional<int> position = position_of(nest_);
        const bool is_costly = updates_rows() || Estimate(base().bytes()) > target_.shared_bytes;
        const Dim owners = Dim::min(
            groups / rows.units(), updates_rows() ? target_.compute_units : max_owners_of_elements);
        if (position && is_costly && Estimate(owners) > 1)
            schedule_.apply(Partition{Dim::max(owners, 1), ceil_log2(ceil_div(piece, width_))});
    }
};

class GpuScatter : Scatter {
public:
    using Scatter::Scatter;

    Schedule choose() && {
        if (nest_.keeps_order) {
            schedule_.apply(Bind{parallel, group_size_});
            // Fewer steps also keep a long one within a device's limit on iterations.
            if (Estimate(length_) >= min_unrolled_in_order)
                schedule_.apply(Unroll{reduced, usual_pack});
            return std::move(schedule_);
        }
        schedule_.apply(Atomic{});
        const bool is_large = Estimate(rows_ * length_) >= min_packed_updates;
        const int pack = is_large && Estimate(length_) >= 8 * usual_pack ? usual_pack : 1;
        if (Estimate(width_) > 1 || !nest_.has(reduced)) {
            bind_across_rows();
        } else {
            bind_along_rows(pack);
        }
        schedule_.apply(Factor{1});
        const int copies = regroups() ? cache_bins(pack) : 0;
        if (regroups() && copies < few_copies) schedule_.apply(Segment{pack});
        return std::move(schedule_);
    }

private:
    // A thread takes this many consecutive updates, if that leaves the device enough threads.
    static constexpr int usual_pack = 4;
    static constexpr std::int64_t min_unrolled_in_order = 1024;
    static constexpr std::int64_t min_packed_updates = 256 << 10;
    // Small enough that several groups are resident on a compute unit.
    static constexpr std::int64_t max_cache_bytes = 32 << 10;
    static constexpr int cached_group_size = 512;
    static constexpr std::int64_t groups_per_unit = 4;
    // A group has to have this many updates for each bin that it clears and merges.
    static constexpr std::int64_t updates_per_cached_bin = 4;
    // With fewer copies than this, equal neighbours would wait for each other.
    static constexpr int few_copies = 8;
    // An emulated atomic is a loop, so this keeps a thread within a device's limit on iterations.
    static constexpr std::int64_t max_limited_steps = 32;

    void bind(int across, int along) {
        schedule_.apply(Bind{parallel, across});
        schedule_.apply(Bind{reduced, along});
    }

    // Neighbouring threads update neighbouring elements, so that their atomics share transactions.
    void bind_across_rows() {
        const int across = 1 << estimated_value(ceil_log2(Dim::min(rows_, target_.subgroup_size)));
        const int along = Estimate(length_ * across) >= group_size_ ? group_size_ / across : 1;
        bind(group_size_ / along, along);
    }

    void bind_along_rows(int pack) {
        int along = group_size_;
        while (nest_.has(parallel) && along >= 8 && Estimate(length_) < along * pack / 2.0)
            along /= 8;
        schedule_.apply(Vectorise{reduced, pack});
        bind(group_size_ / along, along);
    }

    // Returns how many copies of the bins shared memory gets, which may be none.
    int cache_bins(int pack) {
        const bool lacks_atomics =
            itemsize(real_like(update_.dtype)) == 8 && !target_.features.wide_atomics;
        const std::int64_t capacity =
            std::min(max_cache_bytes, target_.shared_bytes * 3 / 4) / bytes_of(update_.dtype);
        const int across = schedule_[parallel].threads;
        const Dim cached = bins_ * across;
        if (lacks_atomics || Estimate(length_) < 8 * updates_per_cached_bin * Estimate(bins_) ||
            Estimate(cached) > capacity || !assume_at_most(cached, capacity))
            return 0;

        if (across == 1) bind(1, std::min(cached_group_size, target_.max_group_size));
        const int along = schedule_[reduced].threads;
        schedule_.apply(Unroll{reduced, schedule_.lanes() == reduced ? 2 : pack});
        const Dim wanted =
            ceil_div(groups_per_unit * target_.compute_units, schedule_[parallel].units());
        const Dim updates = Dim::max(ceil_div(length_, wanted), updates_per_cached_bin * bins_);
        int copies = 1;
        while (2 * copies <= std::min(along, target_.subgroup_size / across) &&
               Estimate(2 * copies * bins_) <= updates &&
               known_at_most(2 * copies * cached, capacity))
            copies *= 2;
        const Dim steps = ceil_div(updates, along * schedule_[reduced].slots());
        schedule_.apply(
            Factor{target_.limits_loops() ? Dim::min(steps, max_limited_steps) : steps});
        schedule_.apply(CacheBins{copies, capacity});
        return schedule_.lanes() == reduced ? copies : few_copies;
    }

    int group_size_ = cooperating_group_size(target_);
};

}  // namespace

Schedule schedule_scatter(const Nest& nest, const Target& target) {
    return target.processor == Processor::cpu ? CpuScatter(nest, target).choose()
                                              : GpuScatter(nest, target).choose();
}

}  // namespace fusile::schedule
