// Terms are computed on demand, each as far out as its loops allow. A reduction opens its loop, and
// the other reductions and the stores that are ready by then go through that pass with it. A loop
// that fits in one step is simply entered for good, so a row's terms stay in registers.

#include "schedule/emit/emit.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "schedule/emit/shelf.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Terms = std::vector<int>;

DType index_dtype_of(const Nest& nest, const Tiling& tiling) {
    Dims reaches(nest.extents.begin(), nest.extents.end());
    reaches.push_back(tiling.groups());
    for (const NestBuffer& buffer : nest.buffers) reaches.push_back(buffer.size);
    for (const Term& term : nest.terms) {
        if (!term.index.stays_within(max_narrow_index)) return int64;
        reaches.push_back(term.extent);
    }
    return index_dtype_for(reaches);
}

// A tuple for each point of a reduction, carried round its loop.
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

// Once through a loop.
struct Pass {
    Loop loop;
    Terms reductions;  // which it finishes
    Terms writes = {};
    Terms folds = {};    // which it adds the row to
    Terms stashes = {};  // which it shelves
    bool prefetches = false;
};

class KernelWriter {
public:
    KernelWriter(const Nest& nest, const Tiling& tiling, const Target& target,
                 const Numbering& numbering, Arguments& arguments)
        : nest_(nest),
          tiling_(tiling),
          target_(target),
          team_(tiling, target, arguments.index_dtype()),
          walkers_{Walker(tiling.walks[parallel], team_.number(), arguments),
                   walker(reduced, arguments), walker(nested, arguments)},
          tiles_(nest, tiling, target, numbering, arguments, team_.member(),
                 share_out_groups(arguments)) {
        for (int id = 0; id < std::ssize(nest.terms); ++id) {
            if (nest.terms[id].writes()) unwritten_.insert(id);
        }
        for (const Loop loop : all_loops) {
            walkers_[loop].set_phase([this, loop](Expr outer) {
                return tiles_.evaluate_at(tiling_.walks[loop].phase.value(), loop,
                                          {outer, outer, true, true});
            });
        }
    }
    KernelWriter(const KernelWriter&) = delete;
    KernelWriter& operator=(const KernelWriter&) = delete;

    void write() {
        enter_resident_loops();
        if (tiling_.sweep_capacity > 0) return sweep();
        const bool turns = tiling_.walks[parallel].style == Walk::Style::runs &&
                           tiling_.walks[parallel].tile_rows > 0;
        if (turns) turn_tile();
        if (nest_.folds()) start_folds();
        Terms after_folds;
        std::ranges::copy_if(unwritten_, std::back_inserter(after_folds),
                             [&](int id) { return nest_.terms[id].follows_fold; });
        for (const int id : after_folds) unwritten_.erase(id);

        const std::set<int> writes = unwritten_;
        const std::map<int, Shelf> shelves = shelves_;
        for_each_step(parallel, [&] {
            unwritten_ = writes;
            shelves_ = shelves;
            enter_resident_loops();
            // A tile's rows are too short for the processor to see them coming.
            if (turns && target_.features.prefetches && !tiles_.step(parallel).end)
                tiles_.prefetch_run(walkers_[parallel].further_down(tiles_.slot(parallel, {})));
            write_rows();
        });
        shelves_ = folds_;
        if (nest_.folds()) for_each_step(reduced, [&] { compute(after_folds); });
    }

private:
    // A peeled row's slots depend on which row it is.
    void enter_resident_loops() {
        for (const Loop loop : {reduced, nested}) {
            const Walk& walk = tiling_.walks[loop];
            if (walk.is_resident() && !tiles_.is_entered(loop) &&
                (!walk.phase || tiles_.is_entered(parallel)))
                tiles_.enter(loop, walkers_[loop].only_step());
        }
    }

    Walker walker(Loop loop, Arguments& arguments) const {
        const Walk& walk = tiling_.walks[loop];
        return {walk, walk.members > 1 ? team_.member() : arguments.literal(0), arguments};
    }

    // The literal tells a CPU that its lanes agree.
    Expr team_number() const { return tiling_.walks[parallel].members > 1 ? team_.number() : 0; }

    // Neighbouring groups take neighbouring memory. Returns the number of this team's partial
    // results.
    Expr share_out_groups(Arguments& arguments) {
        const Expr group = lang::group_id(arguments.index_dtype());
        if (nest_.folds()) {
            const Expr share = arguments.size(tiling_.units_per_group);
            walkers_[parallel].restrict_to(group * share, group * share + share);
            return group * tiling_.walks[parallel].members + team_number();
        }
        if (!tiling_.is_split()) {
            walkers_[parallel].restrict_to(group);
            return arguments.literal(0);
        }
        const bool rows_first = tiling_.lanes == parallel;
        const Divisor minor =
            arguments.divisor(rows_first ? tiling_.walks[parallel].units() : tiling_.splits());
        const Expr split = rows_first ? minor.quotient(group) : minor.remainder(group);
        const Expr share = arguments.size(tiling_.units_per_split);
        walkers_[parallel].restrict_to(rows_first ? minor.remainder(group) : minor.quotient(group));
        walkers_[reduced].restrict_to(split * share, split * share + share);
        return split;
    }

