#include "transforms/derivatives.hpp"

#include <algorithm>

#include "ops/gathering.hpp"
#include "transforms/rules/rules.hpp"
#include "transforms/slice_sum.hpp"

namespace fusile::transforms {
namespace {

template <class List>
List results_among(const graph::Operation& operation, const List& list) {
    const auto first = list.begin() + operation.first_result;
    return {first, first + operation.result_count};
}

// The active values whose derivatives reach an output. An op that has no rule is harmless
// elsewhere.
Flags useful_values(const graph::Subgraph& graph, Flags is_active_input, std::size_t inputs) {
    is_active_input.resize(inputs);
    const Flags is_active = active_values(graph, std::move(is_active_input));
    const graph::Program& program = graph.program;
    Flags is_useful(is_active.size());
    for (const graph::ValueId output : program.outputs) is_useful[output] = is_active[output];
    for (std::size_t number = program.operations.size(); number-- > 0;) {
        const graph::Operation& operation = program.operations[number];
        if (!any_set(results_among(operation, is_useful))) continue;
        for (const graph::ValueId operand : operation.operands)
            is_useful[operand] = is_active[operand];
    }
    return is_useful;
}

bool is_box(const graph::Slice& slice) {
    return !slice.steps.empty() && slice.steps == Shape(slice.steps.size(), 1);
}

}  // namespace

Duals run_jvp(const graph::Subgraph& graph, Tensors inputs, Tensors tangents) {
    const Flags is_useful = useful_values(graph, have_values(tangents), inputs.size());
    Tensors& values = inputs;
    tangents.resize(is_useful.size());
    Flags has_tangent = have_values(tangents);
    for (auto number = static_cast<int>(inputs.size());
         number < std::ssize(graph.program.operations); ++number) {
        const graph::Operation& operation = graph.program.operations[number];
        Step step(graph, number, values, has_tangent);
        if (any_set(step.is_marked) && any_set(results_among(operation, is_useful))) {
            Tensors given;
            for (const graph::ValueId operand : operation.operands)
                given.push_back(tangents[operand]);
            graph::ValueId value = operation.first_result;
            for (const Tensor& tangent : rules_of(step)->jvp(step, given)) {
                has_tangent[value] = is_useful[value] && tangent.has_value();
                if (has_tangent[value]) tangents[value] = tangent;
                ++value;
            }
        }
        std::ranges::copy(step.results(), std::back_inserter(values));
    }
    return {outputs_among(graph, values), outputs_among(graph, tangents)};
}

Tensors with_tangents(const Call& call, const Duals& duals, const Flags& wanted) {
    return joined(duals.primals, chosen(or_zeros(call, duals.tangents, duals.primals), wanted));
}

Tape::Tape(graph::SubgraphPtr graph, Tensors inputs, Flags is_active)
    : graph_(std::move(graph)),
      inputs_(static_cast<int>(inputs.size())),
      values_(std::move(inputs)),
      is_active_(useful_values(*graph_, std::move(is_active), inputs_)) {
    for (int number = inputs_; number < std::ssize(graph_->program.operations); ++number) {
        Step step(*graph_, number, values_, is_active_);
        if (any_set(results_among(graph_->program.operations[number], is_active_))) {
            if (const auto prepare = rules_of(step)->prepare) prepare(step);
            if (!step.residuals.empty()) residuals_[number] = step.residuals;
        }
        std::ranges::copy(step.results(), std::back_inserter(values_));
    }
}

Tensors Tape::outputs() const { return outputs_among(*graph_, values_); }

// Applies to a gather from an input that has a total, or from a view of one.
bool Tape::try_to_scatter(int gather, const Tensor& cotangent, Tensors& totals) const {
    const graph::Program& program = graph_->program;
    std::vector<const graph::Operation*> views;
    graph::ValueId input = program.operations[gather].operands[0];
    for (; is_view(program.producer(input).primitive); input = views.back()->operands[0])
        views.push_back(&program.producer(input));
    if (input >= inputs_ || !totals[input].has_value()) return false;

    const Step step(*graph_, gather, values_, is_active_);
    const Call& call = step.call;
    const auto [axis, bad_index] = step.as<graph::Gather>();
    const Tensor& indices = step.operands[1];
    if (is_empty(indices) || is_empty(step.operands[0])) return false;
    Tensor& total = totals[input];
    const Dims shape = total.dims();
    if (program.before_reshapes(program.operations[gather].operands[0]) == input) {
        total = scatter_values(call, {axis, graph::Merge::add, bad_index},
                               call.reshape(total, step.operands[0].dims()), indices, cotangent);
    } else {
        // The same views and gather of the row-major places say where each element came from.
        Tensor places = call.iota(position_dtype(total.count()), shape, step.device);
        for (std::size_t i = views.size(); i-- > 0;) {
            places = call.add(views[i]->primitive, Tensors{places},
                              {{places.dtype(), program.type(views[i]->first_result).shape}});
        }
        places =
            call.add(step.primitive, Tensors{places, indices}, {{places.dtype(), indices.dims()}});
        const auto flat = [&](const Tensor& x) { return call.reshape(x, {x.count()}); };
        total = scatter_values(call, {0, graph::Merge::add, graph::BadIndex::ignored}, flat(total),
                               flat(places), flat(cotangent));
    }
    total = call.reshape(total, shape);
    return true;
}

Tensors Tape::vjp(const Tensors& cotangents, Tensors totals) const {
    const graph::Program& program = graph_->program;
    totals.resize(inputs_);
    Tensors sums(values_.size());
    const auto add_to = [&](const std::vector<graph::ValueId>& values, const Tensors& terms) {
        for (std::size_t i = 0; i < terms.size(); ++i) {
            if (is_active_[values[i]]) sums[values[i]] = plus(sums[values[i]], terms[i]);
        }
    };
    // The cotangents of a value's slices wait until all of them are known.
    std::map<graph::ValueId, SliceSum> sliced;
    const auto collect_slices_from = [&](graph::ValueId first) {
        for (auto entry = sliced.lower_bound(first); entry != sliced.end();
             entry = sliced.erase(entry))
            sums[entry->first] = std::move(entry->second).added_to(sums[entry->first]);
    };
    add_to(program.outputs, cotangents);
    for (auto number = static_cast<int>(program.operations.size()) - 1; number >= inputs_;
         --number) {
        const graph::Operation& operation = program.operations[number];
        collect_slices_from(operation.first_result);
        const Tensors given = results_among(operation, sums);
        if (!any_set(have_values(given))) continue;
        std::fill_n(sums.begin() + operation.first_result, operation.result_count, Tensor());
        if (graph::is<graph::Gather>(operation.primitive) &&
            try_to_scatter(number, given[0], totals))
            continue;
        if (const auto* slice = std::get_if<graph::Slice>(&operation.primitive);
            slice != nullptr && is_box(*slice) && !is_empty(given[0])) {
            const graph::ValueId source = operation.operands[0];
            sliced.try_emplace(source, operation.origin, values_[source].dims())
                .first->second.add(slice->starts, given[0]);
            continue;
        }
        Step step(*graph_, number, values_, is_active_);
        step.set_results(results_among(operation, values_));
        if (const auto kept = residuals_.find(number); kept != residuals_.end())
            step.residuals = kept->second;
        add_to(operation.operands, rules_of(step)->vjp(step, given));
    }
    collect_slices_from(0);
    for (int input = 0; input < inputs_; ++input) totals[input] = plus(totals[input], sums[input]);
    return totals;
}

}  // namespace fusile::transforms
