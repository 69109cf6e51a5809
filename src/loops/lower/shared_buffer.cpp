#include "loops/lower/shared_buffer.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace fusile::loops {
namespace {

using lang::Expr;

// A term that is cheaper than this is recomputed in each pass rather than cached.
constexpr double min_cached_cost = 12;

// For each term, a bit mask of the passes that need it. The passes from 63 on share the last bit.
std::vector<std::uint64_t> passes_of_terms(const Nest& nest) {
    std::vector<std::uint64_t> passes(nest.terms.size());
    for (auto id = std::ssize(nest.terms) - 1; id >= 0; --id) {
        const Term& term = nest.terms[id];
        const auto pass = [](int number) { return std::uint64_t{1} << std::min(number, 63); };
        const std::uint64_t own = term.reduces(reduced)  ? pass(term.stage)
                                  : !term.is_in(reduced) ? 0
                                  : term.writes()        ? pass(term.stage + 1)
                                                         : passes[id];
        for (const int input : term.inputs) passes[input] |= own;
    }
    return passes;
}

double cost_at_each_position(const Nest& nest, int id) {
    double cost = 0;
    for (std::set<int, std::greater<>> pending = {id}; !pending.empty();) {
        const Term& term = nest.terms[pending.extract(pending.begin()).value()];
        if (!term.is_in(reduced)) continue;
        cost += cost_of(term);
        pending.insert(term.inputs.begin(), term.inputs.end());
    }
    return cost;
}

}  // namespace

SharedBuffer::SharedBuffer(const std::vector<DType>& dtypes, std::int64_t length, Loop loop,
                           Place place)
    : length_(length), loop_(loop), place_(std::move(place)) {
    for (const DType dtype : dtypes) arrays_.push_back(lang::shared_array(dtype, length));
}

// A pack that is too wide for one access is stored in parts, each next to the same part of the
// neighbouring packs. That avoids bank conflicts.
void SharedBuffer::for_each_access(const Step& step, DType dtype, const Visit& visit) const {
    for (int first = 0; first < std::ssize(step.slots); first += step.vector) {
        const Slot& slot = step.slots[first];
        const int pack = step.pack_at(first);
        const int width = std::min(pack, ir::max_access_bytes / static_cast<int>(itemsize(dtype)));
        const int parts = pack / width;
        for (int part = 0; part < parts; ++part)
            visit(first + part * width, width, place_(slot) / parts + part * (length_ / parts),
                  slot.valid);
    }
}

std::vector<Tuple> SharedBuffer::load(const Step& step) const {
    std::vector<Tuple> tuples(step.slots.size());
    for (const lang::Array& array : arrays_) {
        for_each_access(step, array.dtype(), [&](int slot, int width, Expr index, Expr enabled) {
            for (const Expr value : array.load_vector(index, width, enabled))
                tuples[slot++].push_back(value);
        });
    }
    return tuples;
}

void SharedBuffer::store(const Step& step, const std::vector<Tuple>& tuples) const {
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
        for_each_access(step, arrays_[i].dtype(),
                        [&](int first, int width, Expr index, Expr enabled) {
                            Tuple values;
                            for (int slot = first; slot < first + width; ++slot)
                                values.push_back(tuples[slot][i]);
                            arrays_[i].store_vector(index, values, enabled);
                        });
    }
}

std::int64_t shared_buffer_budget(const Target& target) {
    if (target.processor == Processor::cpu) return target.shared_bytes;
    const bool exchanges =
        !target.features.subgroup_ops || !target.features.subgroup_ops_on_any_type;
    return std::max(target.shared_bytes, target.max_user_shared_bytes) -
           reducer_scratch_bytes(target) - (exchanges ? exchange_bytes * target.max_group_size : 0);
}

std::int64_t cached_row_length(const LoopMapping& row, DType dtype, const Target& target) {
    const Dim needed = row.split.inner + 2 * std::max(row.vector, target.subgroup_size);
    if (target.knows_sizes) return room_for(needed);
    if (target.processor == Processor::cpu)
        return room_for(Dim::max(target.shared_bytes / bytes_of(dtype), needed));
    // Round up to one of four classes of lengths for each power of two.
    return room_for(round_up(needed, (std::int64_t{1} << room_for(ceil_log2(needed + 1))) / 8));
}

std::vector<int> terms_to_cache(const Nest& nest, const LoopMapping& row, const Target& target) {
    const std::vector<std::uint64_t> passes = passes_of_terms(nest);
    std::vector<int> chosen;
    std::int64_t room = shared_buffer_budget(target);
    double most = min_cached_cost;
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        const Term& term = nest.terms[id];
        if (std::popcount(passes[id]) < 2 || !term.is_in(reduced) || term.loops >= only(nested))
            continue;
        const std::int64_t element = bytes_of(term.dtype);
        const std::int64_t bytes =
            round_up(cached_row_length(row, term.dtype, target) * element, shared_alignment);
        if (bytes > room) continue;
        if (target.processor == Processor::gpu) {
            const bool is_plain = element >= 4 || target.features.narrow_integers;
            if (term.kind != Term::Kind::load || !term.is_in(parallel) || !is_plain ||
                element * row.vector > ir::max_access_bytes)
                continue;
            chosen.push_back(id);
            room -= bytes;
        } else if (const double cost = cost_at_each_position(nest, id);
                   cost >= most && term.kind == Term::Kind::apply) {
            chosen = {id};
            most = cost;
        }
    }
    return chosen;
}

}  // namespace fusile::loops
