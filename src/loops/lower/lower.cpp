// Terms are computed on demand, each in the outermost loop that it can be. A reduction opens a pass
// over its loop, which the other reductions and the stores that are ready by then share. A loop
// that fits in one step is entered once and never left, so that a row's terms stay in registers.

#include "loops/lower/lower.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "loops/lower/gemm.hpp"
#include "loops/lower/scatter_writer.hpp"
#include "loops/lower/shared_buffer.hpp"
#include "loops/lower/small_matrices.hpp"
#include "loops/lower/windows.hpp"
#include "loops/scatter.hpp"
#include "loops/shared_bytes.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;
using Terms = std::vector<int>;

DType index_dtype_of(const Nest& nest, const Schedule& schedule, const Target& target) {
    // These have few indices that differ among the lanes, and 64-bit indices need no widening in an
    // address.
    if (target.processor == Processor::cpu &&
        (schedule.has<Tensorise>() || schedule.has<ComputeAtRows>()))
        return int64;
    Dims reaches(nest.extents.begin(), nest.extents.end());
    reaches.push_back(schedule.groups());
    for (const NestBuffer& buffer : nest.buffers) reaches.push_back(buffer.size);
    for (const Term& term : nest.terms) {
        if (!term.index.stays_within(max_narrow_index)) return int64;
        reaches.push_back(term.extent);
    }
    return index_dtype_for(reaches);
}

// The loop-carried variables of a reduction, with one tuple for each of its points.
class Accumulators {
public:
    Accumulators(const graph::Combiner& combiner, std::size_t points) : combiner_(&combiner) {
        const Tuple identity = identity_of(combiner);
        for (std::size_t i = 0; i < points; ++i)
            variables_.emplace_back(identity.begin(), identity.end());
    }

    Tuple get(std::size_t point) const { return values_of(variables_[point]); }
    void add(std::size_t point, const Tuple& tuple) const {
        set(point, combine(*combiner_, get(point), tuple));
    }

    void move_into(const Accumulators& total) const {
        for (std::size_t point = 0; point < variables_.size(); ++point) {
            total.add(point, get(point));
            set(point, identity_of(*combiner_));
        }
    }

private:
    void set(std::size_t point, const Tuple& tuple) const { assign(variables_[point], tuple); }

    const graph::Combiner* combiner_;
    std::vector<std::vector<lang::Variable>> variables_;
};

// One pass over a loop, and the terms that it serves.
struct Pass {
    Loop loop;
    Terms reductions;  // which it completes
    Terms writes = {};
    Terms column_reductions = {};  // to which it adds the row
    Terms cached_terms = {};       // which it stores for later passes
    bool prefetches = false;
};

class KernelWriter {
public:
    KernelWriter(const Nest& nest, const Schedule& schedule, const Target& target,
                 const Numbering& numbering, Arguments& arguments)
        : nest_(nest),
          schedule_(schedule),
          target_(target),
          reducer_(schedule, target, arguments.index_dtype()),
          loops_(emitters(arguments)),
          tiles_(nest, schedule, numbering, arguments, reducer_.thread(),
                 share_out_groups(arguments)) {
        for (int id = 0; id < std::ssize(nest.terms); ++id) {
            if (nest.terms[id].writes()) unwritten_.insert(id);
        }
        for (const Loop loop : nest.loops()) {
            loops_[loop].set_alignment_offset([this, loop](Expr outer) {
                return tiles_.evaluate_at(schedule_[loop].alignment_offset.value(), loop,
                                          {outer, outer, true, true});
            });
        }
        loops_[schedule.lanes()].peel_border(
            [this](Expr outer) { return tiles_.has_interior(outer); }, arguments);
    }
    KernelWriter(const KernelWriter&) = delete;
    KernelWriter& operator=(const KernelWriter&) = delete;

