// Each transform has a function here with all that the lowering assumes of it.

#include "loops/legality.hpp"

#include <algorithm>
#include <bit>

#include "base/types/overloaded.hpp"
#include "loops/blocking.hpp"
#include "loops/factor.hpp"
#include "loops/lower/shared_buffer.hpp"
#include "loops/scatter.hpp"

namespace fusile::loops {
namespace {

// A loop that is unrolled fully is no longer than this, which bounds the size of a kernel.
constexpr std::int64_t max_fully_unrolled = 64;

bool is_power_of_two(int x) { return x > 0 && std::has_single_bit(static_cast<unsigned>(x)); }

class LegalityCheck {
public:
    LegalityCheck(const Nest& nest, const Schedule& schedule, const Target& target)
        : nest_(nest), schedule_(schedule), target_(target) {}

    std::optional<std::string_view> run() {
        if (is_blocked(schedule_)) {
            broken_ = check_blocking(nest_, schedule_, target_);
            if (!broken_) check_group();
            return broken_;
        }
        require(nest_.matrices != Nest::Matrices::staged, "stages are computed at their rows");
        for (const Transform& transform : schedule_.transforms()) {
            std::visit([&](const auto& x) { check(x); }, transform);
            if (broken_) return broken_;
        }
        check_whole();
        return broken_;
    }

private:
    using Style = LoopMapping::Style;

    void require(bool holds, std::string_view rule) {
        if (!holds && !broken_) broken_ = rule;
    }

    bool is_cpu() const { return target_.processor == Processor::cpu; }
    bool is_unrolled(Loop loop) const { return schedule_[loop].style == Style::unrolled; }
    bool has_whole_rows() const {
        return schedule_.lanes() == reduced && !schedule_[reduced].split.has_outer();
    }
    bool has_one_row_a_thread() const { return schedule_[parallel].slots() == 1; }
    bool has_only_resident_loops() const {
        return std::ranges::all_of(nest_.loops().subspan(reduced),
                                   [&](Loop loop) { return schedule_[loop].is_resident(); });
    }

    void check_group() {
        const int size = schedule_.group_size();
        require(size <= target_.largest_group(), "a group fits the device");
        require(is_cpu() || size >= std::min(target_.subgroup_size, target_.max_group_size),
                "a GPU's group is whole subgroups");
        require(Estimate(schedule_.groups()) <= target_.max_groups &&
                    Estimate(most_iterations(nest_, schedule_, target_)) <= target_.max_iterations,
                "the groups and the iterations are within the device's limits");
    }

    void check_whole() {
        check_group();
        const LoopMapping& lanes = schedule_[schedule_.lanes()];
        require(!is_cpu() || known_multiple(lanes.run, lanes.threads), "a run is whole vectors");
        require(nest_.has_column_reduction() == schedule_.has<CacheColumns>(),
                "column reductions, and only they, have cached columns");
        if (is_scatter(nest_)) check_scatter();
    }

    void check(const Split& split) {
        const auto& [divisor, inner, outer, bytes] = split.parts;
        require(
            known_equal(outer * inner, nest_.extents[split.loop]) && known_multiple(outer, divisor),
            "a split's parts make up the loop");
        require(!is_unrolled(split.loop), "an unrolled loop is whole");
    }

    void check(const Vectorise& x) {
        require(!is_unrolled(x.along), "the lanes do not go along an unrolled loop");
        if (x.width == 1) return;
        require(!is_cpu() && is_power_of_two(x.width), "only a GPU has packs, of a power of two");
        if (is_scatter(nest_)) return;
        const Nest split = apply_loop_splits(nest_, schedule_.loop_splits());
        const std::vector<Loops> inner = inner_dependence(split);
        for (const Term& term : split.terms) {
            require(!term.accesses_memory() || !is_aligned_run(split, inner, term, x.along, 1) ||
                        x.width * bytes_of(term.dtype) <= target_.access_bytes,
                    "a pack is one access");
        }
    }

    void check(const Bind& x) {
        if (x.threads == 1) return;
        require(is_power_of_two(x.threads) && !is_unrolled(x.loop),
                "a power of two of threads share a loop that is not unrolled");
        if (is_cpu()) {
            require(x.loop == schedule_.lanes(), "a CPU's threads are its lanes");
            const bool is_wide = x.threads > target_.subgroup_size;
            require(!is_wide || (schedule_.is_flat() && !schedule_.has<TransposeRows>()),
                    "a group of several vectors is elementwise");
            return;
        }
        require(x.loop == parallel || x.loop == schedule_.cross_thread_loop(),
                "threads share the rows, and one other loop");
        require(x.loop != reduced || schedule_.lanes() != parallel ||
                    schedule_[parallel].threads <= target_.subgroup_size,
                "the columns that a group reduces fit a subgroup");
        require(x.loop < nested || x.threads <= target_.subgroup_size,
                "an inner loop is shared within a subgroup");
    }

    void check(const Unroll& x) {
        require(is_cpu() ? is_power_of_two(x.factor) : x.factor > 0,
                "a CPU's step is a power of two");
    }

