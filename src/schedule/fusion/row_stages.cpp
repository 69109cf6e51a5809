#include "schedule/fusion/row_stages.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "loops/contraction.hpp"
#include "loops/row_stages.hpp"

namespace fusile::schedule {
namespace {

using graph::Index;
using Kind = Term::Kind;

// A thread's code is repeated for each row of a product, so its stage must be short.
constexpr double max_product_stage_cost = 160;
constexpr std::size_t max_row_stages = 32;

Index counter_of_rows(const Dim& rows) { return Index::variable(parallel, rows); }

// The length of the rows of the matrix that a stage computes.
std::int64_t width_of_stage(const Nest& nest, const Dim& rows) {
    std::vector<int> terms(nest.terms.size());
    std::iota(terms.begin(), terms.end(), 0);
    const Dim elements = nest.extents[parallel] / rows;
    const Dim axis = known_gcd(elements, axis_extent(nest, terms, parallel, 1));
    std::int64_t width = max_matrix_side;
    while (!known_multiple(axis, width)) --width;
    return width;
}

class StageJoiner {
public:
    StageJoiner(std::span<const graph::ValueId> stored, const Dim& rows) : stored_(stored) {
        joined_.extents[parallel] = rows;
        joined_.matrices = Nest::Matrices::staged;
    }

    bool add(const Nest& stage) {
        const Dim rows = joined_.extents[parallel];
        const Dim elements = stage.extents[parallel] / rows;
        const std::int64_t width = width_of_stage(stage, rows);
        const auto down = counter(Role::down, elements / width);
        const auto across = counter(Role::across, width);
        const auto step = counter(Role::step, stage.extents[reduced]);
        if (!down || !across || !step) return false;
        const Index element = *down * width + *across;
        const Index position = counter_of_rows(rows) * elements + element;

        std::vector<int> renamed(stage.terms.size());
        for (std::size_t id = 0; id < stage.terms.size(); ++id) {
            Term term = stage.terms[id];
            if (term.writes()) continue;
            for (int& input : term.inputs) input = renamed[input];
            term.index = term.index.substitute(parallel, position).substitute(reduced, *step);
            if (term.kind == Kind::reduce) term.loop = loop_for(Role::step, stage.extents[reduced]);
            if (term.kind == Kind::load) read_from(stage.buffers[term.buffer], term);
            renamed[id] = joined_.add(std::move(term));
        }
        for (const Term& store : stage.terms) {
            if (!store.writes()) continue;
            const NestBuffer& buffer = stage.buffers[store.buffer];
            const std::vector inputs = {renamed[store.inputs[0]]};
            stages_[buffer.value] = joined_.add({.kind = Kind::stage,
                                                 .dtype = store.dtype,
                                                 .inputs = inputs,
                                                 .index = element,
                                                 .extent = elements});
            if (std::ranges::count(stored_, buffer.value) == 0) continue;
            joined_.add({.kind = Kind::store,
                         .dtype = store.dtype,
                         .inputs = inputs,
                         .index = position,
                         .buffer = joined_.add(buffer)});
        }
        return true;
    }

    Nest finish() const { return joined_.pruned(); }

private:
    enum class Role : std::uint8_t { down, across, step };

    Loop loop_for(Role role, const Dim& extent) const { return loops_.at({role, extent.value()}); }

    // The stages run one after the other, so they can share their loops.
    std::optional<Index> counter(Role role, const Dim& extent) {
        if (known_equal(extent, 1)) return Index();
        if (!loops_.contains({role, extent.value()})) {
            if (joined_.extents.size() == max_loops) return std::nullopt;
            loops_[{role, extent.value()}] = joined_.add_loop(extent);
        }
        return Index::variable(loop_for(role, extent), extent);
    }

    void read_from(const NestBuffer& buffer, Term& load) {
        const auto stage = stages_.find(buffer.value);
        if (stage == stages_.end()) {
            load.buffer = joined_.add(buffer);
            return;
        }
        load = {.kind = Kind::element,
                .dtype = load.dtype,
                .inputs = {stage->second},
                .index = load.index.divide(joined_.terms[stage->second].extent).second};
    }

    std::span<const graph::ValueId> stored_;
    Nest joined_;
    std::map<std::pair<Role, std::int64_t>, Loop> loops_;
    std::map<graph::ValueId, int> stages_;
};

}  // namespace

bool reads_own_row(const Nest& nest, graph::ValueId value, const Dim& rows) {
    const Dim elements = nest.extents[parallel] / rows;
    const Index position =
        counter_of_rows(rows) * elements + Index::variable(inner_variable(parallel), elements);
    return std::ranges::all_of(nest.terms, [&](const Term& term) {
        if (term.kind != Kind::load || nest.buffers[term.buffer].value != value) return true;
        const Dim& size = nest.buffers[term.buffer].size;
        const Index index = term.index.substitute(parallel, position);
        return known_multiple(size, rows) && known_at_most(0, index.bounds().first) &&
               index.divide(size / rows).first == counter_of_rows(rows);
    });
}

bool can_be_row_stage(const Nest& nest, const Dim& rows) {
    const Index own = Index::variable(parallel, nest.extents[parallel]);
    const auto is_simple = [&](const Term& term) {
        return term.variable == 0 && (!term.writes() || term.index == own) &&
               (term.kind != Kind::reduce || term.inputs.size() == 1) &&
               (term.kind != Kind::load || term.inputs.empty());
    };
    if (!std::ranges::all_of(nest.terms, is_simple)) return false;
    if (!nest.has(Kind::reduce)) return !nest.has(reduced);
    return nest.has(reduced) && only_reduces_rows(nest) &&
           nest.cost_of_terms() <= max_product_stage_cost &&
           known_at_most(nest.extents[parallel],
                         rows * width_of_stage(nest, rows) * max_matrix_side);
}

std::optional<Nest> build_row_stages(std::span<const Nest* const> stages,
                                     std::span<const graph::ValueId> stored, const Dim& rows,
                                     const Target& target) {
    StageJoiner joiner(stored, rows);
    if (stages.size() > max_row_stages ||
        !std::ranges::all_of(stages, [&](const Nest* stage) { return joiner.add(*stage); }))
        return std::nullopt;
    Nest nest = joiner.finish();
    if (RowStages(nest).bytes_per_row(target) > target.shared_bytes) return std::nullopt;
    return nest;
}

}  // namespace fusile::schedule
