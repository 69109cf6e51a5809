#include "schedule/fusion/small_matrices.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fusile/interrupts.hpp>

#include "loops/contraction.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/fusion/row_stages.hpp"
#include "schedule/paging.hpp"

namespace fusile::schedule {
namespace {

using graph::Program;
using graph::ValueId;

// Matrices of up to this many elements are unrolled into registers. Larger ones would take long to
// compile, and would not fit, so they are stages in shared memory.
constexpr std::int64_t max_unrolled_matrix = 16;
// The other values of an unrolled chain may be a little larger.
constexpr std::int64_t max_unrolled_value = 36;
constexpr std::int64_t max_staged_value = 144;
// The search for a chain is bounded, or a long unrolled loop would take quadratic time.
constexpr std::size_t max_chain_groups = 96;

// A product, and the number of matrices or vectors in its result.
struct Seed {
    int group;
    Dim rows;
    std::int64_t elements;  // of each
    bool is_matrix;         // whether it uses the elements of its left factor more than once
    bool is_unrolled = elements <= max_unrolled_matrix;
};

// Its operand has the axes (batches, rows, K, columns).
bool is_thin_product(const graph::Operation& operation) {
    const auto* reduce = std::get_if<graph::Reduce>(&operation.primitive);
    return reduce != nullptr && reduce->combiner->contraction == graph::Contraction::thin;
}

class MatrixFuser {
public:
    MatrixFuser(const Program& program, std::vector<FusedGroup> groups, const Target& target)
        : program_(program),
          target_(target),
          groups_(std::move(groups)),
          order_(groups_.size()),
          is_chain_(groups_.size()) {
        std::iota(order_.begin(), order_.end(), 0);
        places_ = order_;
        for (const int group : order_) {
            for (const NestBuffer& buffer : nest_of(group).buffers) {
                if (buffer.is_written) writer_[buffer.value] = group;
                if (!buffer.is_written) readers_[buffer.value].push_back(group);
            }
        }
        for (const ValueId output : program.outputs)
            outputs_.insert(program.before_reshapes(output));
        for (const int place : program.states)
            states_.insert(program.before_reshapes(program.outputs[place]));
    }

    std::vector<FusedGroup> run() {
        for (Seed& seed : seeds()) {
            InterruptScope::poll();
            if (!fits(seed.group, seed)) continue;
            if (is_better_in_stages(seed)) seed.is_unrolled = false;
            std::vector<int> nearest = connected_to(seed);
            while (!nearest.empty() && !try_to_fuse(nearest, seed))
                nearest.resize(nearest.size() / 2);
        }
        std::vector<FusedGroup> ordered;
        for (const int group : order_) {
            if (!groups_[group].built.operations.empty())
                ordered.push_back(std::move(groups_[group]));
        }
        return ordered;
    }

private:
    const Nest& nest_of(int group) const { return groups_[group].built.nest; }

    // The largest matrices come first, since a chain of them takes in their products with vectors.
    std::vector<Seed> seeds() const {
        std::vector<Seed> found;
        for (const int group : order_) {
            for (const int number : groups_[group].built.operations) {
                const graph::Operation& operation = program_.operations[number];
                if (!is_thin_product(operation)) continue;
                const Dims& products = program_.type(operation.operands[0]).shape;
                const auto& [batches, rows, k, columns] =
                    std::tie(products[0], products[1], products[2], products[3]);
                if (Estimate(Dim::max(k, columns)) > max_matrix_side) continue;
                const bool has_many_rows = Estimate(rows) > max_matrix_side;
                if (const auto elements =
                        small_value(has_many_rows ? columns : rows * columns, max_staged_value))
                    found.push_back({group, has_many_rows ? batches * rows : batches, *elements,
                                     !known_equal(columns, 1)});
            }
        }
        std::ranges::stable_sort(found, std::greater(), &Seed::elements);
        return found;
    }

