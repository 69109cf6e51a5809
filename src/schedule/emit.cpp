// Terms are computed on demand, each as far out as its loops allow. A reduction opens its loop, and
// the other reductions and the stores that are ready by then go through that pass with it. A loop
// that fits in one step is simply entered for good, so a row's terms stay in registers.

#include "schedule/emit.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "lang/control.hpp"
#include "lang/trace.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Terms = std::vector<int>;

// A term that is cheaper than this is recomputed in each pass rather than stashed.
constexpr double min_stashed_cost = 12;

std::int64_t reach_of(const Nest& nest) {
    std::int64_t largest = std::ranges::max(nest.extents);
    for (const NestBuffer& buffer : nest.buffers) largest = std::max(largest, buffer.size);
    for (const Term& term : nest.terms)
        largest = std::max({largest, term.extent, term.index.reach()});
    return largest;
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

// A term's values along one loop, in shared memory. Each invocation reads only what it wrote.
struct Shelf {
    std::vector<lang::Array> arrays;
    Loop loop;
    Expr origin;

    Tuple load(const Slot& slot) const {
        Tuple tuple;
        for (const lang::Array& array : arrays) tuple.push_back(array.load(slot.inner - origin));
        return tuple;
    }
    void store(const Slot& slot, const Tuple& tuple) const {
        for (std::size_t i = 0; i < tuple.size(); ++i)
            arrays[i].store(slot.inner - origin, tuple[i]);
    }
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
    }

    void write() {
        for (const Loop loop : {reduced, nested}) {
            if (tiling_.walks[loop].is_resident()) tiles_.enter(loop, walkers_[loop].only_step());
        }
        if (tiling_.sweep_capacity > 0) return sweep();
        const std::set<int> writes = unwritten_;
        for_each_step(parallel, [&] {
            unwritten_ = writes;
            write_rows();
        });
    }

private:
    Walker walker(Loop loop, Arguments& arguments) const {
        const Walk& walk = tiling_.walks[loop];
        return {walk, walk.members > 1 ? team_.member() : arguments.literal(0), arguments};
    }

    // Neighbouring groups take neighbouring memory. Returns this group's split.
    Expr share_out_groups(Arguments& arguments) {
        const Expr group = lang::group_id(arguments.index_dtype());
        if (tiling_.splits() == 1) {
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
        shelves_.clear();
        for (int stage = 1; stage <= nest_.passes(); ++stage) {
            const Terms reductions = reductions_at(stage);
            const Terms writes = take_writes_before(stage);
            reduce(reduced, reductions, writes,
                   tiling_.stashes ? choose_stashes(with_inputs_of(reductions, writes), stage)
                                   : Terms());
        }
        compute({unwritten_.begin(), unwritten_.end()});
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
                std::vector<Tuple> tile;
                for (const Point point : tiles_.points(id))
                    tile.push_back(shelf->second.load(tiles_.slot(shelf->second.loop, point)));
                tiles_.define(id, std::move(tile));
            } else if (nest_.terms[id].reduces(nested)) {
                reduce(nested, {id}, {}, {});
            } else {
                tiles_.compute(id);
            }
        }
    }

    // One pass over a loop: it finishes `reductions`, does `writes`, and shelves `stashes`.
    void reduce(Loop loop, const Terms& reductions, const Terms& writes, const Terms& stashes) {
        const Terms wanted = with_inputs_of(reductions, writes);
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
        if (!is_resident) {
            const auto step = [&] {
                compute(wanted);
                for_each_point([&](std::size_t r, std::size_t i, Point point) {
                    running[r].add(i, tiles_.reduce_step(reductions[r], point));
                });
                for (const int id : stashes) {
                    for (const Point point : tiles_.points(id))
                        stash_of(id).store(tiles_.slot(loop, point), tiles_.at(id, point));
                }
            };
            for_each_step(loop, step, [&] {
                for (std::size_t r = 0; r < reductions.size(); ++r) running[r].move_into(totals[r]);
            });
        }
        for (const int id : stashes) shelves_.emplace(id, stash_of(id));

        std::vector<std::vector<Tuple>> results(reductions.size());
        for_each_point([&](std::size_t r, std::size_t i, Point point) {
            const Tuple own =
                is_resident ? tiles_.reduce_step(reductions[r], point)
                            : (walkers_[loop].has_several_runs() ? totals : running)[r].get(i);
            results[r].push_back(loop == tiling_.team_loop()
                                     ? team_.reduce(*nest_.terms[reductions[r]].combiner, own)
                                     : own);
        });
        for (std::size_t r = 0; r < reductions.size(); ++r)
            tiles_.define(reductions[r], std::move(results[r]));
    }

    // The costliest term that this pass computes and a later one would compute again, while the
    // shared memory is free. One is enough for softmax and the norms, and it can then have it all.
    Terms choose_stashes(const Terms& wanted, int stage) const {
        if (!shelves_.empty()) return {};
        Terms later(unwritten_.begin(), unwritten_.end());
        for (int next = stage + 1; next <= nest_.stages(); ++next)
            later = with_inputs_of(reductions_at(next), later);
        const Terms needed_now = missing(wanted);
        const auto is_computed_now = [&](int id) {
            return std::ranges::binary_search(needed_now, id);
        };

        Terms best;
        double most = min_stashed_cost;
        std::set<int, std::greater<>> pending(later.begin(), later.end());
        while (!pending.empty()) {
            const int id = pending.extract(pending.begin()).value();
            const Term& term = nest_.terms[id];
            if (!term.is_in(reduced)) continue;
            if (!is_computed_now(id)) {
                pending.insert(term.inputs.begin(), term.inputs.end());
                continue;
            }
            double cost = 0;
            for (const int part : missing({id}))
                cost += nest_.terms[part].is_in(reduced) ? cost_of(nest_.terms[part]) : 0;
            const bool fits =
                round_up(nest_.extents[reduced], tiling_.group_size()) * bytes_of(term.dtype) <=
                target_.shared_bytes;
            if (cost >= most && fits && term.kind == Term::Kind::apply && !term.is_in(nested)) {
                best = {id};
                most = cost;
            }
        }
        return best;
    }

    const Shelf& stash_of(int id) {
        const DType dtype = nest_.terms[id].dtype;
        const Walk& row = tiling_.walks[reduced];
        const std::int64_t length =
            target_.knows_sizes ? round_up(row.cut.inner, std::int64_t{row.members} * row.unroll)
                                : target_.shared_bytes / bytes_of(dtype);
        if (!stash_) stash_ = Shelf{{lang::shared_array(dtype, length)}, reduced, 0};
        return *stash_;
    }

    // Row after row across a run of columns, so that memory is read in long lines.
    void sweep() {
        for (int stage = 1; stage <= nest_.passes(); ++stage) {
            std::map<int, Shelf> sums;
            const Terms reductions = reductions_at(stage);
            for (const int id : reductions) {
                Shelf shelf{{}, parallel, walkers_[parallel].run_start()};
                for (const Number identity : nest_.terms[id].combiner->identity) {
                    shelf.arrays.push_back(
                        lang::shared_array(identity.dtype, tiling_.sweep_capacity));
                }
                sums.emplace(id, std::move(shelf));
            }
            const auto for_each_sum = [&](const auto& visit) {
                for (const auto& [id, shelf] : sums)
                    visit(id, *nest_.terms[id].combiner, shelf, tiles_.slot(parallel, {}));
            };
            for_each_step(parallel, [&] {
                for_each_sum([](int, const graph::Combiner& combiner, const Shelf& shelf,
                                const Slot& slot) { shelf.store(slot, identity_of(combiner)); });
            });
            const Terms wanted = with_inputs_of(reductions, take_writes_before(stage));
            for_each_step(reduced, [&] {
                compute(wanted);
                for_each_step(parallel, [&] {
                    compute(wanted);
                    for_each_sum([&](int id, const graph::Combiner& combiner, const Shelf& shelf,
                                     const Slot& slot) {
                        shelf.store(
                            slot, combine(combiner, shelf.load(slot), tiles_.reduce_step(id, {})));
                    });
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
    std::optional<Shelf> stash_;
};

}  // namespace

EmittedKernel emit_kernel(std::string name, const Nest& nest, const Tiling& tiling,
                          const Target& target, const Numbering& numbering) {
    const auto scalars =
        static_cast<int>(std::ranges::count(nest.terms, Term::Kind::scalar, &Term::kind));
    Arguments arguments(index_dtype_for(std::max(tiling.groups(), reach_of(nest))),
                        target.max_arguments - scalars);
    const Nest cut = apply_cuts(nest, tiling.cuts());
    ir::Kernel kernel = lang::trace_kernel(std::move(name), tiling.group_size(), [&] {
        KernelWriter(cut, tiling, target, numbering, arguments).write();
    });
    return {std::move(kernel), arguments.launch_of(tiling.groups(), nest.work())};
}

}  // namespace fusile::schedule