    void for_each_step(Loop loop, const std::function<void()>& body,
                       const std::function<void()>& after_run = {}) {
        if (tiles_.is_entered(loop)) return body();
        walkers_[loop].run([&](const Step& step) { tiles_.within(loop, step, body); }, after_run);
    }

    // The writes inside the reduced loop that need no reduction of `stage` or later.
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
        // A team that goes from row to row has no others to hide its later loads behind.
        for (int id = 0; nest_.folds() && id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].kind == Term::Kind::load && nest_.terms[id].is_in(parallel))
                compute({id});
        }
        const Terms stashes =
            tiling_.stashes ? terms_to_stash(nest_, tiling_.walks[reduced], target_) : Terms();
        for (int number = 1; number <= nest_.passes(); ++number) {
            Pass pass{reduced, reductions_at(number), take_writes_before(number)};
            for (const auto& [id, shelf] : folds_) {
                if (nest_.terms[id].stage + 1 == number) pass.folds.push_back(id);
            }
            std::ranges::set_intersection(stashes, missing(wanted_in(pass)),
                                          std::back_inserter(pass.stashes));
            std::erase_if(pass.stashes, [&](int id) { return shelves_.contains(id); });
            pass.prefetches = number == tiling_.prefetching_pass && target_.features.prefetches;
            take(pass);
        }
        compute({unwritten_.begin(), unwritten_.end()});
    }

    Terms wanted_in(const Pass& pass) const {
        return with_inputs_of(pass.folds, with_inputs_of(pass.reductions, pass.writes));
    }

    // The unknown terms behind `wanted`, in order.
    Terms missing(const Terms& wanted) const {
        std::set<int, std::greater<>> pending(wanted.begin(), wanted.end());
        Terms found;
        while (!pending.empty()) {
            const int id = pending.extract(pending.begin()).value();
            if (tiles_.is_known(id)) continue;
            found.push_back(id);
            if (!shelves_.contains(id))
                pending.insert(nest_.terms[id].inputs.begin(), nest_.terms[id].inputs.end());
        }
        std::reverse(found.begin(), found.end());
        return found;
    }

    // Computes as much of `wanted` as the loops entered so far allow.
    void compute(const Terms& wanted) {
        for (const int id : missing(wanted)) {
            if (tiles_.is_known(id) || !tiles_.can_compute(id)) continue;
            if (const auto shelf = shelves_.find(id); shelf != shelves_.end()) {
                tiles_.define(id, shelf->second.load(tiles_.step(shelf->second.loop())));
            } else if (nest_.terms[id].reduces(nested)) {
                take({nested, {id}});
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

    // Adds this step of a reduction to its sums, which lie along the other loop.
    void add_to_shelf(int id, const Shelf& shelf) {
        const Step& step = tiles_.step(shelf.loop());
        std::vector<Tuple> sums = shelf.load(step);
        for (Point point = {}; Tuple & sum : sums) {
            sum = combine(*nest_.terms[id].combiner, sum, tiles_.reduce_step(id, point));
            ++point[shelf.loop()];
        }
        shelf.store(step, sums);
    }

    // Each reduction gets a shelf along `loop`, full of its identity.
    std::map<int, Shelf> start_sums(const Terms& reductions, Loop loop, std::int64_t length,
                                    const Shelf::Place& place) {
        std::map<int, Shelf> sums;
        for (const int id : reductions) {
            std::vector<DType> dtypes;
            for (const Number identity : nest_.terms[id].combiner->identity)
                dtypes.push_back(identity.dtype);
            sums.try_emplace(id, dtypes, length, loop, place);
        }
        for_each_step(loop, [&] {
            const Step& step = tiles_.step(loop);
            for (const auto& [id, shelf] : sums)
                shelf.store(step,
                            std::vector(step.slots.size(), identity_of(*nest_.terms[id].combiner)));
        });
        return sums;
    }

    void start_folds() {
        Terms folds;
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].reduces(parallel)) folds.push_back(id);
        }
        const std::int64_t capacity = tiling_.fold_capacity;
        folds_ = start_sums(folds, reduced, capacity * tiling_.walks[parallel].members,
                            [this, capacity](const Slot& slot) {
                                return slot.inner +
                                       team_number() * lang::constant(capacity, slot.inner.dtype());
                            });
    }

    void take(const Pass& pass) {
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
                tiles_.prefetch(walkers_[parallel].following(tiles_.slot(parallel, {})));
            compute(wanted);
            for (const int id : pass.folds) add_to_shelf(id, folds_.at(id));
            for (const int id : pass.stashes) stash_of(id).store(tiles_.step(loop), tile_of(id));
            if (is_resident) return;
            for_each_point([&](std::size_t r, std::size_t i, Point point) {
                running[r].add(i, tiles_.reduce_step(reductions[r], point));
            });
        };
        for_each_step(loop, step, [&] {
            for (std::size_t r = 0; r < reductions.size(); ++r) running[r].move_into(totals[r]);
        });
        for (const int id : pass.stashes) shelves_.emplace(id, stash_of(id));

        std::vector<std::vector<Tuple>> results(reductions.size());
        for_each_point([&](std::size_t r, std::size_t i, Point point) {
            results[r].push_back(
                is_resident ? tiles_.reduce_step(reductions[r], point)
                            : (walkers_[loop].has_several_runs() ? totals : running)[r].get(i));
        });
        std::vector<Team::Share> shares;
        for_each_point([&](std::size_t r, std::size_t i, Point /*point*/) {
            shares.push_back({nest_.terms[reductions[r]].combiner.get(), &results[r][i]});
        });
        if (loop == tiling_.team_loop()) team_.reduce(shares);
        for (std::size_t r = 0; r < reductions.size(); ++r)
            tiles_.define(reductions[r], std::move(results[r]));
    }

    const Shelf& stash_of(int id) {
        const DType dtype = nest_.terms[id].dtype;
        return stashes_
            .try_emplace(id, std::vector{dtype},
                         stash_length(tiling_.walks[reduced], dtype, target_), reduced,
                         [this](const Slot& slot) { return walkers_[reduced].aligned_place(slot); })
            .first->second;
    }

    // A transposed operand's part of the tile is loaded along its own lines, turned, and shelved.
    void turn_tile() {
        const Walk& walk = tiling_.walks[parallel];
        const Walker& walker = walkers_[parallel];
        const std::int64_t length = walk.tile_rows * (walk.run.value() + walk.members);
        std::int64_t room = shelf_bytes(target_);
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            const Term& term = nest_.terms[id];
            if (!loads_crosswise(term, walk.members)) continue;
            room -= length * bytes_of(term.dtype);
            if (room < 0) continue;
            const Shelf shelf({term.dtype}, length, parallel,
                              [&walker](const Slot& slot) { return walker.place_in_tile(slot); });
            walker.for_each_square([&](const Step& columns, const Step& rows) {
                Tuple vectors;
                for (const Slot& column : columns.slots) {
                    const Expr first = tiles_.evaluate_at(term.index, parallel, column);
                    vectors.push_back(
                        tiles_.buffer_of(id).load(first + team_.number(), column.valid));
                }
                std::vector<Tuple> tile;
                for (const Expr row : turned(std::move(vectors), team_.number()))
                    tile.push_back({row});
                shelf.store(rows, tile);
            });
            shelves_.emplace(id, shelf);
        }
        if (!shelves_.empty()) lang::barrier();
    }

    // Row after row across a run of columns, so that memory is read in long lines.
    void sweep() {
        const Expr start = walkers_[parallel].run_start();
        for (int stage = 1; stage <= nest_.passes(); ++stage) {
            const Terms reductions = reductions_at(stage);
            std::map<int, Shelf> sums =
                start_sums(reductions, parallel, tiling_.sweep_capacity,
                           [start](const Slot& slot) { return slot.inner - start; });
            const Terms wanted = with_inputs_of(reductions, take_writes_before(stage));
            for_each_step(reduced, [&] {
                compute(wanted);
                for_each_step(parallel, [&] {
                    compute(wanted);
                    for (const auto& [id, shelf] : sums) add_to_shelf(id, shelf);
                });
            });
            shelves_.merge(sums);
        }
        for_each_step(parallel, [&] { compute({unwritten_.begin(), unwritten_.end()}); });
    }

    const Nest& nest_;
    const Tiling& tiling_;
    const Target& target_;
    Team team_;
    PerLoop<Walker> walkers_;
    Tiles tiles_;
    std::set<int> unwritten_;
    std::map<int, Shelf> shelves_;  // the terms that are read back, not computed
    std::map<int, Shelf> stashes_;
    std::map<int, Shelf> folds_;
};

}  // namespace

EmittedKernel emit_kernel(std::string name, const Nest& nest, const Tiling& tiling,
                          const Target& target, const Numbering& numbering) {
    const auto scalars =
        static_cast<int>(std::ranges::count(nest.terms, Term::Kind::scalar, &Term::kind));
    Arguments arguments(index_dtype_of(nest, tiling), target.max_arguments - scalars);
    const Nest cut = apply_cuts(nest, tiling.cuts());
    ir::Kernel kernel = lang::trace_kernel(std::move(name), tiling.group_size(), [&] {
        KernelWriter(cut, tiling, target, numbering, arguments).write();
    });
    return {std::move(kernel), arguments.launch_of(tiling.groups(), nest.work())};
}

}  // namespace fusile::schedule