    // A lone chain has no rows for a CPU's lanes. In stages they go along its columns, so it takes
    // that form if the columns fill a short vector, and no op is left out.
    bool is_better_in_stages(Seed seed) const {
        if (target_.processor != Processor::cpu || !known_equal(seed.rows, 1) ||
            seed.elements != max_unrolled_matrix || !seed.is_matrix)
            return false;
        const std::size_t unrolled = connected_to(seed).size();
        seed.is_unrolled = false;
        return fits(seed.group, seed) && connected_to(seed).size() >= unrolled;
    }

    bool is_plain(int group) const {
        const Nest& nest = nest_of(group);
        return !nest.terms.empty() &&
               !is_update(program_.operations[groups_[group].built.operations.back()].primitive);
    }

    const Numerics& numerics_of(int group) const {
        return program_.operations[groups_[group].built.operations.back()].origin.numerics;
    }

    // Whether the group does only a little for each of the seed's rows.
    bool fits(int group, const Seed& seed) const {
        if (is_chain_[group] || !is_plain(group) ||
            !numerics_of(group).rounds_like(numerics_of(seed.group)))
            return false;
        const Nest& nest = nest_of(group);
        const std::int64_t most = seed.is_unrolled ? max_unrolled_value : max_staged_value;
        const auto is_small = [&](const Dim& size) {
            return Estimate(size) <= seed.rows * most && known_multiple(size, seed.rows) &&
                   small_value(size / seed.rows, most);
        };
        const auto has_loops = [](const Term& term) {
            const auto& function = term.combiner ? term.combiner->function : term.function;
            return function && function->has_loops;
        };
        return is_small(nest.extents[parallel]) && !nest.has_column_reduction() &&
               std::ranges::all_of(
                   nest.buffers,
                   [&](const NestBuffer& x) { return !x.is_written || is_small(x.size); }) &&
               std::ranges::all_of(
                   nest.loops().subspan(reduced),
                   [&](Loop loop) { return small_value(nest.extents[loop], most).has_value(); }) &&
               std::ranges::none_of(nest.terms, has_loops) &&
               (seed.is_unrolled || can_be_row_stage(nest, seed.rows));
    }

    // In order of distance.
    std::vector<int> connected_to(const Seed& seed) const {
        std::vector<int> found = {seed.group};
        const auto follow = [&](int other, int reader, ValueId value) {
            if (found.size() < max_chain_groups && std::ranges::count(found, other) == 0 &&
                fits(other, seed) && reads_own_row(nest_of(reader), value, seed.rows))
                found.push_back(other);
        };
        for (std::size_t visited = 0; visited < found.size();) {
            const int group = found[visited++];
            for (const NestBuffer& buffer : nest_of(group).buffers) {
                const auto writer = writer_.find(buffer.value);
                if (writer == writer_.end()) continue;
                if (!buffer.is_written) follow(writer->second, group, buffer.value);
                if (!buffer.is_written || !readers_.contains(buffer.value)) continue;
                for (const int reader : readers_.at(buffer.value))
                    follow(reader, reader, buffer.value);
            }
        }
        return found;
    }

    // The groups from the first candidate to the last, divided into those that can run before the
    // chain, the chain, and those that must follow it.
    struct Division {
        int first_place;
        std::vector<int> before = {};
        std::vector<int> chain = {};
        std::vector<int> after = {};
    };

    Division divide(const std::vector<int>& candidates, const Dim& rows) const {
        const auto [first, last] =
            std::ranges::minmax(candidates, {}, [&](int x) { return places_[x]; });
        Division parts{places_[first]};
        std::set<int> chain;
        std::set<int> after;
        for (int place = places_[first]; place <= places_[last]; ++place) {
            const int group = order_[place];
            bool may_join = std::ranges::count(candidates, group) != 0;
            // What updates a buffer, or communicates, keeps its order.
            bool must_follow = !is_plain(group) && !groups_[group].built.operations.empty();
            for (const NestBuffer& buffer : nest_of(group).buffers) {
                const auto writer = writer_.find(buffer.value);
                if (buffer.is_written || writer == writer_.end()) continue;
                if (after.contains(writer->second)) {
                    must_follow = true;
                    may_join = false;
                } else if (chain.contains(writer->second)) {
                    must_follow = true;
                    may_join = may_join && !states_.contains(buffer.value) &&
                               reads_own_row(nest_of(group), buffer.value, rows);
                }
            }
            (may_join ? parts.chain : must_follow ? parts.after : parts.before).push_back(group);
            if (may_join || must_follow) (may_join ? chain : after).insert(group);
        }
        return parts;
    }