    void write() {
        enter_resident_loops();
        if (schedule_.has<Interchange>()) return sweep();
        const bool transposes = schedule_[parallel].style == LoopMapping::Style::runs &&
                                schedule_[parallel].tile_rows > 0;
        if (transposes) transpose_tile();
        if (nest_.has_column_reduction()) start_column_reductions();
        Terms column_writes;
        std::ranges::copy_if(unwritten_, std::back_inserter(column_writes),
                             [&](int id) { return nest_.terms[id].after_column_reduction; });
        for (const int id : column_writes) unwritten_.erase(id);

        // Such as the coefficients of a colour matrix.
        for (int id = 0; schedule_.has<Deinterleave>() && id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].loops == 0 && nest_.terms[id].kind == Term::Kind::load)
                compute({id});
        }

        const std::set<int> writes = unwritten_;
        const std::map<int, SharedBuffer> in_shared = in_shared_;
        for_each_step(parallel, [&] {
            unwritten_ = writes;
            in_shared_ = in_shared;
            enter_resident_loops();
            // A tile's rows are too short for the hardware prefetcher to predict.
            if (transposes && target_.features.prefetches && !tiles_.step(parallel).end)
                tiles_.prefetch_run(loops_[parallel].further_down(tiles_.slot(parallel, {})));
            write_rows();
        });
        in_shared_ = column_sums_;
        if (nest_.has_column_reduction()) for_each_step(reduced, [&] { compute(column_writes); });
    }

