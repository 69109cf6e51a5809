#include "loops/row_stages.hpp"

#include <algorithm>
#include <set>

#include "base/types/target.hpp"
#include "loops/shared_bytes.hpp"

namespace fusile::loops {
namespace {

bool ends_a_pass(const Term& term) { return term.kind == Term::Kind::stage || term.writes(); }

// A pass has the terms from the end of the last one to the next run of stages and stores.
std::vector<RowPass> passes_of(const Nest& nest) {
    std::vector<RowPass> passes;
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        const Term& term = nest.terms[id];
        if (passes.empty() || (!ends_a_pass(term) && !passes.back().results.empty()))
            passes.emplace_back();
        RowPass& pass = passes.back();
        (ends_a_pass(term) ? pass.results : pass.terms).push_back(id);
        if (!ends_a_pass(term)) continue;
        for (const auto& [digit, scale] : term.index.terms()) {
            if (!digit.is_of(parallel))
                (known_equal(scale, 1) ? pass.across : pass.down) = Loop{digit.variable};
        }
    }
    return passes;
}

}  // namespace

RowStages::RowStages(const Nest& nest) : passes(passes_of(nest)) {
    std::map<int, int> last_reader;  // by stage
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        if (nest.terms[id].kind == Term::Kind::element) last_reader[nest.terms[id].inputs[0]] = id;
    }
    std::set<int> spare;
    for (const RowPass& pass : passes) {
        if (pass.across) width = std::max(width, nest.extents[*pass.across].value());
        for (const int id : pass.results) {
            const Term& stage = nest.terms[id];
            if (stage.writes()) continue;
            const auto reused =
                std::ranges::find(spare, stage.dtype, [&](int i) { return arrays[i].dtype; });
            if (reused == spare.end()) arrays.push_back({stage.dtype, 0});
            array_of[id] = reused == spare.end() ? static_cast<int>(arrays.size()) - 1
                                                 : spare.extract(reused).value();
            // With an odd length, a GPU's rows start in different banks.
            std::int64_t& length = arrays[array_of[id]].length;
            length = std::max(length, stage.extent.value() | 1);
        }
        for (const int id : pass.terms) {
            const Term& term = nest.terms[id];
            if (term.kind == Term::Kind::element && last_reader[term.inputs[0]] == id)
                spare.insert(array_of[term.inputs[0]]);
        }
    }
}

std::int64_t RowStages::bytes_per_row(const Target& target) const {
    std::int64_t bytes = 0;
    for (const Array& array : arrays)
        bytes += array.length * bytes_in_shared(array.dtype, target) + shared_alignment;
    return bytes;
}

std::int64_t RowStages::iterations(const Nest& nest, int rows, int threads) const {
    std::int64_t longest = 1;
    for (const Loop loop : nest.inner_loops())
        longest = std::max(longest, nest.extents[loop].value());
    const auto sums = std::ranges::count(nest.terms, Term::Kind::reduce, &Term::kind);
    return (std::ssize(passes) + sums) * (rows * width / threads + 2) * (longest + 1);
}

}  // namespace fusile::loops
