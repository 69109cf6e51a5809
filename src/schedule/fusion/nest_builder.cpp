// The rows of one reduction define the nest's loops, and each stored value is computed either once
// for each row or once for each element. From there the indices are propagated backwards through
// the graph. A reduction that is needed at the current row runs over the reduced loop, and one that
// is needed at any other index runs over the nested loop.

#include "schedule/fusion/nest_builder.hpp"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <optional>

#include "loops/contraction.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/operand_indices.hpp"
#include "schedule/fusion/pieces.hpp"

namespace fusile::schedule {
namespace {

using graph::is;
using Kind = Term::Kind;

constexpr std::size_t usual_terms_of_a_root = 8;

class NestBuilder {
public:
    NestBuilder(const NestRequest& request, std::size_t term_limit, OperandIndices& indices)
        : request_(request),
          program_(request.program),
          term_limit_(term_limit),
          indices_(indices),
          pieces_(program_, [this](const Coordinate& x) { return add_coordinate(x); }) {}
    NestBuilder(const NestBuilder&) = delete;
    NestBuilder& operator=(const NestBuilder&) = delete;

    std::variant<BuiltNest, Refusal> build(const Operation& main) {
        if (is_opaque(main.primitive)) return buffers_alone(main);
        nest_.terms.reserve(std::min(term_limit_, usual_terms_of_a_root * request_.roots.size()));
        const Index element = lay_out_loops(main);
        if (is<graph::Scatter>(main.primitive)) {
            add_scatter(main, element);
        } else if (is<graph::UpdateSlice>(main.primitive)) {
            add_update_slice(main, element);
        } else {
            for (const ValueId value : request_.stored) add_store(value, element);
        }
        if (!request_.column_roots.empty() && !has_legal_column_reductions())
            refusal_ = "their reductions run along different axes";
        if (!refusal_.empty()) return refusal_;
        std::ranges::sort(operations_);
        operations_.erase(std::unique(operations_.begin(), operations_.end()), operations_.end());
        return BuiltNest{std::move(nest_), std::move(operations_)};
    }

    std::optional<Nest> build_unrolled(const Dim& rows) {
        nest_.extents = {rows, 1, 1};
        nest_.matrices = Nest::Matrices::unrolled;
        for (const ValueId value : request_.stored) {
            const std::int64_t elements = (program_.type(value).size() / rows).value();
            for (std::int64_t i = 0; i < elements; ++i) {
                const Index index = counter(parallel) * elements + Index(i);
                if (const auto term = resolve({value, index})) add_write(value, *term, index);
            }
        }
        return refusal_.empty() ? std::optional(nest_.pruned()) : std::nullopt;
    }

private:
    using Element = std::pair<ValueId, Index>;
    using Entry = std::pair<const Element, std::optional<int>>;  // with its term, once it is built

    // The extents of the two outer loops are fixed before their counters are first asked for.
    Index counter(Loop loop) const {
        if (loop >= nested) return Index::variable(loop, nest_.extents[loop]);
        if (!counters_[loop]) counters_[loop] = Index::variable(loop, nest_.extents[loop]);
        return *counters_[loop];
    }

    Index lay_out_loops(const Operation& main) {
        const bool is_scatter = is<graph::Scatter>(main.primitive);
        if (is<graph::Reduce>(main.primitive) || (is_scatter && !request_.flattens_scatter)) {
            const Rows& rows = indices_.rows_of(main);
            nest_.extents = {rows.count(), rows.length(), 1};
            return indices_.of_row(main, counter(parallel), counter(reduced));
        }
        const ValueId written = is_update(main.primitive) ? main.operands[1] : main.first_result;
        Dim size = program_.type(written).size();
        if (request_.row_length == 1 && !is_scatter)
            main_concat_ = even_concat_behind(program_, written, request_.is_loaded);
        if (main_concat_ != nullptr) size = program_.type(main_concat_->operands[0]).size();
        nest_.extents = {size / request_.row_length, request_.row_length, 1};
        return counter(parallel) * request_.row_length + counter(reduced);
    }

