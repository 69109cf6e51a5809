#include "loops/nest.hpp"

#include <algorithm>
#include <utility>

namespace fusile::loops {

using Kind = Term::Kind;

std::string name_of(Loop loop) {
    if (loop > nested) return "nested " + std::to_string(loop - nested + 1);
    return std::array{"parallel", "reduced", "nested"}[loop];
}

double cost_of(const Term& term) {
    switch (term.kind) {
    case Kind::scalar:
    case Kind::pick: return 0;
    case Kind::apply: return ir::info(term.op).cost;
    case Kind::call: return term.function->cost;
    case Kind::reduce: return term.combiner->function->cost;
    case Kind::iota: return term.index.terms().empty() ? 0 : load_cost;
    case Kind::inside: return 1;
    case Kind::load:
    case Kind::coordinate:
    case Kind::position:
    case Kind::stage:
    case Kind::element:
    case Kind::store:
    case Kind::accumulate: break;
    }
    return load_cost;
}

int Nest::add(Term term) {
    term.loops = 0;
    term.stage = 0;
    term.after_column_reduction = term.reduces(parallel);
    term.index.for_each_variable([&](int variable) {
        if (variable < max_loops) term.loops |= only(static_cast<Loop>(variable));
        if (variable < first_position_variable) return;
        const auto position = std::ranges::find(terms, variable, &Term::variable);
        const int input = static_cast<int>(position - terms.begin());
        if (std::ranges::count(term.inputs, input) == 0) term.inputs.push_back(input);
    });
    for (const int input : term.inputs) {
        term.loops |= terms[input].loops;
        term.stage = std::max(term.stage, terms[input].stage);
        term.after_column_reduction |= terms[input].after_column_reduction;
    }
    if (term.writes() && !term.after_column_reduction) term.loops |= only(parallel);
    if (term.kind == Kind::stage) term.loops = only(parallel);
    if (term.reduces(parallel)) term.loops |= only(reduced);
    if (term.kind == Kind::reduce) term.loops &= ~only(term.loop);
    if (term.reduces(reduced)) {
        ++term.stage;
        term.loops |= only(parallel);  // each row has its own result, even if all are equal
    }
    // Every update must be applied, even if its value and its index are constant along the row.
    if (term.kind == Kind::accumulate && has(reduced)) term.loops |= only(reduced);
    terms.push_back(std::move(term));
    return static_cast<int>(terms.size()) - 1;
}

int Nest::add(const NestBuffer& buffer) {
    const auto found = std::ranges::find(buffers, buffer.value, &NestBuffer::value);
    if (found != buffers.end()) return static_cast<int>(found - buffers.begin());
    buffers.push_back(buffer);
    return static_cast<int>(buffers.size()) - 1;
}

Loop Nest::add_loop(const Dim& extent) {
    extents.push_back(extent);
    return loops().back();
}

Nest Nest::pruned() const {
    std::vector<bool> live(terms.size());
    for (auto i = std::ssize(terms) - 1; i >= 0; --i) {
        if (terms[i].writes()) live[i] = true;
        if (!live[i]) continue;
        for (const int input : terms[i].inputs) live[input] = true;
    }
    Nest result{extents, {}, {}};
    result.matrices = matrices;
    std::vector<int> renamed(terms.size());
    for (std::size_t i = 0; i < terms.size(); ++i) {
        if (!live[i]) continue;
        Term term = terms[i];
        for (int& input : term.inputs) input = renamed[input];
        if (term.accesses_memory()) term.buffer = result.add(buffers[term.buffer]);
        renamed[i] = result.add(std::move(term));
    }
    for (const Loop loop : inner_loops()) {
        const auto uses_it = [&](const Term& term) {
            bool is_indexed = false;
            term.index.for_each_variable([&](int variable) { is_indexed |= variable == loop; });
            return term.reduces(loop) || is_indexed;
        };
        if (std::ranges::none_of(result.terms, uses_it)) result.extents[loop] = 1;
    }
    return result;
}

bool Nest::has(Kind kind) const { return std::ranges::count(terms, kind, &Term::kind) != 0; }

bool Nest::has_inner_loop() const {
    return std::ranges::any_of(inner_loops(), [&](Loop loop) { return has(loop); });
}

bool Nest::checks_indices() const { return std::ranges::any_of(terms, &Term::is_checked); }

bool Nest::has_column_reduction() const {
    return std::ranges::any_of(terms, &Term::after_column_reduction);
}

int Nest::most_buffers() const {
    std::size_t count = buffers.size();
    for (const Term& term : terms)
        count += term.reduces(reduced) || term.reduces(parallel) ? term.inputs.size() : 0;
    return static_cast<int>(count);
}

std::int64_t Nest::accumulator_bytes(Loop loop) const {
    std::int64_t bytes = 0;
    for (const Term& term : terms) {
        if (!term.reduces(loop)) continue;
        for (const Number& identity : term.combiner->identity) bytes += bytes_of(identity.dtype);
    }
    return bytes;
}

int Nest::stages() const { return std::ranges::max_element(terms, {}, &Term::stage)->stage; }

int Nest::passes() const {
    int passes = 0;
    for (const Term& term : terms) {
        passes = std::max(passes, term.stage + (term.writes() && term.is_in(reduced) ? 1 : 0));
    }
    return passes;
}

Loops loops_around(const Term& term) {
    const Loops loops = term.loops | (term.kind == Kind::reduce ? only(term.loop) : 0);
    const bool is_in_each_row =
        loops != 0 && (!term.after_column_reduction || term.reduces(parallel));
    return (loops & ~only(parallel)) | (is_in_each_row ? only(parallel) : 0);
}

namespace {

Estimate points_in(const Nest& nest, Loops loops) {
    Estimate count = 1;
    for (const Loop loop : nest.loops()) {
        if ((loops & only(loop)) != 0) count *= nest.extents[loop];
    }
    return count;
}

}  // namespace

Estimate Nest::points(const Term& term) const { return points_in(*this, loops_around(term)); }

double Nest::cost_of_terms() const {
    double cost = 0;
    for (const Term& term : terms) cost += cost_of(term);
    return cost;
}

Estimate Nest::work() const {
    std::vector<double> costs(std::size_t{1} << extents.size());  // by the loops around the terms
    for (const Term& term : terms) costs[loops_around(term)] += cost_of(term);
    Estimate work = 0;
    for (Loops loops = 0; loops < costs.size(); ++loops) {
        if (costs[loops] > 0) work += costs[loops] * points_in(*this, loops);
    }
    return work;
}

Estimate Nest::bytes_moved(bool written) const {
    std::vector<Estimate> touched(buffers.size());
    for (const Term& term : terms) {
        if (!term.accesses_memory() || term.writes() != written) continue;
        Estimate distinct = 1;
        for (const auto& [digit, scale] : term.index.terms()) distinct *= digit.extent;
        touched[term.buffer] +=
            term.kind == Kind::store ? distinct : Estimate::min(distinct, points(term));
    }
    Estimate bytes = 0;
    for (std::size_t i = 0; i < buffers.size(); ++i)
        bytes += Estimate::min(touched[i], buffers[i].size) * bytes_of(buffers[i].dtype);
    return bytes;
}

}  // namespace fusile::loops
