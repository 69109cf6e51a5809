// A scatter's indices and values are computed in whole steps, like any other terms. Only the
// updates themselves go one at a time, after those of neighbours with equal indices are combined.

#include "loops/lower/scatter_writer.hpp"

#include <array>
#include <utility>

#include "kernel/dsl/control.hpp"
#include "loops/scatter.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

// What leaves any element as it is. For a sum of floats that is minus zero.
Expr neutral_of(const Term& update) {
    if (update.merge == graph::Merge::add) return -lang::constant(0, update.dtype);
    return lang::constant(update.merge == graph::Merge::minimum ? Number::highest(update.dtype)
                                                                : Number::lowest(update.dtype));
}

// An atomic minimum or maximum. A thread that displaces a better value than its own puts that value
// back, so the best one remains in the end. This needs only an atomic exchange, and handles NaN.
void merge_by_exchange(const lang::Array& words, Expr index, Expr value, graph::Merge merge,
                       Expr enabled) {
    const lang::Variable in_hand(value);
    const lang::Variable running(enabled);
    lang::repeat(running, [&] {
        const Expr given = in_hand.get();
        const Expr taken =
            bitcast(words.atomic_exchange(index, bitcast(given, words.dtype())), value.dtype());
        const Expr is_better = merge == graph::Merge::minimum ? taken < given : taken > given;
        running.set(is_float(value.dtype()) ? is_better || (isnan(taken) && !isnan(given))
                                            : is_better);
        in_hand.set(taken);
    });
}

// Updates that wait in shared memory. They are applied in order, by the first lane.
class UpdateQueue {
public:
    using Apply = std::function<void(Expr index, Expr value, Expr enabled)>;

    UpdateQueue(const StageUpdates& stage, int lanes, DType index_dtype, DType dtype, Apply apply)
        : capacity_(stage.capacity),
          lanes_(lanes),
          lane_(lang::local_id(int32)),
          indices_(lang::shared_array(index_dtype, capacity_)),
          values_(lang::shared_array(dtype, capacity_)),
          count_(lang::constant(0, int32)),
          apply_(std::move(apply)) {}

    /// Adds an update for each lane. An index of -1 stands for none.
    void push(Expr index, Expr value) const {
        indices_.store(count_.get() + lane_, index);
        values_.store(count_.get() + lane_, value);
        count_.set(count_.get() + lanes_);
    }

    void drain_if_full() const {
        lang::when(count_.get() == capacity_, [&] { drain(); });
    }

    void finish() const {
        lang::loop(count_.get(), (count_.get() + (batch - 1)) & -batch, lanes_,
                   [&](Expr first) { indices_.store(first + lane_, -1); });
        drain();
    }

private:
    // A bit mask covers this many updates, so there is one unpredictable branch for them all.
    static constexpr int batch = 32;
    static constexpr int unroll = 4;

    void apply(Expr slot) const { apply_(indices_.load(slot), values_.load(slot), lane_ == 0); }

    void drain() const {
        lang::barrier();
        lang::loop(0, count_.get(), batch, [&](Expr first) {
            Expr present = lang::constant(0, uint32);
            for (int i = 0; i < batch; i += lanes_)
                present = present | lang::ballot(indices_.load(first + i + lane_) >= 0) << i;
            const auto apply_all = [&] {
                lang::loop(first, first + batch, unroll, [&](Expr slot) {
                    for (int i = 0; i < unroll; ++i) apply(slot + i);
                });
            };
            lang::when(~present == 0, apply_all, [&] { apply_some(first, present); });
        });
        lang::barrier();
        count_.set(0);
    }

    void apply_some(Expr first, Expr present) const {
        const lang::Variable left(present);
        const lang::Variable running(present != 0);
        lang::repeat(running, [&] {
            const Expr bits = left.get();
            apply(first + cast(lang::apply_op(ir::Op::popcount, {~bits & (bits - 1)}), int32));
            left.set(bits & (bits - 1));
            running.set(left.get() != 0);
        });
    }

    int capacity_;
    int lanes_;
    Expr lane_;
    lang::Array indices_;
    lang::Array values_;
    lang::Variable count_;
    Apply apply_;
};

// A group's place among those of its kernel.
struct GroupPlace {
    Expr rows;
    Expr chunk;
    Expr owner;
};

