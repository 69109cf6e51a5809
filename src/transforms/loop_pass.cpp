#include "transforms/loop_pass.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "base/sizes/estimate.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

using graph::is;

// A larger value would hold much memory for the whole loop, as unpacked weights would.
constexpr double max_hoisted_bytes = 1 << 20;
// Computing this many elements in vain takes about as long as a branch on the host.
constexpr double max_speculated_elements = 1 << 16;
// An unrolled inner loop may add this many ops to the body.
constexpr std::int64_t max_unrolled_operations = 256;

// Whether it only computes, so that running it early or in vain does no harm.
bool is_harmless(const graph::Primitive& primitive) {
    if (const auto* map = std::get_if<graph::Map>(&primitive)) return !map->function->has_loops;
    if (const auto* composite = std::get_if<graph::Composite>(&primitive))
        return !composite->is_stored;
    return is_view(primitive) ||
           is<graph::Parameter, graph::Input, graph::Constant, graph::Iota, graph::Elementwise,
              graph::Detach, graph::Pad, graph::Concat, graph::Reduce, graph::Matmul>(primitive);
}

bool is_worth_speculating(const graph::Cond& cond) {
    Estimate elements = 0;
    for (const graph::SubgraphPtr& branch : cond.branches) {
        const graph::Program& program = branch->program;
        for (const graph::Operation& operation : program.operations) {
            if (!is_harmless(operation.primitive)) return false;
            if (is<graph::Matmul, graph::Reduce>(operation.primitive))
                elements += program.type(operation.operands[0]).size() *
                            program.type(operation.first_result).size();
            else if (!operation.operands.empty() && !is_view(operation.primitive))
                elements += program.type(operation.first_result).size();
        }
        for (const graph::ValueId output : program.outputs) elements += program.type(output).size();
    }
    return elements <= max_speculated_elements;
}

Tensors selected(const Step& step) {
    const auto& branches = step.as<graph::Cond>().branches;
    const Tensors captured = tail(step.operands, 1);
    Tensors results = replay(*branches[0], captured);
    const Tensors others = replay(*branches[1], captured);
    for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = where(step.operands[0], results[i], others[i]);
    return results;
}

bool is_worth_unrolling(const graph::ScanLoop& loop) {
    const graph::Program& body = loop.body->program;
    const auto is_harmless_op = [](const graph::Operation& x) { return is_harmless(x.primitive); };
    return std::ssize(body.outputs) == loop.carried && !loop.length.is_symbolic() &&
           std::ranges::all_of(body.operations, is_harmless_op) &&
           loop.length.value() <= max_unrolled_operations / std::ssize(body.operations);
}

Tensors unrolled(const Step& step) {
    const auto& loop = step.as<graph::ScanLoop>();
    Pieces pieces(step.operands);
    Tensors state = pieces.next(loop.carried);
    const Tensors scanned = pieces.next(loop.scanned);
    const Tensors captured = pieces.rest();
    const std::int64_t length = loop.length.value();
    for (std::int64_t pass = 0; pass < length; ++pass) {
        for (const Tensor& x : scanned)
            state.push_back(
                squeeze(narrow(x, 0, loop.is_reversed ? length - 1 - pass : pass, 1), 0));
        state = replay(*loop.body, joined(state, captured));
    }
    return state;
}

Tensors results_of(Step& step) {
    if (const auto* cond = std::get_if<graph::Cond>(&step.primitive);
        cond && is_worth_speculating(*cond))
        return selected(step);
    if (const auto* loop = std::get_if<graph::ScanLoop>(&step.primitive);
        loop && is_worth_unrolling(*loop))
        return unrolled(step);
    return step.results();
}

// By value: whether a pass would store it, as it does a reduction, a product and a product's
// factors.
Flags stored_values(const graph::Program& body) {
    Flags is_stored(body.values.size());
    for (const graph::Operation& operation : body.operations) {
        if (is<graph::Reduce, graph::Matmul>(operation.primitive))
            std::fill_n(is_stored.begin() + operation.first_result, operation.result_count, true);
        if (!is<graph::Matmul>(operation.primitive)) continue;
        for (graph::ValueId factor : operation.operands) {
            while (is_view(body.producer(factor).primitive))
                factor = body.producer(factor).operands[0];
            is_stored[factor] = !body.producer(factor).operands.empty();
        }
    }
    return is_stored;
}

}  // namespace

LoopPass::LoopPass(const graph::Subgraph& body, std::size_t changing, Tensors captured)
    : body_(body), captured_(std::move(captured)), hoisted_(joined(Tensors(changing), captured_)) {
    const graph::Program& program = body.program;
    const Flags none(program.values.size());
    // Nothing runs until it is used, so all that could be hoisted is replayed.
    for (auto number = static_cast<int>(hoisted_.size()); number < std::ssize(program.operations);
         ++number) {
        const graph::Operation& operation = program.operations[number];
        const auto is_known = [&](graph::ValueId operand) { return hoisted_[operand].has_value(); };
        if (is_harmless(operation.primitive) && std::ranges::all_of(operation.operands, is_known))
            std::ranges::copy(Step(body, number, hoisted_, none).results(),
                              std::back_inserter(hoisted_));
        hoisted_.resize(operation.first_result + operation.result_count);
    }
    const Flags is_stored = stored_values(program);
    for (graph::ValueId value = 0; value < std::ssize(hoisted_); ++value) {
        if (!is_stored[value] || Estimate(program.type(value).bytes()) > max_hoisted_bytes)
            hoisted_[value] = {};
    }
}

Tensors LoopPass::operator()(const Tensors& changing) const {
    const graph::Program& program = body_.program;
    const Flags none(program.values.size());
    Tensors values = joined(changing, captured_);
    for (auto number = static_cast<int>(values.size()); number < std::ssize(program.operations);
         ++number) {
        Step step(body_, number, values, none);
        for (const Tensor& result : results_of(step)) {
            const Tensor& hoisted = hoisted_[values.size()];
            values.push_back(hoisted.has_value() ? hoisted : result);
        }
    }
    return outputs_among(body_, values);
}

}  // namespace fusile::transforms
