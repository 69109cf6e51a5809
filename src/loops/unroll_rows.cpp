#include "loops/unroll_rows.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "loops/scatter.hpp"

namespace fusile::loops {
namespace {

using graph::Index;
using Kind = Term::Kind;

// The stages' own position variables are below this, so renaming them one by one is safe.
constexpr int first_unrolled_variable = 1 << 20;

std::int64_t folded(std::int64_t index, std::int64_t extent, graph::Border border) {
    if (border == graph::Border::wrap) return (index + extent) % extent;
    if (border == graph::Border::reflect)
        return extent - 1 - std::abs(extent - 1 - std::abs(index));
    return std::clamp<std::int64_t>(index, 0, extent - 1);
}

class RowUnroller {
public:
    RowUnroller(const SequentialNest& loop, std::int64_t max_terms)
        : loop_(loop), max_terms_(max_terms) {
        flat_.extents[parallel] = loop.rows;
        flat_.owns_its_writes = true;
    }

    std::optional<Nest> run() && {
        for (const Nest& stage : loop_.stages) {
            stage_ = &stage;
            copies_.clear();
            for (std::int64_t position = 0; position < stage.extents[parallel].value();
                 ++position) {
                for (int id = 0; id < std::ssize(stage.terms); ++id) {
                    if (stage.terms[id].writes()) copy_of(id, {position});
                }
                if (is_too_long()) return std::nullopt;
            }
        }
        for (const auto& [element, value] : held_) {
            if (loop_.tensors[element.first].is_cached())
                flat_.add(access_to(element, Kind::store, {value}));
        }
        return std::move(flat_);
    }

private:
    using Positions = std::array<std::int64_t, max_loops>;
    using Element = std::pair<int, std::int64_t>;  // a tensor, and a place in a row of it
    using Values = std::vector<int>;               // a reduction may give several

    bool is_too_long() const { return std::ssize(flat_.terms) > max_terms_; }

    // Equal terms are added once, unless their order among the writes matters.
    int add(Term term) {
        if (term.accesses_memory() && loop_.tensor_of(flat_, term).is_written() &&
            loop_.tensor_of(flat_, term).on_chip == 0)
            return flat_.add(std::move(term));
        const auto [entry, is_new] = known_.try_emplace(
            {term.kind, term.dtype, term.op, term.inputs, term.index, term.buffer, term.operation,
             term.function.get(), term.result, Index(term.extent), term.border},
            flat_.terms.size());
        if (!is_new) return entry->second;
        if (term.variable != 0) term.variable = first_unrolled_variable + entry->second;
        return flat_.add(std::move(term));
    }

    int apply(ir::Op op, DType dtype, std::vector<int> inputs) {
        return add({.kind = Kind::apply, .dtype = dtype, .inputs = std::move(inputs), .op = op});
    }

    int number(const Index& index, DType dtype = int32) {
        return add({.kind = Kind::iota, .dtype = dtype, .index = index});
    }

    int buffer_of(int tensor) {
        const LoopTensor& own = loop_.tensors[tensor];
        return flat_.add(NestBuffer{tensor, own.type.dtype, own.type.size(), own.is_written()});
    }

    Term access_to(const Element& element, Kind kind, std::vector<int> inputs = {}) {
        const LoopTensor& tensor = loop_.tensors[element.first];
        const Index row = tensor.row_stride ? Index::variable(parallel, loop_.rows) : Index();
        return {.kind = kind,
                .dtype = tensor.type.dtype,
                .inputs = std::move(inputs),
                .index = row * tensor.on_chip + Index(element.second),
                .buffer = buffer_of(element.first)};
    }

    // Any value will do for an element that nothing has written.
    int read(const Element& element) {
        if (const auto found = held_.find(element); found != held_.end()) return found->second;
        const LoopTensor& tensor = loop_.tensors[element.first];
        return tensor.is_cached() ? add(access_to(element, Kind::load))
                                  : number(Index(), tensor.type.dtype);
    }

    const Values& copy_of(int id, Positions at) {
        const Term& term = stage_->terms[id];
        for (const Loop loop : stage_->loops()) {
            if (!term.is_in(loop)) at[loop] = 0;
        }
        if (const auto found = copies_.find({id, at}); found != copies_.end()) return found->second;
        Values values = term.kind == Kind::reduce ? reduce(term, at) : Values{copy(term, at)};
        return copies_.emplace(std::pair(id, at), std::move(values)).first->second;
    }

    Values inputs_of(const Term& term, const Positions& at) {
        Values inputs;
        for (const int input : term.inputs) inputs.push_back(copy_of(input, at).front());
        return inputs;
    }

    Index index_of(const Term& term, const Values& inputs, const Positions& at) const {
        Index index = term.index;
        if (index.terms().empty()) return index;
        const Loop rows = row_loop_of(*stage_);
        for (const Loop loop : stage_->loops()) {
            if (loop != rows && term.is_in(loop)) index = index.substitute(loop, Index(at[loop]));
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const Term& position = stage_->terms[term.inputs[i]];
            if (position.variable == 0) continue;
            const Term& copy = flat_.terms[inputs[i]];
            index = index.substitute(position.variable,
                                     copy.kind == Kind::iota
                                         ? copy.index
                                         : Index::variable(copy.variable, position.extent));
        }
        return index.substitute(rows, Index::variable(parallel, loop_.rows));
    }

