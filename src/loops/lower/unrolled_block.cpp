#include "loops/lower/unrolled_block.hpp"

#include <algorithm>
#include <set>

#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

// The outcome of a test whose index has no variable left.
std::optional<bool> settled_outcome(const Term& test) {
    if (test.kind != Term::Kind::inside || !test.index.terms().empty()) return std::nullopt;
    const Dim& index = test.index.offset();
    if (known_at_most(0, index) && known_at_most(index + 1, test.extent)) return true;
    if (known_at_most(index, -1) || known_at_most(test.extent, index)) return false;
    return std::nullopt;
}

bool is_multiple(const graph::Index& index, int width) {
    return known_multiple(index.offset(), width) &&
           std::ranges::all_of(index.terms(),
                               [&](const auto& part) { return known_multiple(part.scale, width); });
}

}  // namespace

UnrolledBlock::UnrolledBlock(Nest& nest, std::span<const int> terms,
                             std::span<const Place> places) {
    for (const Place& place : places) {
        std::map<int, int> copies;
        for (const int id : terms) results_.push_back(copy_of(nest, id, place, copies));
    }
    find_loops_of_terms(nest);
    find_vectors(nest);
}

int UnrolledBlock::copy_of(Nest& nest, int id, const Place& place, std::map<int, int>& copies) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    Term term = nest.terms[id];
    const auto copy = [&](int input) { return copy_of(nest, input, place, copies); };
    const auto outcome_of = [&](int test) { return settled_outcome(nest.terms[test]); };
    if (term.kind == Term::Kind::apply && term.op == ir::Op::select) {
        if (const auto outcome = outcome_of(copy(term.inputs[0])))
            return copies[id] = copy(term.inputs[*outcome ? 1 : 2]);
    }
    std::ranges::transform(term.inputs, term.inputs.begin(), copy);
    for (const auto& [loop, position] : place)
        term.index = term.index.substitute(inner_variable(loop), graph::Index(position));
    if (term.kind == Term::Kind::load)
        std::erase_if(term.inputs, [&](int mask) { return outcome_of(mask) == true; });

    const int next = static_cast<int>(nest.terms.size());
    const bool is_plain_load = term.kind == Term::Kind::load && term.inputs.empty();
    const int number = is_plain_load
                           ? loads_.try_emplace({term.buffer, term.index}, next).first->second
                           : known_.try_emplace({id, term.inputs, term.index}, next).first->second;
    if (number == next) {
        if (term.kind == Term::Kind::iota && term.index.terms().empty() &&
            !term.index.offset().is_symbolic())
            numbers_.emplace(next, Number::from(term.index.offset().value(), term.dtype));
        nest.terms.push_back(std::move(term));
    }
    return copies[id] = number;
}

// The widest vectors are found first. What is left over becomes vectors of one.
void UnrolledBlock::find_vectors(const Nest& nest) {
    std::set<int> taken;
    for (int width = ir::max_access_bytes; width >= 1; width /= 2) {
        for (const auto& [element, first] : loads_) {
            const auto& [buffer, index] = element;
            if (taken.contains(first) || !is_multiple(index, width) ||
                width * bytes_of(nest.terms[first].dtype) > ir::max_access_bytes)
                continue;
            std::vector<int> run;
            while (std::ssize(run) < width) {
                const auto next = loads_.find({buffer, index + graph::Index(std::ssize(run))});
                if (next == loads_.end()) break;
                run.push_back(next->second);
            }
            if (std::ssize(run) < width) continue;
            taken.insert(run.begin(), run.end());
            vectors_.push_back(std::move(run));
        }
    }
}

std::map<int, lang::Expr> UnrolledBlock::load(PointEvaluator& terms, const Coordinates& at) const {
    std::map<int, lang::Expr> values;
    for (const auto& [id, number] : numbers_) values.emplace(id, lang::constant(number));
    for (const std::vector<int>& run : vectors_) {
        const Tuple elements = terms.load_vector(run[0], static_cast<int>(run.size()), at);
        for (std::size_t i = 0; i < run.size(); ++i) values.emplace(run[i], elements[i]);
    }
    return values;
}

}  // namespace fusile::loops
