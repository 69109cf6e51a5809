#include "schedule/flops.hpp"

#include <algorithm>
#include <map>

namespace fusile::schedule {
namespace {

// Casts, comparisons and selections do not count.
bool is_flop(ir::Op op, DType dtype) {
    return ir::info(op).signature == ir::Signature::same && ir::accepts(ir::Domain::inexact, dtype);
}

int flops_per_element(const graph::Primitive& primitive, DType dtype) {
    if (const auto* elementwise = std::get_if<graph::Elementwise>(&primitive))
        return is_flop(elementwise->op, dtype) ? 1 : 0;
    if (const auto* scatter = std::get_if<graph::Scatter>(&primitive))
        return scatter->merge != graph::Merge::replace && is_flop(ir::Op::add, dtype) ? 1 : 0;
    const ir::Function* function = graph::function_of(primitive);
    if (function == nullptr) return 0;
    return static_cast<int>(
        std::ranges::count_if(function->body.instructions, [](const ir::Instruction& x) {
            return x.kind == ir::Kind::apply && is_flop(x.op, x.dtype);
        }));
}

// Each of its matrix products has a row for each query and a column for each key.
Estimate attention_products(const graph::Attention& attention, const Dims& queries,
                            const Dims& keys, const Dim& features) {
    return Estimate(queries[0] * queries[1] * queries[2]) * keys[2] * features *
           (attention.is_causal ? 0.5 : 1);
}

Estimate multiply_adds(const graph::Program& program, const graph::Operation& operation) {
    const auto shape = [&](int operand) { return program.type(operation.operands[operand]).shape; };
    const graph::TensorType& result = program.type(operation.first_result);
    if (!is_flop(ir::Op::add, result.dtype)) return 0;
    if (graph::is<graph::Matmul>(operation.primitive))
        return Estimate(result.size()) * shape(0).back();
    if (const auto* conv = std::get_if<graph::Conv>(&operation.primitive)) {
        const graph::ConvShape& x = conv->shape;
        Estimate count = x.images * x.groups * x.inputs_per_group * x.outputs_per_group;
        for (const auto& axis : x.axes)
            count *= axis.window * (x.is_transposed ? axis.input : axis.output);
        return count;
    }
    if (const auto* attention = std::get_if<graph::Attention>(&operation.primitive))
        return attention_products(*attention, shape(0), shape(1), shape(0)[3] + shape(2)[3]);
    if (const auto* vjp = std::get_if<graph::AttentionVjp>(&operation.primitive))
        return attention_products(vjp->attention, shape(0), shape(1),
                                  3 * shape(0)[3] + 2 * shape(2)[3]);
    return 0;
}

// By value, an upper bound on the share of its elements that these ops need. An op that is inlined
// under a slice or a gather is computed only where it is read.
std::map<graph::ValueId, double> shares_needed(const graph::Program& program,
                                               std::span<const int> operations) {
    const auto size_of = [&](graph::ValueId value) {
        return static_cast<double>(example_of(program.type(value).size()));
    };
    std::map<graph::ValueId, double> shares;
    for (std::size_t i = operations.size(); i-- > 0;) {
        const graph::Operation& reader = program.operations[operations[i]];
        const double own = shares.try_emplace(reader.first_result, 1).first->second;
        const bool reads_one_for_each =
            graph::is_view(reader.primitive) ||
            graph::is<graph::Gather, graph::Pad, graph::Concat>(reader.primitive);
        for (const graph::ValueId operand : reader.operands) {
            const double ratio =
                reads_one_for_each ? size_of(reader.first_result) / size_of(operand) : 1;
            shares[operand] = std::min(1.0, shares[operand] + own * ratio);
        }
    }
    return shares;
}

}  // namespace

Estimate flops_of(const graph::Program& program, std::span<const int> operations) {
    const std::map<graph::ValueId, double> shares = shares_needed(program, operations);
    Estimate flops = 0;
    // Most ops of a kernel have one size, so this keeps a symbolic sum short.
    std::map<Dim, double, SizeOrder> by_size;
    for (const int number : operations) {
        const graph::Operation& operation = program.operations[number];
        const graph::ValueId result = operation.first_result;
        if (const int each = flops_per_element(operation.primitive, program.type(result).dtype);
            each > 0) {
            by_size[program.type(operation.operands.back()).size()] += each * shares.at(result);
        } else if (graph::is<graph::Matmul, graph::Conv, graph::Attention, graph::AttentionVjp>(
                       operation.primitive)) {
            flops += 2 * multiply_adds(program, operation);
        }
    }
    for (const auto& [size, each] : by_size) flops += Estimate(size) * each;
    return flops;
}

}  // namespace fusile::schedule