    BuiltNest buffers_alone(const Operation& operation) {
        for (int i = 0; i < std::ssize(operation.operands); ++i) {
            if (!constant_operand(program_, operation, i))
                buffer_of(place_of_operand(program_, operation, i).value, false);
        }
        for (int i = 0; i < operation.result_count; ++i)
            buffer_of(operation.first_result + i, true);
        return {std::move(nest_), {number_of(operation)}};
    }

    int buffer_of(ValueId value, bool is_written) {
        const graph::TensorType& type = program_.type(value);
        return nest_.add(NestBuffer{value, type.dtype, type.size(), is_written});
    }

    void add_write(ValueId value, int term, const Index& index) {
        nest_.add({.kind = Kind::store,
                   .dtype = program_.type(value).dtype,
                   .inputs = {term},
                   .index = index,
                   .buffer = buffer_of(value, true)});
    }

    bool is_column_root(ValueId value) const {
        return std::ranges::binary_search(request_.column_roots, program_.values[value].operation);
    }

    bool has_legal_column_reductions() const {
        const auto is_used_too_soon = [&](const Term& term) {
            return (term.is_in(parallel) || term.kind == Kind::reduce) &&
                   std::ranges::any_of(term.inputs, [&](int input) {
                       return nest_.terms[input].after_column_reduction;
                   });
        };
        return nest_.has_column_reduction() && !nest_.has(nested) && !nest_.has(Kind::position) &&
               std::ranges::none_of(nest_.terms, is_used_too_soon);
    }

    // The index at which each point of the nest has one element of a tensor of this size.
    std::optional<Index> place_in(const Dim& size, Loop line, const Index& element) const {
        if (known_equal(size, nest_.extents[line])) return counter(line);
        if (known_equal(size, nest_.extents[parallel] * nest_.extents[reduced])) return element;
        return std::nullopt;
    }

    // A point of the nest stores one element of the value, or one for each piece of a Concat.
    std::vector<Index> places_of(ValueId value, const Index& element) {
        const Dim size = program_.type(value).size();
        const Loop line = is_column_root(value) ? reduced : parallel;
        if (const auto place = place_in(size, line, element)) return {*place};
        for (const Operation* concat :
             {even_concat_behind(program_, value, request_.is_loaded), main_concat_}) {
            if (concat == nullptr || !known_equal(size, program_.type(concat->first_result).size()))
                continue;
            if (const auto place =
                    place_in(program_.type(concat->operands[0]).size(), line, element))
                return pieces_.places(*concat, *place);
        }
        refusal_ = "they loop over different extents";
        return {};
    }

    void add_store(ValueId value, const Index& element) {
        for (const Index& index : places_of(value, element)) {
            if (const auto term = resolve({value, index})) add_write(value, *term, index);
        }
    }

    void add_scatter(const Operation& scatter, const Index& element) {
        const auto index = resolve({scatter.operands[1], element});
        const auto update = resolve({scatter.operands[2], element});
        if (!index || !update) return;
        nest_.keeps_order = request_.ordered_scatter;
        const int position = position_of(scatter, *index, element);
        nest_.add({.kind = Kind::accumulate,
                   .dtype = program_.type(scatter.first_result).dtype,
                   .inputs = {*update, position},
                   .index = indexed_element(program_, scatter, element, variable_of(position)),
                   .buffer = buffer_of(scatter.first_result, true),
                   .merge = std::get<graph::Scatter>(scatter.primitive).merge});
        operations_.push_back(number_of(scatter));
    }

    void add_update_slice(const Operation& update, const Index& element) {
        for (const Index& index : main_concat_ != nullptr ? pieces_.places(*main_concat_, element)
                                                          : std::vector{element}) {
            if (const auto term = resolve({update.operands[1], index}))
                add_write(update.first_result, *term, overwritten_element(program_, update, index));
        }
        operations_.push_back(number_of(update));
    }