// Neighbouring groups take neighbouring memory.
GroupPlace place_of_group(const Schedule& schedule, Arguments& arguments) {
    Expr rest = lang::group_id(arguments.index_dtype());
    const auto take = [&](const Dim& count) {
        const Divisor divisor = arguments.divisor(count);
        return divisor.remainder(std::exchange(rest, divisor.quotient(rest)));
    };
    const Partition* partition = schedule.find<Partition>();
    const Expr owner = partition != nullptr ? take(partition->owners) : arguments.literal(0);
    if (schedule.lanes() == parallel) {
        const Expr rows = take(ceil_div(schedule[parallel].units(), schedule.units_per_group()));
        return {rows, rest, owner};
    }
    const Expr chunk = take(schedule.chunks());
    return {rest, chunk, owner};
}

class ScatterWriter {
public:
    ScatterWriter(const Nest& nest, const Schedule& schedule, const Target& target,
                  const Numbering& numbering, Arguments& arguments)
        : nest_(nest),
          schedule_(schedule),
          target_(target),
          arguments_(arguments),
          id_(static_cast<int>(nest.terms.size()) - 1),
          update_(nest.terms.back()),
          position_(position_of(nest)),
          threads_(schedule, target, arguments.index_dtype()),
          row_(schedule[parallel].threads > 1 ? threads_.row() : arguments.literal(0)),
          thread_(schedule[reduced].threads > 1 ? threads_.thread() : arguments.literal(0)),
          loops_{LoopEmitter(schedule[parallel], row_, arguments),
                 LoopEmitter(schedule[reduced], thread_, arguments)},
          group_(place_of_group(schedule, arguments)),
          tiles_(nest, schedule, numbering, arguments, thread_, group_.chunk),
          bins_(tiles_.buffer_of(id_)),
          first_bin_(arguments.literal(0)) {
        take_share(parallel, group_.rows, schedule.units_per_group());
        take_share(reduced, group_.chunk, schedule.units_per_chunk());
        if (const Partition* partition = schedule.find<Partition>())
            share_ = {arguments.size(partition->block_bits),
                      arguments.size(hash_range / partition->owners + 1)};
    }

    void write() {
        if (const auto* layout = schedule_.find<Privatise>()) clear_private_bins(*layout);
        if (const auto* layout = schedule_.find<CacheBins>()) return update_through_cache(*layout);
        if (const auto* stage = schedule_.find<StageUpdates>()) {
            queue_.emplace(*stage, schedule_.group_size(), arguments_.index_dtype(), update_.dtype,
                           [this](Expr index, Expr value, Expr enabled) {
                               merge(bins_, index, value, enabled);
                           });
        }
        const bool is_interchanged = schedule_.has<Interchange>();
        update_within({is_interchanged ? reduced : parallel, is_interchanged ? parallel : reduced});
        if (queue_) queue_->finish();
    }

private:
    static constexpr std::int64_t hash_range = 1 << 30;

    struct Update {
        Expr index;  // -1 if there is nothing to update
        Expr value;
        Expr is_owned;
    };

    // The parameters of a Partition.
    struct Share {
        Expr block_bits;
        Expr hashes;
    };

    void take_share(Loop loop, Expr number, const Dim& units) {
        if (always_equal(units, 1) || known_equal(schedule_[loop].units(), 1))
            return loops_[loop].restrict_to(number);
        const Expr share = arguments_.size(units);
        loops_[loop].restrict_to(number * share, number * share + share);
    }

    void for_each_step(Loop loop, const std::function<void()>& body) {
        loops_[loop].run([&](const Step& step) { tiles_.within(loop, step, body); });
    }

    // Computes as much of what `id` needs as the loops entered so far allow.
    void compute(int id) {
        std::vector<bool> is_wanted(id + 1);
        is_wanted[id] = true;
        for (int term = id; term >= 0; --term) {
            if (!is_wanted[term]) continue;
            for (const int input : nest_.terms[term].inputs) is_wanted[input] = true;
        }
        for (int term = 0; term <= id && term < id_; ++term) {
            if (is_wanted[term] && !tiles_.is_known(term) && tiles_.can_compute(term))
                tiles_.compute(term);
        }
    }