private:
    // A peeled row's slots depend on the row, so its loop is entered only inside the parallel loop.
    void enter_resident_loops() {
        for (const Loop loop : nest_.loops().subspan(reduced)) {
            const LoopMapping& mapping = schedule_[loop];
            if (mapping.is_resident() && !tiles_.is_entered(loop) &&
                (!mapping.alignment_offset || tiles_.is_entered(parallel)))
                tiles_.enter(loop, loops_[loop].only_step());
        }
    }

    PerLoop<LoopEmitter> emitters(Arguments& arguments) const {
        PerLoop<LoopEmitter> all;
        for (const Loop loop : nest_.loops()) {
            const Expr thread = loop == parallel              ? reducer_.row()
                                : schedule_[loop].threads > 1 ? reducer_.thread()
                                                              : arguments.literal(0);
            all.emplace_back(schedule_[loop], thread, arguments);
        }
        return all;
    }

    // The row's number within the group. A literal 0 tells a CPU that it is the same in all lanes.
    Expr row_in_group() const { return schedule_[parallel].threads > 1 ? reducer_.row() : 0; }

    // Restricts the loops to this group's share, so that neighbouring groups take neighbouring
    // memory. Returns the number of the chunk whose partial results this thread computes.
    Expr share_out_groups(Arguments& arguments) {
        const Expr group = lang::group_id(arguments.index_dtype());
        if (nest_.has_column_reduction()) {
            const Expr share = arguments.size(schedule_.units_per_group());
            loops_[parallel].restrict_to(group * share, group * share + share);
            return group * schedule_[parallel].threads + row_in_group();
        }
        if (!schedule_.is_factored()) {
            loops_[parallel].restrict_to(group);
            return arguments.literal(0);
        }
        const bool rows_first = schedule_.lanes() == parallel;
        const Divisor minor =
            arguments.divisor(rows_first ? schedule_[parallel].units() : schedule_.chunks());
        const Expr chunk = rows_first ? minor.quotient(group) : minor.remainder(group);
        const Expr share = arguments.size(schedule_.units_per_chunk());
        loops_[parallel].restrict_to(rows_first ? minor.remainder(group) : minor.quotient(group));
        loops_[reduced].restrict_to(chunk * share, chunk * share + share);
        return chunk;
    }

    void for_each_step(Loop loop, const std::function<void()>& body,
                       const std::function<void()>& after_run = {}) {
        if (tiles_.is_entered(loop)) return body();
        loops_[loop].run([&](const Step& step) { tiles_.within(loop, step, body); }, after_run);
    }

    // Removes and returns the pending writes in the reduced loop that need no reduction of `stage`
    // or later.
    Terms take_writes_before(int stage) {
        Terms taken;
        std::ranges::copy_if(unwritten_, std::back_inserter(taken), [&](int id) {
            return nest_.terms[id].is_in(reduced) && nest_.terms[id].stage < stage;
        });
        for (const int id : taken) unwritten_.erase(id);
        return taken;
    }

    Terms reductions_at(int stage) const {
        Terms found;
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].reduces(reduced) && nest_.terms[id].stage == stage)
                found.push_back(id);
        }
        return found;
    }

    Terms with_inputs_of(const Terms& reductions, Terms terms) const {
        for (const int id : reductions)
            terms.insert(terms.end(), nest_.terms[id].inputs.begin(), nest_.terms[id].inputs.end());
        return terms;
    }

    void write_rows() {
        // With column reductions few rows are in flight to hide latency, so all loads are issued
        // first.
        for (int id = 0; nest_.has_column_reduction() && id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].kind == Term::Kind::load && nest_.terms[id].is_in(parallel))
                compute({id});
        }
        const Terms to_cache = schedule_.has<CacheRows>()
                                   ? terms_to_cache(nest_, schedule_[reduced], target_)
                                   : Terms();
        for (int number = 1; number <= nest_.passes(); ++number) {
            Pass pass{reduced, reductions_at(number), take_writes_before(number)};
            for (const auto& [id, buffer] : column_sums_) {
                if (nest_.terms[id].stage + 1 == number) pass.column_reductions.push_back(id);
            }
            std::ranges::set_intersection(to_cache, missing(wanted_in(pass)),
                                          std::back_inserter(pass.cached_terms));
            std::erase_if(pass.cached_terms, [&](int id) { return in_shared_.contains(id); });
            pass.prefetches = schedule_.has<Prefetch>() &&
                              number == schedule_.find<Prefetch>()->pass &&
                              target_.features.prefetches;
            emit_pass(pass);
        }
        compute({unwritten_.begin(), unwritten_.end()});
    }

    Terms wanted_in(const Pass& pass) const {
        return with_inputs_of(pass.column_reductions, with_inputs_of(pass.reductions, pass.writes));
    }

    // Returns, in order, the terms that `wanted` needs and that are not yet computed.
    Terms missing(const Terms& wanted) const {
        std::set<int, std::greater<>> pending(wanted.begin(), wanted.end());
        Terms found;
        while (!pending.empty()) {
            const int id = pending.extract(pending.begin()).value();
            if (tiles_.is_known(id)) continue;
            found.push_back(id);
            if (!in_shared_.contains(id))
                pending.insert(nest_.terms[id].inputs.begin(), nest_.terms[id].inputs.end());
        }
        std::reverse(found.begin(), found.end());
        return found;
    }

    // Computes as much of `wanted` as the loops entered so far allow.
    void compute(const Terms& wanted) {
        for (const int id : missing(wanted)) {
            if (tiles_.is_known(id) || !tiles_.can_compute(id)) continue;
            if (const auto buffer = in_shared_.find(id); buffer != in_shared_.end()) {
                tiles_.define(id, buffer->second.load(tiles_.step(buffer->second.loop())));
            } else if (nest_.terms[id].opens_inner_loop()) {
                emit_pass({nest_.terms[id].loop, {id}});
            } else {
                tiles_.compute(id);
            }
        }
    }

    std::vector<Tuple> tile_of(int id) const {
        std::vector<Tuple> tile;
        for (const Point point : tiles_.points(id)) tile.push_back(tiles_.at(id, point));
        return tile;
    }

    // Adds this step of a reduction to its accumulators in shared memory.
    void accumulate_in_shared(int id, const SharedBuffer& buffer) {
        const Step& step = tiles_.step(buffer.loop());
        std::vector<Tuple> sums = buffer.load(step);
        for (Point point = {}; Tuple & sum : sums) {
            sum = combine(*nest_.terms[id].combiner, sum, tiles_.reduce_step(id, point));
            ++point[buffer.loop()];
        }
        buffer.store(step, sums);
    }

    // Gives each reduction a shared buffer of accumulators along `loop`, filled with its identity.
    std::map<int, SharedBuffer> start_sums(const Terms& reductions, Loop loop, std::int64_t length,
                                           const SharedBuffer::Place& place) {
        std::map<int, SharedBuffer> sums;
        for (const int id : reductions) {
            std::vector<DType> dtypes;
            for (const Number identity : nest_.terms[id].combiner->identity)
                dtypes.push_back(identity.dtype);
            sums.try_emplace(id, dtypes, length, loop, place);
        }
        for_each_step(loop, [&] {
            const Step& step = tiles_.step(loop);
            for (const auto& [id, buffer] : sums)
                buffer.store(
                    step, std::vector(step.slots.size(), identity_of(*nest_.terms[id].combiner)));
        });
        return sums;
    }

    void start_column_reductions() {
        Terms column_reductions;
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].reduces(parallel)) column_reductions.push_back(id);
        }
        const std::int64_t capacity = schedule_.find<CacheColumns>()->capacity;
        column_sums_ = start_sums(
            column_reductions, reduced, capacity * schedule_[parallel].threads,
            [this, capacity](const Slot& slot) {
                return slot.inner + row_in_group() * lang::constant(capacity, slot.inner.dtype());
            });
    }

    void emit_pass(const Pass& pass) {
        const Loop loop = pass.loop;
        const Terms& reductions = pass.reductions;
        const Terms wanted = wanted_in(pass);
        compute(wanted);
        std::vector<Accumulators> running;
        std::vector<Accumulators> totals;
        for (const int id : reductions) {
            running.emplace_back(*nest_.terms[id].combiner, tiles_.points(id).size());
            totals.emplace_back(*nest_.terms[id].combiner, tiles_.points(id).size());
        }
        const auto for_each_point = [&](const auto& visit) {
            for (std::size_t r = 0; r < reductions.size(); ++r) {
                const std::vector<Point> points = tiles_.points(reductions[r]);
                for (std::size_t i = 0; i < points.size(); ++i) visit(r, i, points[i]);
            }
        };
        const bool is_resident = tiles_.is_entered(loop);
        const auto step = [&] {
            if (pass.prefetches)
                tiles_.prefetch(loops_[parallel].following(tiles_.slot(parallel, {})));
            compute(wanted);
            for (const int id : pass.column_reductions)
                accumulate_in_shared(id, column_sums_.at(id));
            for (const int id : pass.cached_terms)
                cached_row(id).store(tiles_.step(loop), tile_of(id));
            if (is_resident) return;
            for_each_point([&](std::size_t r, std::size_t i, Point point) {
                running[r].add(i, tiles_.reduce_step(reductions[r], point));
            });
        };
        for_each_step(loop, step, [&] {
            for (std::size_t r = 0; r < reductions.size(); ++r) running[r].move_into(totals[r]);
        });
        for (const int id : pass.cached_terms) in_shared_.emplace(id, cached_row(id));

        std::vector<std::vector<Tuple>> results(reductions.size());
        for_each_point([&](std::size_t r, std::size_t i, Point point) {
            results[r].push_back(
                is_resident ? tiles_.reduce_step(reductions[r], point)
                            : (loops_[loop].has_several_runs() ? totals : running)[r].get(i));
        });
        std::vector<CrossThreadReducer::Partial> partials;
        for_each_point([&](std::size_t r, std::size_t i, Point /*point*/) {
            partials.push_back({nest_.terms[reductions[r]].combiner.get(), &results[r][i]});
        });
        if (loop == schedule_.cross_thread_loop()) reducer_.reduce(partials);
        for (std::size_t r = 0; r < reductions.size(); ++r)
            tiles_.define(reductions[r], std::move(results[r]));
    }

    const SharedBuffer& cached_row(int id) {
        const DType dtype = nest_.terms[id].dtype;
        return cached_rows_
            .try_emplace(id, std::vector{dtype},
                         cached_row_length(schedule_[reduced], dtype, target_), reduced,
                         [this](const Slot& slot) { return loops_[reduced].aligned_place(slot); })
            .first->second;
    }

    // Loads each strided operand's part of the tile along its contiguous axis, transposes it, and
    // stores it in shared memory.
    void transpose_tile() {
        const LoopMapping& mapping = schedule_[parallel];
        const LoopEmitter& emitter = loops_[parallel];
        const std::int64_t length = mapping.tile_rows * (mapping.run.value() + mapping.threads);
        std::int64_t room = shared_buffer_budget(target_);
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            const Term& term = nest_.terms[id];
            if (!is_strided_load(term, mapping.threads)) continue;
            room -= length * bytes_in_shared(term.dtype, target_);
            if (room < 0) continue;
            const SharedBuffer buffer({term.dtype}, length, parallel, [&emitter](const Slot& slot) {
                return emitter.place_in_tile(slot);
            });
            emitter.for_each_square([&](const Step& columns, const Step& rows) {
                Tuple vectors;
                for (const Slot& column : columns.slots) {
                    const Expr first = tiles_.evaluate_at(term.index, parallel, column);
                    vectors.push_back(
                        tiles_.buffer_of(id).load(first + reducer_.row(), column.valid));
                }
                std::vector<Tuple> tile;
                for (const Expr row : transposed(std::move(vectors), reducer_.row()))
                    tile.push_back({row});
                buffer.store(rows, tile);
            });
            in_shared_.emplace(id, buffer);
        }
        if (!in_shared_.empty()) lang::barrier();
    }

    // Reduces columns by going row after row across a run of them, so that memory is read in long
    // lines.
    void sweep() {
        const Expr start = loops_[parallel].run_start();
        for (int stage = 1; stage <= nest_.passes(); ++stage) {
            const Terms reductions = reductions_at(stage);
            std::map<int, SharedBuffer> sums =
                start_sums(reductions, parallel, schedule_.find<Interchange>()->capacity,
                           [start](const Slot& slot) { return slot.inner - start; });
            const Terms wanted = with_inputs_of(reductions, take_writes_before(stage));
            for_each_step(reduced, [&] {
                compute(wanted);
                for_each_step(parallel, [&] {
                    compute(wanted);
                    for (const auto& [id, buffer] : sums) accumulate_in_shared(id, buffer);
                });
            });
            in_shared_.merge(sums);
        }
        for_each_step(parallel, [&] { compute({unwritten_.begin(), unwritten_.end()}); });
    }

    const Nest& nest_;
    const Schedule& schedule_;
    const Target& target_;
    CrossThreadReducer reducer_;
    PerLoop<LoopEmitter> loops_;
    Tiles tiles_;
    std::set<int> unwritten_;
    // The terms that are read back from shared memory rather than computed.
    std::map<int, SharedBuffer> in_shared_;
    std::map<int, SharedBuffer> cached_rows_;
    std::map<int, SharedBuffer> column_sums_;
};

