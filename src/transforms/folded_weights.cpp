#include "transforms/folded_weights.hpp"

#include <numeric>
#include <ranges>

#include <fusile/eval.hpp>

#include "api/host_bytes.hpp"
#include "api/tracing.hpp"
#include "base/os/interrupts.hpp"
#include "compile/device_context.hpp"
#include "graph/ir/rewriter.hpp"
#include "graph/passes/packed_weights.hpp"
#include "graph/passes/passes.hpp"
#include "schedule/fusion/access.hpp"

namespace fusile::transforms {
namespace {

using detail::GraphParts;
using graph::is;
using graph::Operation;
using graph::Program;
using graph::ValueId;

// A result of this size is folded whatever it is made from.
constexpr std::int64_t negligible_bytes = 4 << 10;
// As from 16-bit floats to float32. It also bounds all the results together.
constexpr std::int64_t max_growth = 2;

/// Chooses the values to compute once.
class WeightFolder {
public:
    WeightFolder(const Program& program, std::size_t inputs)
        : program_(program), sources_(program.values.size()) {
        for (std::size_t number = inputs; number < program.operations.size(); ++number) {
            const Operation& operation = program.operations[number];
            std::fill_n(sources_.begin() + operation.first_result, operation.result_count,
                        source_of(operation));
            if (is<graph::Input>(operation.primitive))
                room_ += max_growth * bytes(operation.first_result) + negligible_bytes;
        }
    }

    /// The weights that are still read are among them.
    std::vector<ValueId> choose() {
        std::vector<Need> needs(program_.values.size());
        for (const ValueId output : program_.outputs) needs[output].is_read = true;
        std::vector<ValueId> chosen;
        for (const Operation& x : program_.operations | std::views::reverse) {
            bool stays = !sources_[x.first_result];
            for (ValueId value = x.first_result; value < x.first_result + x.result_count; ++value) {
                if (!needs[value].is_read || !sources_[value]) continue;
                if (is<graph::Input>(x.primitive) || takes_room_for(value, needs[value])) {
                    chosen.push_back(value);
                } else {
                    stays = true;
                }
            }
            if (stays) note_needs(x, needs);
        }
        std::ranges::sort(chosen);
        return chosen;
    }

private:
    /// What a value that depends on no input is made from.
    struct Source {
        std::int64_t bytes = 0;
        bool has_integers = false;
        bool is_computed = false;
    };

    struct Need {
        bool is_read = false;
        bool is_stored = false;  // in each run, if it is not folded
        bool is_overwritten = false;
    };

    std::int64_t bytes(ValueId value) const { return program_.type(value).bytes().value(); }

    std::optional<Source> source_of(const Operation& operation) const {
        graph::Primitive primitive = operation.primitive;
        if (communicates(primitive) || is<graph::Launch>(primitive) ||
            !subgraphs_of(primitive).empty())
            return std::nullopt;
        Source source;
        for (const ValueId operand : operation.operands) {
            if (!sources_[operand]) return std::nullopt;
            source.bytes += sources_[operand]->bytes;
            source.has_integers |= sources_[operand]->has_integers;
            source.is_computed |= sources_[operand]->is_computed;
        }
        bool is_symbolic = false;
        map_sizes(primitive, [&](const Dim& size) {
            is_symbolic |= size.is_symbolic();
            return size;
        });
        for (const graph::TensorType& type : program_.result_types(operation))
            is_symbolic |= type.shape.is_symbolic();
        if (is_symbolic) return std::nullopt;

        const ValueId value = operation.first_result;
        if (is<graph::Input>(primitive))
            return Source{bytes(value), !is_inexact(program_.type(value).dtype)};
        source.bytes = std::min(source.bytes, bytes(value));
        source.is_computed |= !is_view(primitive);
        return source;
    }

    bool takes_room_for(ValueId value, const Need& need) {
        const Source& source = *sources_[value];
        const std::int64_t size = bytes(value);
        // What is made from constants alone is cheap, and the passes can read it.
        if (source.bytes == 0 || need.is_overwritten || size > room_ ||
            (is_view(program_.producer(value).primitive) && !need.is_stored))
            return false;
        const bool unpacks = source.has_integers && source.is_computed;
        if (size > negligible_bytes &&
            (unpacks || size > source.bytes * (need.is_stored ? max_growth : 1)))
            return false;
        room_ -= size;
        return true;
    }

    void note_needs(const Operation& operation, std::vector<Need>& needs) const {
        const bool reads_memory =
            is_opaque(operation.primitive) && !is<graph::Launch>(operation.primitive);
        for (int place = 0; const ValueId operand : operation.operands) {
            needs[operand].is_read = true;
            if (reads_memory && sources_[operand])
                needs[schedule::place_of_operand(program_, operation, place).value].is_stored =
                    true;
            ++place;
        }
        // Each run would have to copy it.
        if (is_update(operation.primitive))
            needs[program_.before_reshapes(operation.operands[0])].is_overwritten = true;
    }