    // Enters the loops in this order. An owner skips the steps in which it has no update.
    void update_within(const std::vector<Loop>& order) {
        const auto proceed = [&] {
            compute(id_);
            if (order.empty()) return merge_step();
            for_each_step(order.front(), [&] { update_within({order.begin() + 1, order.end()}); });
        };
        if (!share_ || tiles_.is_known(*position_) || !tiles_.can_compute(*position_))
            return proceed();
        compute(*position_);
        Expr owns_any = false;
        for (const Point point : tiles_.points(*position_)) owns_any = owns_any || is_owned(point);
        // A vote keeps the lanes unmasked, but needs a whole subgroup.
        const bool votes = nest_.terms[*position_].is_in(schedule_.lanes()) &&
                           schedule_.group_size() == target_.subgroup_size;
        lang::when(votes ? lang::ballot(owns_any) != 0 : owns_any, proceed);
    }

    // Blocks of bins are dealt out by Fibonacci hashing, which balances any range or stride of
    // them. A bad index counts as 0, so that some group runs the checks that its value needs.
    Expr is_owned(Point point) const {
        if (!share_) return true;
        const auto word = [](Expr x) { return cast(x, uint32); };
        const Expr position = tiles_.at(*position_, point).front();
        const Expr block = position >> (share_->block_bits & 31);
        const Expr hash = (word(block) * 0x9e3779b9U) >> 2;
        return hash - word(group_.owner * share_->hashes) < word(share_->hashes);
    }

    void clear_private_bins(const Privatise& layout) {
        const Expr pitch = arguments_.size(layout.pitch);
        const Expr length = pitch * layout.copies;
        const Expr start = group_.chunk * length;
        const Expr lane = lang::local_id(arguments_.index_dtype());
        lang::loop(start, start + length, schedule_.group_size(),
                   [&](Expr first) { bins_.store(first + lane, neutral_of(update_)); });
        lang::barrier();
        first_bin_ = layout.copies == 1 ? start : start + (thread_ & (layout.copies - 1)) * pitch;
    }

    // The copies of a bin are neighbours, so threads with different copies use different banks.
    void update_through_cache(const CacheBins& layout) {
        const lang::Array base = bins_;
        bins_ = lang::shared_array(base.dtype(), layout.capacity);
        const Expr count = arguments_.size(bins_of(nest_));
        const Expr copies = arguments_.size(layout.copies);
        bin_pitch_ = copies * schedule_[parallel].threads;
        first_bin_ = row_ * copies + (thread_ & (copies - 1));
        lang::loop(lang::local_id(count.dtype()), count * *bin_pitch_, schedule_.group_size(),
                   [&](Expr bin) { bins_.store(bin, bitcast(neutral_of(update_), base.dtype())); });
        lang::barrier();
        for_each_step(parallel, [&] {
            update_within({reduced});
            lang::barrier();
            lang::loop(thread_, count, schedule_[reduced].threads, [&](Expr position) {
                const lang::Variable total(neutral_of(update_));
                const Expr first = position * *bin_pitch_ + row_ * copies;
                lang::loop(0, copies, 1, [&](Expr copy) {
                    const Expr bits = bins_.load(first + ((copy + thread_) & (copies - 1)));
                    total.set(combined(total.get(), bitcast(bits, update_.dtype)));
                });
                tiles_.within(reduced, {{{position, position, true, true}}}, [&] {
                    tiles_.define(*position_, {{position, true}});
                    merge(base, tiles_.index_at(id_, {}), total.get(), tiles_.is_valid(id_, {}));
                });
            });
        });
    }

    Expr combined(Expr a, Expr b) const { return lang::apply_op(op_of(update_.merge), {a, b}); }

    void merge(const lang::Array& array, Expr index, Expr value, Expr enabled) const {
        const bool may_collide = schedule_.has<Atomic>() || lanes_take_turns(schedule_);
        if (!may_collide || update_.merge == graph::Merge::replace) {
            merge_alone(array, update_.merge, index, value, enabled);
        } else if (merges_by_exchange(nest_, schedule_)) {
            merge_by_exchange(array, index, value, update_.merge, enabled);
        } else {
            array.atomic(op_of(update_.merge), index, value, enabled);
        }
    }