    void check(const UnrollFully& x) {
        require(x.loop != parallel && small_value(nest_.extents[x.loop], max_fully_unrolled),
                "an unrolled loop is short, and is not the parallel one");
    }

    void check(const StripMine& x) {
        require(is_cpu() && known_at_most(1, x.length), "only a CPU has runs");
    }

    void check(const Tile& x) {
        const LoopMapping& loop = schedule_[parallel];
        require(x.loop == parallel && schedule_.lanes() == parallel && loop.split.has_outer() &&
                    is_power_of_two(x.rows),
                "a tile is of the two parts of the lanes' parallel loop");
        if (!is_cpu()) return require(x.rows <= loop.threads, "each row of a tile has a thread");
        require(loop.threads == target_.subgroup_size && x.rows >= loop.threads &&
                    !loop.run.is_symbolic() && has_only_resident_loops(),
                "a CPU's tile is of whole squares of vectors, with no loop inside");
    }

    void check(const Interleave& x) {
        require(is_cpu() && x.loop == parallel && schedule_.lanes() != parallel && x.rows > 1 &&
                    known_equal(schedule_[parallel].run, 1),
                "a CPU interleaves single rows");
    }

    void check(const PeelToAlign& x) {
        const LoopMapping& loop = schedule_[x.loop];
        require(x.loop == schedule_.lanes() && x.loop < nested && !nest_.has_column_reduction() &&
                    (x.loop == parallel || has_one_row_a_thread()),
                "the lanes' loop is peeled, for one row at a time");
        if (is_cpu()) {
            return require(loop.threads > 1 && !schedule_.has<Tile>() &&
                               !schedule_.has<TransposeRows>() && !schedule_.has<Interchange>(),
                           "a CPU peels plain runs");
        }
        require(has_whole_rows() && loop.vector > 1 && loop.threads >= 2 * loop.vector &&
                    known_at_most(2 * loop.vector, loop.split.inner),
                "a peeled row has a whole pack, and a thread for each peeled element");
    }

    void check(const PeelBorder& x) {
        require(is_cpu() && x.loop == schedule_.lanes(),
                "the interior is a stretch of a CPU's runs");
    }

    void check(const ExitEarly& x) {
        require(!is_cpu() && x.loop != parallel, "all of a GPU's threads reach each barrier");
    }

    void check(const Factor& x) {
        require((can_factor(nest_) || is_scatter(nest_)) && !is_unrolled(reduced) &&
                    known_at_most(1, x.units),
                "a factored row is gone through once");
    }

    void check(const Coarsen& x) {
        require((nest_.has_column_reduction() || is_scatter(nest_)) && known_at_most(1, x.units),
                "a group takes several units for the sake of its column reductions or its bins");
    }

    void check(const Interchange& x) {
        if (is_scatter(nest_)) return require(is_cpu(), "a CPU goes through whole updates");
        require(is_cpu() && schedule_.lanes() == parallel && !is_unrolled(reduced) &&
                    !schedule_.has<Tile>(),
                "a CPU's lanes sweep the columns");
        require(known_at_most(schedule_[parallel].run, x.capacity) &&
                    x.capacity * nest_.accumulator_bytes(reduced) <= target_.shared_bytes,
                "a run's accumulators fit shared memory");
    }

    void check(const CacheRows& /*x*/) {
        require(has_whole_rows() && has_one_row_a_thread() && schedule_[parallel].threads == 1 &&
                    nest_.passes() > 1 && !nest_.has_column_reduction() &&
                    !schedule_[reduced].is_resident(),
                "a group caches its one row between passes");
    }

    void check(const CacheColumns& x) {
        const LoopMapping& row = schedule_[reduced];
        const Dim reach = is_cpu() ? row.split.inner : row.units() * row.threads * row.slots();
        require(has_whole_rows() && has_one_row_a_thread() && known_at_most(reach, x.capacity) &&
                    x.capacity % row.vector == 0 &&
                    x.capacity * schedule_[parallel].threads * nest_.accumulator_bytes(parallel) <=
                        shared_buffer_budget(target_),
                "each row in flight has accumulators for all the columns");
    }

    void check(const TransposeRows& /*x*/) {
        const LoopMapping& rows = schedule_[parallel];
        require(is_cpu() && schedule_.lanes() == parallel && is_unrolled(reduced) &&
                    rows.threads > 1 && has_one_row_a_thread() && has_only_resident_loops(),
                "each lane has one unrolled row to transpose");
    }

    void check(const Prefetch& /*x*/) {
        require(schedule_.lanes() == reduced, "a row is prefetched along the lanes");
    }

    void check(const StreamStores& /*x*/) {
        require(is_cpu() && target_.cache_bytes > 0, "stores bypass a CPU's caches");
    }

    void check(const OneOf<ChunkPasses, TilePasses, PipelinePasses, JamRows> auto& /*x*/) {
        require(false, "only a sequential nest has passes");
    }