    int copy(const Term& source, const Positions& at) {
        Term term = source;
        term.inputs = inputs_of(source, at);
        term.index = index_of(source, term.inputs, at);
        if (term.kind == Kind::pick && stage_->terms[source.inputs[0]].kind != Kind::call)
            return copy_of(source.inputs[0], at)[term.result];
        if (term.kind == Kind::coordinate && term.index.terms().empty() &&
            !term.index.offset().is_symbolic() && !term.extent.is_symbolic())
            return number(
                Index(folded(term.index.offset().value(), term.extent.value(), term.border)));
        if (!term.accesses_memory()) return add(std::move(term));

        const int tensor = loop_.tensor_number(*stage_, source);
        if (loop_.tensors[tensor].on_chip == 0) {
            term.buffer = buffer_of(tensor);
            return add(std::move(term));
        }
        const Index place = term.index.substitute(parallel, Index());
        if (term.kind == Kind::load) return load_on_chip(tensor, place);
        write_on_chip(tensor, place, term);
        return term.inputs[0];
    }

    // The places of a row that an index may come to.
    std::vector<std::int64_t> places_for(int tensor, const Index& place) const {
        const std::int64_t offset = place.offset().value();
        std::int64_t step = 0;
        for (const Index::Term& part : place.terms()) step = std::gcd(step, part.scale.value());
        const auto [least, most] = place.bounds();
        std::vector<std::int64_t> places;
        for (std::int64_t i = std::max<std::int64_t>(least.value(), 0);
             i <= std::min(most.value(), loop_.tensors[tensor].on_chip - 1); ++i) {
            if (step == 0 || (i - offset) % step == 0) places.push_back(i);
        }
        return places;
    }

    int is_at(const Index& place, std::int64_t i) {
        return apply(ir::Op::equal, bool_, {number(place), number(Index(i))});
    }

    // An index that comes from data chooses among the registers.
    int load_on_chip(int tensor, const Index& place) {
        const DType dtype = loop_.tensors[tensor].type.dtype;
        std::optional<int> value;
        for (const std::int64_t i : places_for(tensor, place)) {
            if (is_too_long()) break;
            const int held = read({tensor, i});
            value = value ? apply(ir::Op::select, dtype, {is_at(place, i), held, *value}) : held;
        }
        return value ? *value : number(Index(), dtype);
    }

    void write_on_chip(int tensor, const Index& place, const Term& write) {
        const int value = write.inputs[0];
        if (write.kind == Kind::store && place.terms().empty()) {
            held_[{tensor, place.offset().value()}] = value;
            return;
        }
        const bool merges = write.kind == Kind::accumulate;
        const int is_in_range = !merges ? number(Index(1), bool_)
                                        : add({.kind = Kind::pick,
                                               .dtype = bool_,
                                               .inputs = {write.inputs[1]},
                                               .result = 1});
        for (const std::int64_t i : places_for(tensor, place)) {
            if (is_too_long()) break;
            const int old = read({tensor, i});
            const int is_hit = apply(ir::Op::bit_and, bool_, {is_in_range, is_at(place, i)});
            const int merged = !merges || write.merge == graph::Merge::replace
                                   ? value
                                   : apply(op_of(write.merge), write.dtype, {old, value});
            held_[{tensor, i}] = apply(ir::Op::select, write.dtype, {is_hit, merged, old});
        }
    }

    Values combine(const graph::Combiner& combiner, Values both, const Values& other) {
        both.insert(both.end(), other.begin(), other.end());
        const std::vector<DType>& dtypes = combiner.function->results;
        if (combiner.op) return {apply(*combiner.op, dtypes[0], std::move(both))};
        const int call = add({.kind = Kind::call,
                              .dtype = dtypes[0],
                              .inputs = both,
                              .function = combiner.function});
        Values results;
        for (int result = 0; const DType dtype : dtypes)
            results.push_back(
                add({.kind = Kind::pick, .dtype = dtype, .inputs = {call}, .result = result++}));
        return results;
    }

    Values reduce(const Term& term, Positions at) {
        const std::int64_t length = stage_->extents[term.loop].value();
        std::int64_t& position = at[term.loop];
        if (const Term* product = fused_product(*stage_, term)) {
            Values sum = inputs_of(term, at);
            while (++position < length) {
                const Values factors = inputs_of(*product, at);
                sum = {apply(ir::Op::fma, term.dtype, {factors[0], factors[1], sum[0]})};
            }
            return sum;
        }
        std::vector<Values> parts;
        for (; position < length; ++position) parts.push_back(inputs_of(term, at));
        for (std::int64_t gap = 1; gap < length; gap *= 2) {
            for (std::int64_t i = 0; i + gap < length; i += 2 * gap)
                parts[i] = combine(*term.combiner, parts[i], parts[i + gap]);
        }
        return parts.front();
    }

    using Key = std::tuple<Kind, DType, ir::Op, std::vector<int>, Index, int, int,
                           const ir::Function*, int, Index, graph::Border>;

    const SequentialNest& loop_;
    std::int64_t max_terms_;
    Nest flat_;
    std::map<Key, int> known_;
    std::map<Element, int> held_;  // what this pass has written on chip
    const Nest* stage_ = nullptr;
    std::map<std::pair<int, Positions>, Values> copies_;  // of the terms of `stage_`
};

}  // namespace

std::optional<SequentialNest> unroll_rows(const SequentialNest& loop, std::int64_t max_terms) {
    // Loads on chip and equal terms vanish, but not many times as many as remain.
    double points = 0;
    for (const Nest& stage : loop.stages) {
        double positions = 1;
        for (const Dim& extent : stage.extents) positions *= static_cast<double>(extent.value());
        points += positions;
    }
    if (points > static_cast<double>(max_terms)) return std::nullopt;

    std::optional<Nest> flat = RowUnroller(loop, max_terms).run();
    if (!flat) return std::nullopt;
    SequentialNest unrolled = loop;
    unrolled.stages = {std::move(*flat)};
    unrolled.is_unrolled = true;
    return unrolled;
}

}  // namespace fusile::loops