    void merge(const Update& update, Expr enabled = true) const {
        enabled = enabled && update.is_owned;
        if (queue_) return queue_->push(select(enabled, update.index, -1), update.value);
        merge(bins_, update.index, update.value, enabled && update.index >= 0);
    }

    Expr bin_at(Point point) {
        return first_bin_ + (bin_pitch_ ? tiles_.at(*position_, point).front() * *bin_pitch_
                                        : tiles_.index_at(id_, point));
    }

    void merge_step() {
        const int length = tiles_.step(reduced).vector;
        std::optional<Update> last;
        for (const Point point : tiles_.points(id_)) {
            const Expr value = tiles_.at(update_.inputs[0], point).front();
            const Expr valid = tiles_.is_valid(id_, point);
            const Expr in_range = position_ ? tiles_.at(*position_, point)[1] : true;
            if (!schedule_.has<Segment>() && !queue_) {
                // A CPU needs no mask for a condition that is the same in all lanes.
                const Expr enabled = in_range && is_owned(point);
                if (position_ && !nest_.terms[*position_].is_in(schedule_.lanes())) {
                    lang::when(enabled, [&] { merge(bins_, bin_at(point), value, valid); });
                } else {
                    merge(bins_, bin_at(point), value, valid && enabled);
                }
                continue;
            }
            Update next{select(valid && in_range, bin_at(point), -1), value, is_owned(point)};
            if (last) {
                const Expr continues = last->index == next.index;
                merge(*last, !continues);
                next.value = select(continues, combined(last->value, value), value);
            }
            last = next;
            if ((point[reduced] + 1) % length != 0) continue;
            merge_across_lanes(*std::exchange(last, {}));
            if (queue_) queue_->drain_if_full();
        }
    }

    // A segmented scan over the subgroup, after which the last lane of each segment has its total.
    void merge_across_lanes(const Update& update) const {
        const int lanes = target_.subgroup_size;
        if (!schedule_.has<Segment>() || schedule_.lanes() != reduced ||
            !target_.features.subgroup_ops || lanes > 32 || schedule_.group_size() < lanes)
            return merge(update);
        const Expr lane = lang::local_id(int32) & (lanes - 1);
        const Expr bit = cast(lane, uint32);
        const auto from_earlier = [&](Expr x, int distance) {
            return lang::shuffle(x, (lane - distance) & (lanes - 1));
        };
        const Expr starts = lang::ballot(from_earlier(update.index, 1) != update.index) | 1;
        const auto merge_totals = [&] {
            Update total = update;
            for (int distance = 1; distance < lanes; distance *= 2) {
                const Expr between = lang::constant(~0U << (32 - distance), uint32) >> (31 - bit);
                total.value =
                    select((starts & between) == 0,
                           combined(from_earlier(total.value, distance), total.value), total.value);
            }
            const Expr ends = starts >> 1 | 1U << (lanes - 1);
            merge(total, (ends & lang::constant(1, uint32) << bit) != 0);
        };
        if (schedule_.has<Atomic>()) return merge_totals();
        // An update without a lock is cheap, so the scan pays only if it saves half of them.
        lang::when(lang::apply_op(ir::Op::popcount, {starts}) <= lanes / 2, merge_totals,
                   [&] { merge(update); });
    }

    const Nest& nest_;
    const Schedule& schedule_;
    const Target& target_;
    Arguments& arguments_;
    int id_;
    const Term& update_;
    std::optional<int> position_;
    CrossThreadReducer threads_;
    Expr row_;     // this thread's number along the parallel loop
    Expr thread_;  // and along the reduced one
    std::array<LoopEmitter, 2> loops_;
    GroupPlace group_;
    Tiles tiles_;
    lang::Array bins_;  // where the updates go
    Expr first_bin_;
    std::optional<Expr> bin_pitch_;  // if the bins are cached, the distance between a row's
    std::optional<Share> share_;
    std::optional<UpdateQueue> queue_;
};

}  // namespace

void merge_alone(const lang::Array& array, graph::Merge merge, Expr index, Expr value,
                 Expr enabled) {
    if (merge != graph::Merge::replace)
        value = lang::apply_op(op_of(merge), {array.load(index, enabled), value});
    array.store(index, value, enabled);
}

void write_scatter(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments) {
    ScatterWriter(nest, schedule, target, numbering, arguments).write();
}

}  // namespace fusile::loops