void write_loops(const Nest& nest, const Schedule& schedule, const Target& target,
                 const Numbering& numbering, Arguments& arguments) {
    const Nest split_nest = apply_loop_splits(nest, schedule.loop_splits());
    if (is_scatter(nest)) return write_scatter(split_nest, schedule, target, numbering, arguments);
    KernelWriter(split_nest, schedule, target, numbering, arguments).write();
}

}  // namespace

LoweredNest lower_nest(std::string name, const Nest& nest, const Schedule& schedule,
                       const Target& target, const Numbering& numbering) {
    const auto scalars =
        static_cast<int>(std::ranges::count(nest.terms, Term::Kind::scalar, &Term::kind));
    Arguments arguments(index_dtype_of(nest, schedule, target), target.max_arguments - scalars);
    const auto write = schedule.has<Tensorise>()       ? write_gemm
                       : schedule.has<SkinnyGemm>()    ? write_skinny_gemm
                       : schedule.has<Slide>()         ? write_windows
                       : schedule.has<RowPerThread>()  ? write_unrolled_rows
                       : schedule.has<ComputeAtRows>() ? write_row_stages
                                                       : write_loops;
    ir::Kernel kernel = lang::trace_kernel(std::move(name), schedule.group_size(), [&] {
        write(nest, schedule, target, numbering, arguments);
    });
    return {std::move(kernel), arguments.launch_of(schedule.groups(), nest.work())};
}

}  // namespace fusile::loops