    const Program& program_;
    std::vector<std::optional<Source>> sources_;  // by value
    std::int64_t room_ = 0;
};

// The graph's body, in which the weights of one element, and what follows from them, are constants.
// Those weights stay as inputs that nothing reads.
Program with_constants(const GraphParts& graph) {
    const Program& program = graph.body->program;
    const std::size_t inputs = graph.inputs.size() + graph.weights.size();
    graph::Rewriter rewriter(program);
    for (const Operation& input : std::span(program.operations).first(inputs)) rewriter.keep(input);
    for (auto value = static_cast<ValueId>(graph.inputs.size()); const Tensor& x : graph.weights) {
        if (x.size() == 1 && !is_complex(x.dtype()))
            rewriter.replace(value,
                             rewriter.add(graph::Constant{HostBytes(x).part_of(0, 0)}, {},
                                          {program.type(value)}, program.producer(value).origin));
        ++value;
    }
    for (const Operation& operation : std::span(program.operations).subspan(inputs)) {
        Operation final = operation;
        final.first_scalar.reset();
        rewriter.keep(final);
    }
    return fold_constants(std::move(rewriter).finish());
}

// The ops that give `outputs` from `inputs`, which become its own.
graph::SubgraphPtr part_between(const Program& program, const std::vector<ValueId>& inputs,
                                const std::vector<ValueId>& outputs, bool keeps_effects) {
    auto part = std::make_shared<graph::Subgraph>();
    std::vector<std::optional<ValueId>> renamed(program.values.size());
    for (const ValueId x : inputs)
        renamed[x] =
            part->program.add(graph::Input{}, {}, {program.type(x)}, program.producer(x).origin);

    std::vector<bool> is_needed(program.operations.size());
    const auto need = [&](ValueId x) {
        if (!renamed[x]) is_needed[program.values[x].operation] = true;
    };
    std::ranges::for_each(outputs, need);
    for (std::size_t number = is_needed.size(); number-- > 0;) {
        const Operation& operation = program.operations[number];
        if (keeps_effects && communicates(operation.primitive)) is_needed[number] = true;
        if (is_needed[number]) std::ranges::for_each(operation.operands, need);
    }
    for (std::size_t number = 0; number < is_needed.size(); ++number) {
        if (!is_needed[number]) continue;
        const Operation& operation = program.operations[number];
        std::vector<ValueId> operands;
        for (const ValueId x : operation.operands) operands.push_back(renamed[x].value());
        const ValueId first = part->program.add(operation.primitive, std::move(operands),
                                                program.result_types(operation), operation.origin);
        for (int result = 0; result < operation.result_count; ++result)
            renamed[operation.first_result + result] = first + result;
    }
    for (const ValueId x : outputs) part->program.outputs.push_back(renamed[x].value());
    part->devices.assign(part->program.operations.size(), any_device());
    return part;
}

std::vector<ValueId> values_from(std::size_t first, std::size_t count) {
    std::vector<ValueId> values(count);
    std::iota(values.begin(), values.end(), static_cast<ValueId>(first));
    return values;
}

// The graph with this body, in which the chosen values are computed now and become the weights.
GraphParts with_values_as_weights(const GraphParts& graph, const Program& program,
                                  const std::vector<ValueId>& chosen, Device device) {
    const Device place = context_of(device).unleased_device();
    const std::size_t inputs = graph.inputs.size();
    Tensors weights;
    for (const Tensor& x : graph.weights) weights.push_back(x.to(place));
    const GraphParts folding{
        {},
        {},
        graph.input_sizes,
        part_between(program, values_from(inputs, weights.size()), chosen, false),
        {}};
    sizes::Substitution unchanged;
    weights = folding.replay(unchanged, std::move(weights), place);
    eval(weights);

    std::vector<ValueId> operands = values_from(0, inputs);
    operands.insert(operands.end(), chosen.begin(), chosen.end());
    return {graph.inputs, graph.outputs, graph.input_sizes,
            part_between(program, operands, program.outputs, true), std::move(weights)};
}

}  // namespace

GraphParts fold_weights(const GraphParts& graph, Device device) {
    const OutsideTraces outside;
    const Program program = with_constants(graph);
    return with_values_as_weights(graph, program,
                                  WeightFolder(program, graph.inputs.size()).choose(), device);
}

GraphParts pack_weights(const GraphParts& graph, Device device, const Target& target) {
    const OutsideTraces outside;
    graph::PackedProgram changed;
    // An export cannot settle every question about its sizes.
    if (target.processor != Processor::cpu || !succeeds([&] {
            changed = with_packed_weights(graph.body->program,
                                          static_cast<ValueId>(graph.inputs.size()), target);
        }) ||
        changed.packed.empty())
        return {graph.inputs, graph.outputs, graph.input_sizes, graph.body, graph.weights};
    std::vector<ValueId> chosen = values_from(graph.inputs.size(), graph.weights.size());
    chosen.insert(chosen.end(), changed.packed.begin(), changed.packed.end());
    return with_values_as_weights(graph, changed.program, chosen, device);
}

}  // namespace fusile::transforms