    // Builds an element's term depth first. The stack is explicit, so that a deep graph cannot
    // overflow the call stack, and an element stays on it until its operands are built.
    std::optional<int> resolve(const Element& wanted) {
        Entry& root = *built_.try_emplace(wanted).first;
        pending_ = {&root};
        while (!pending_.empty() && refusal_.empty()) {
            auto& [element, term] = *pending_.back();
            if (term) {
                pending_.pop_back();
            } else {
                term = try_to_build(element);
            }
            if (nest_.terms.size() > term_limit_) refusal_ = too_many_ops;
        }
        return refusal_.empty() ? root.second : std::nullopt;
    }

    std::optional<int> need(ValueId value, const Index& index) {
        if ((request_.roots.size() == 1 ? index.depth() : pieces_.resolved(index).depth()) >
            max_index_depth)
            refusal_ = "the views between them need too many divisions";
        Entry& entry = *built_.try_emplace({value, index}).first;
        if (!entry.second) pending_.push_back(&entry);
        return entry.second;
    }

    std::optional<std::vector<int>> need_operands(const Operation& operation, const Index& index) {
        operands_.clear();
        for (const ValueId operand : operation.operands) {
            if (const auto term = need(operand, index)) operands_.push_back(*term);
        }
        if (operands_.size() != operation.operands.size()) return std::nullopt;
        return operands_;
    }

    std::optional<int> try_to_build(const Element& element) {
        const auto& [value, index] = element;
        const int number = program_.values[value].operation;
        const Operation& operation = program_.operations[number];
        const graph::Primitive& primitive = operation.primitive;
        const DType dtype = program_.type(value).dtype;
        if (request_.is_loaded(number)) return add_load(value, index);
        operations_.push_back(number);
        if (is<graph::Constant>(primitive)) {
            if (index != Index()) return need(value, Index());
            return nest_.add({.kind = Kind::scalar, .dtype = dtype, .operation = number});
        }
        if (const auto* iota = std::get_if<graph::Iota>(&primitive))
            return nest_.add({.kind = Kind::iota,
                              .dtype = dtype,
                              .index = pieces_.resolved(index) * iota->step + Index(iota->start)});
        if (is_piecewise(primitive)) return try_pieces(operation, index);
        if (is<graph::Gather>(primitive)) return try_gather(operation, index);
        if (is<graph::Reduce>(primitive)) {
            if (value == operation.first_result) return try_reduce(operation, index);
            const auto tuple = need(operation.first_result, index);
            if (!tuple) return std::nullopt;
            return nest_.add({.kind = Kind::pick,
                              .dtype = dtype,
                              .inputs = {*tuple},
                              .result = value - operation.first_result});
        }
        auto inputs = need_operands(operation, indices_.of_element(operation, index));
        if (!inputs) return std::nullopt;
        if (const auto* map = std::get_if<graph::Map>(&primitive))
            return add_result(*map, *inputs, index);
        const auto* elementwise = std::get_if<graph::Elementwise>(&primitive);
        if (elementwise == nullptr) return inputs->front();
        return nest_.add({.kind = Kind::apply,
                          .dtype = dtype,
                          .inputs = std::move(*inputs),
                          .op = elementwise->op});
    }

    std::vector<int> masks_of(const Index& index) const {
        std::vector<int> masks = pieces_.tests_of(index);
        for (int& variable : masks) variable -= first_position_variable;
        return masks;
    }

    int add_load(ValueId value, const Index& index) {
        return nest_.add({.kind = Kind::load,
                          .dtype = program_.type(value).dtype,
                          .inputs = masks_of(index),
                          .index = pieces_.resolved(index),
                          .buffer = buffer_of(value, false)});
    }

    // A tested coordinate's variable is never in a term, since `resolved` replaces it.
    int add_coordinate(const Coordinate& coordinate) {
        const int variable = first_position_variable + static_cast<int>(nest_.terms.size());
        nest_.add({.kind = coordinate.is_tested() ? Kind::inside : Kind::coordinate,
                   .index = pieces_.resolved(coordinate.index),
                   .variable = coordinate.is_tested() ? 0 : variable,
                   .extent = coordinate.extent,
                   .border = coordinate.border});
        return variable;
    }