    // An update needs its base in memory, though its kernel does not read it.
    bool is_read_outside(ValueId value, const std::vector<int>& chain) const {
        const auto readers = readers_.find(value);
        return outputs_.contains(value) || program_.overwriter_of(value) ||
               (readers != readers_.end() && std::ranges::any_of(readers->second, [&](int reader) {
                    return std::ranges::count(chain, reader) == 0;
                }));
    }

    std::optional<FusedGroup> build(const std::vector<int>& chain, const Seed& seed) const {
        FusedGroup fused;
        std::set<int> operations;
        std::vector<ValueId> stored;
        std::vector<const Nest*> stages;
        for (const int group : chain) {
            const BuiltNest& built = groups_[group].built;
            operations.insert(built.operations.begin(), built.operations.end());
            stages.push_back(&built.nest);
            for (const auto& [value, reason] : groups_[group].reasons) {
                if (!is_read_outside(value, chain)) continue;
                stored.push_back(value);
                fused.reasons.emplace(value, reason);
            }
        }
        fused.built.operations.assign(operations.begin(), operations.end());
        const auto is_loaded = [&](int operation) { return !operations.contains(operation); };
        std::optional<Nest> nest =
            seed.is_unrolled ? build_unrolled_nest(
                                   {program_, fused.built.operations, stored, is_loaded}, seed.rows)
                             : build_row_stages(stages, stored, seed.rows, target_);
        if (!nest ||
            std::ssize(nest->buffers) + extra_pages(nest->buffers, target_) + 1 >
                target_.max_buffers ||
            std::ranges::count(nest->terms, Term::Kind::scalar, &Term::kind) > max_terms(target_))
            return std::nullopt;
        fused.built.nest = std::move(*nest);
        return fused;
    }

    bool try_to_fuse(const std::vector<int>& candidates, const Seed& seed) {
        auto [first_place, before, chain, after] = divide(candidates, seed.rows);
        const auto sums = std::ranges::count_if(nest_of(seed.group).terms, [](const Term& term) {
            return term.kind == Term::Kind::reduce;
        });
        if (std::ranges::count(chain, seed.group) == 0 ||
            (chain.size() == 1 && sums == 1 && !seed.is_matrix))
            return false;
        std::optional<FusedGroup> fused = build(chain, seed);
        if (!fused) return false;

        // The chain takes the seed's number, and the other members are left empty.
        for (const int group : chain) {
            for (const NestBuffer& buffer : nest_of(group).buffers) {
                if (buffer.is_written) writer_[buffer.value] = seed.group;
                if (!buffer.is_written)
                    std::ranges::replace(readers_[buffer.value], group, seed.group);
            }
            groups_[group] = {};
            is_chain_[group] = true;
        }
        groups_[seed.group] = std::move(*fused);
        int place = first_place;
        for (const std::vector<int>* part : {&before, &chain, &after}) {
            for (const int group : *part) order_[places_[group] = place++] = group;
        }
        return true;
    }

    const Program& program_;
    const Target& target_;
    std::vector<FusedGroup> groups_;
    std::vector<int> order_;   // of launches
    std::vector<int> places_;  // by group, in that order
    std::vector<bool> is_chain_;
    std::map<ValueId, int> writer_;
    std::map<ValueId, std::vector<int>> readers_;
    std::set<ValueId> outputs_;
    std::set<ValueId> states_;  // of a loop, which are stored before they are read
};

}  // namespace

std::vector<FusedGroup> fuse_small_matrices(const Program& program, std::vector<FusedGroup> groups,
                                            const Target& target) {
    if (std::ranges::none_of(program.operations, is_thin_product)) return groups;
    return MatrixFuser(program, std::move(groups), target).run();
}

}  // namespace fusile::schedule