    void check(const OneOf<Tensorise, Specialise, SkinnyGemm, Slide, CachePatch, RowPerThread,
                           ComputeAtRows> auto& /*x*/) {
        require(false, "it goes with a schedule in blocks");  // `check_blocking` has the others
    }

    void check(const Deinterleave& /*x*/) {}

    void check(const ShiftTail& x) {
        const LoopMapping& loop = schedule_[parallel];
        require(is_cpu() && x.loop == parallel && schedule_.is_flat() && !loop.alignment_offset &&
                    !schedule_.has<Tile>() && !schedule_.has<TransposeRows>() &&
                    !schedule_.has<StreamStores>(),
                "a CPU shifts the tails of plain runs");
        const int step = loop.threads * loop.unroll;
        const Dim length =
            loop.interior ? loop.interior->end - loop.interior->begin : loop.split.inner;
        require(known_at_most(step, length) && known_at_most(loop.split.inner - length, step) &&
                    known_at_most(4 * step, loop.run),
                "every run has a whole step in the interior");
        require(!loop.interior || (known_at_most(0, loop.interior->begin) &&
                                   known_at_most(loop.interior->end, loop.split.inner)),
                "a shifted run's interior lies within its row");
    }

    bool replaces() const { return nest_.terms.back().merge == graph::Merge::replace; }
    bool may_regroup() const { return is_scatter(nest_) && !nest_.keeps_order && !replaces(); }

    void check_scatter() {
        const auto suits = []<class Kind>(const Kind& /*x*/) {
            return OneOf<Kind, Split, Vectorise, Bind, Unroll, StripMine, Factor, Coarsen,
                         Interchange, Deinterleave, Atomic, Segment, StageUpdates, Privatise,
                         CacheBins, Partition>;
        };
        for (const Transform& transform : schedule_.transforms())
            require(std::visit(suits, transform), "a scatter has plain loops");
        require(
            schedule_.lanes() <= reduced && (nest_.has(reduced) || schedule_[reduced].threads == 1),
            "a scatter's threads have different updates");
        if (schedule_.has<Atomic>()) return;
        require(is_cpu() || schedule_[reduced].threads == 1, "a GPU's threads cannot take turns");
        require(!schedule_.is_factored() || schedule_.has<Privatise>() || replaces(),
                "no two groups update the same bin");
    }

    void check(const Atomic& /*x*/) {
        require(is_scatter(nest_) && !is_cpu() && !nest_.keeps_order,
                "a GPU's atomics take effect in any order");
    }

    void check(const Segment& x) {
        require(may_regroup() && nest_.has(reduced) && is_power_of_two(x.length) &&
                    x.length == schedule_[reduced].vector &&
                    (is_cpu() ? x.length == 1 : schedule_.has<Atomic>()),
                "the updates of a pack may be combined");
    }

    void check(const StageUpdates& x) {
        require(is_scatter(nest_) && lanes_take_turns(schedule_) &&
                    schedule_.group_size() == target_.subgroup_size && x.capacity > 0 &&
                    x.capacity % 32 == 0 && 32 * x.capacity <= target_.shared_bytes,
                "a CPU's lanes queue whole batches of updates");
    }

    void check(const Privatise& x) {
        require(may_regroup() && is_cpu() && !schedule_.has<Partition>() &&
                    known_at_most(schedule_[parallel].units(), schedule_.units_per_group()),
                "one of a CPU's groups takes all the rows of a chunk");
        if (broken_) return;
        require(is_power_of_two(x.copies) && x.copies <= schedule_[reduced].threads &&
                    known_at_most(nest_.buffers[nest_.terms.back().buffer].size, x.pitch) &&
                    known_multiple(x.pitch, schedule_.group_size()),
                "each copy has a lane, and room for the base in whole vectors");
    }

    void check(const CacheBins& x) {
        require(may_regroup() && schedule_.has<Atomic>() && has_one_row_a_thread() &&
                    !schedule_.has<Coarsen>() && is_power_of_two(x.copies),
                "a GPU's group caches the bins of one step of rows");
        if (broken_) return;
        const DType dtype = nest_.terms.back().dtype;
        require(itemsize(real_like(dtype)) < 8 || target_.features.wide_atomics,
                "shared memory has atomics of this size");
        require(
            known_at_most(bins_of(nest_) * schedule_[parallel].threads * x.copies, x.capacity) &&
                x.capacity * bytes_of(dtype) <= target_.shared_bytes * 3 / 4,
            "the bins fit shared memory");
    }

    void check(const Partition& x) {
        require(is_scatter(nest_) && is_cpu() && position_of(nest_) && known_at_most(1, x.owners) &&
                    known_at_most(0, x.block_bits) && known_at_most(x.block_bits, 30),
                "a CPU's groups share out the bins");
    }

    const Nest& nest_;
    const Schedule& schedule_;
    const Target& target_;
    std::optional<std::string_view> broken_;
};

}  // namespace

std::optional<std::string_view> why_illegal(const Nest& nest, const Schedule& schedule,
                                            const Target& target) {
    return LegalityCheck(nest, schedule, target).run();
}

}  // namespace fusile::loops