    std::optional<int> try_pieces(const Operation& operation, const Index& index) {
        const std::vector<PieceRead> reads = pieces_.reads(operation, index);
        std::vector<int> terms;
        for (const PieceRead& read : reads) {
            if (const auto term = need(read.value, read.index)) terms.push_back(*term);
        }
        if (terms.size() != reads.size()) return std::nullopt;
        int chosen = terms.back();
        for (auto piece = std::ssize(reads) - 2; piece >= 0; --piece) {
            const int otherwise = std::exchange(chosen, terms[piece]);
            for (const int test : reads[piece].tests)
                chosen = nest_.add({.kind = Kind::apply,
                                    .dtype = program_.type(operation.first_result).dtype,
                                    .inputs = {test - first_position_variable, chosen, otherwise},
                                    .op = ir::Op::select});
        }
        return chosen;
    }

    // Each result of a function is a separate operation, but all of them share one call.
    int add_result(const graph::Map& map, std::vector<int> inputs, const Index& index) {
        if (map.function->has_loops) std::ranges::copy(masks_of(index), std::back_inserter(inputs));
        const auto [call, is_new] = calls_.try_emplace({map.function->digest, inputs});
        const std::vector<DType>& results = map.function->results;
        if (is_new)
            call->second = nest_.add({.kind = Kind::call,
                                      .dtype = results[0],
                                      .inputs = inputs,
                                      .function = map.function});
        return nest_.add({.kind = Kind::pick,
                          .dtype = results[map.result],
                          .inputs = {call->second},
                          .result = map.result});
    }

    std::optional<int> try_gather(const Operation& gather, const Index& index) {
        const auto raw = need(gather.operands[1], index);
        if (!raw) return std::nullopt;
        const int position = position_of(gather, *raw, index);
        const auto source = need(gather.operands[0],
                                 indexed_element(program_, gather, index, variable_of(position)));
        return source ? std::optional(after(*source, position)) : std::nullopt;
    }

    Loop loop_for(const Operation& reduction, const Rows& rows, const Index& index) const {
        if (is_column_root(reduction.first_result))
            return index == counter(reduced) && known_equal(rows.length(), nest_.extents[parallel])
                       ? parallel
                       : nested;
        bool follows_row = request_.repeats_rows;
        index.for_each_variable([&](int variable) { follows_row &= variable == parallel; });
        return (follows_row || index == counter(parallel)) &&
                       known_equal(rows.length(), nest_.extents[reduced])
                   ? reduced
                   : nested;
    }

    std::optional<int> try_reduce(const Operation& reduction, const Index& index) {
        const Rows& rows = indices_.rows_of(reduction);
        if (nest_.matrices == Nest::Matrices::unrolled) return try_unrolled(reduction, rows, index);
        const Loop loop = loop_for(reduction, rows, index);
        if (watches_loops(reduction.primitive) && !masks_of(index).empty())
            refusal_ = "a lambda's loops would run on a border that has no elements";
        if (loop == nested) {
            if (is_in_nested_loop(index) ||
                (nest_.has(nested) && !known_equal(nest_.extents[nested], rows.length()))) {
                refusal_ = "their reductions need more loops than a kernel has";
            }
            nest_.extents[nested] = rows.length();
        }
        const auto inputs =
            need_operands(reduction, indices_.of_row(reduction, index, counter(loop)));
        if (!inputs) return std::nullopt;
        return nest_.add({.kind = Kind::reduce,
                          .dtype = program_.type(reduction.first_result).dtype,
                          .inputs = *inputs,
                          .loop = loop,
                          .combiner = std::get<graph::Reduce>(reduction.primitive).combiner});
    }

    std::optional<int> try_unrolled(const Operation& reduction, const Rows& rows,
                                    const Index& index) {
        std::vector<std::vector<int>> tuples;
        for (std::int64_t i = 0; i < rows.length().value(); ++i) {
            if (auto tuple = need_operands(reduction, rows.element(index, Index(i))))
                tuples.push_back(std::move(*tuple));
        }
        if (known_equal(rows.length(), 1)) refusal_ = "one element is not a chain";
        if (std::ssize(tuples) != rows.length().value()) return std::nullopt;
        return add_unrolled_reduction(nest_, *std::get<graph::Reduce>(reduction.primitive).combiner,
                                      tuples);
    }

    bool is_in_nested_loop(const Index& index) const {
        bool found = false;
        index.for_each_variable([&](int variable) {
            found = found || variable == nested ||
                    (variable >= first_position_variable &&
                     nest_.terms[variable - first_position_variable].is_in(nested));
        });
        return found;
    }

    int number_of(const Operation& operation) const {
        return program_.values[operation.first_result].operation;
    }

    int position_of(const Operation& operation, int raw_index, const Index& element) {
        const int next = static_cast<int>(nest_.terms.size());
        std::vector<int> inputs = masks_of(element);
        inputs.insert(inputs.begin(), raw_index);
        const auto [entry, is_new] = positions_.try_emplace({number_of(operation), inputs}, next);
        if (is_new) {
            nest_.add({.kind = Kind::position,
                       .inputs = inputs,
                       .operation = number_of(operation),
                       .variable = first_position_variable + next,
                       .extent = indexed_extent(program_, operation),
                       .is_checked = checks_indices(operation.primitive),
                       .counts_from_end = counts_from_end(operation.primitive)});
        }
        return entry->second;
    }

    Index variable_of(int position) const {
        return Index::variable(nest_.terms[position].variable, nest_.terms[position].extent);
    }

    // Makes `value` depend on `position`, so that the index is checked even if no load uses it.
    int after(int value, int position) {
        return nest_.add(
            {.kind = Kind::pick, .dtype = nest_.terms[value].dtype, .inputs = {value, position}});
    }

    const NestRequest& request_;
    const Program& program_;
    std::size_t term_limit_;
    OperandIndices& indices_;
    Nest nest_;
    mutable std::array<std::optional<Index>, nested> counters_;
    Pieces pieces_;
    const Operation* main_concat_ = nullptr;  // if the loops go over one of its pieces
    std::pmr::monotonic_buffer_resource memory_;
    std::pmr::map<Element, std::optional<int>> built_{&memory_};
    std::map<std::pair<int, std::vector<int>>, int> positions_;  // by operation and inputs
    std::map<std::pair<Digest, std::vector<int>>, int> calls_;
    std::vector<Entry*> pending_;
    std::vector<int> operands_;    // of the element in hand
    std::vector<int> operations_;  // with repeats
    Refusal refusal_;
};

}  // namespace

std::variant<BuiltNest, Refusal> build_nest(const NestRequest& request, const Target& target) {
    OperandIndices indices(request.program);
    return build_nest(request, target, indices);
}

std::variant<BuiltNest, Refusal> build_nest(const NestRequest& request, const Target& target,
                                            OperandIndices& indices) {
    const std::size_t term_limit = request.roots.size() == 1 ? SIZE_MAX : max_terms(target);
    const auto build_around = [&](int root) {
        return NestBuilder(request, term_limit, indices).build(request.program.operations[root]);
    };
    // The last reduction is the likeliest to contain the others, so it defines the loops. If that
    // fails, the first is tried.
    std::vector<int> reductions = request.roots;
    std::erase_if(reductions, [&](int root) {
        return !is<graph::Reduce>(request.program.operations[root].primitive) ||
               std::ranges::binary_search(request.column_roots, root);
    });
    auto built = build_around(reductions.empty() ? request.roots.back() : reductions.back());
    if (std::holds_alternative<BuiltNest>(built) || reductions.size() < 2 ||
        std::get<Refusal>(built) == too_many_ops)
        return built;
    auto second = build_around(reductions.front());
    return std::holds_alternative<BuiltNest>(second) ? second : built;
}

std::optional<Nest> build_unrolled_nest(const NestRequest& request, const Dim& rows) {
    OperandIndices indices(request.program);
    return NestBuilder(request, max_unrolled_terms, indices).build_unrolled(rows);
}

}  // namespace fusile::schedule
