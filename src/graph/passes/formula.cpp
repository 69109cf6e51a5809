#include "graph/passes/formula.hpp"

#include <array>

namespace fusile::graph {
namespace {

template <class ValueOf>
Number evaluate_on(ir::Op op, DType dtype, const std::vector<Formula>& operands,
                   const ValueOf& value_of) {
    std::array<Number, 3> values;
    for (std::size_t i = 0; i < operands.size(); ++i) values[i] = value_of(operands[i]);
    return ir::evaluate(op, {values.data(), operands.size()}, dtype);
}

Formula in_float64(const Formula& x) { return Formula::apply(ir::Op::cast, float64, {x}); }

}  // namespace

Formula::Formula(Number literal) : Formula(Node{literal}) {}

Formula Formula::scalar(int number, Number example) { return Formula(Node{example, number}); }

Formula Formula::size(const Dim& size) {
    return Formula(Node{.example = Number::from(example_of(size), int64), .size = size});
}

Formula Formula::apply(ir::Op op, DType dtype, std::vector<Formula> operands) {
    if (op == ir::Op::cast && operands[0].node_->example.dtype == dtype) return operands[0];
    const Number example =
        evaluate_on(op, dtype, operands, [](const Formula& x) { return x.node_->example; });
    return Formula(Node{.example = example, .op = op, .operands = std::move(operands)});
}

Formula Formula::of(ir::Op op, const Formula& a, const Formula& b) {
    return apply(op, ir::result_dtype(op, std::array{float64, float64}),
                 {in_float64(a), in_float64(b)});
}

Formula Formula::magnitude() const { return apply(ir::Op::abs, float64, {in_float64(*this)}); }

Formula Formula::is_near(const Formula& expected, double tolerance) const {
    return (*this - expected).magnitude().is_at_most(expected.magnitude() * tolerance);
}

Number Formula::evaluate(std::span<const std::uint64_t> scalars) const {
    const Node& node = *node_;
    if (node.scalar) return {node.example.dtype, scalars[*node.scalar]};
    if (node.operands.empty()) return node.example;
    return evaluate_on(node.op, node.example.dtype, node.operands,
                       [&](const Formula& x) { return x.evaluate(scalars); });
}

void Formula::for_each_leaf(const std::function<void(const Node&)>& visit) const {
    if (node_->operands.empty()) visit(*node_);
    for (const Formula& operand : node_->operands) operand.for_each_leaf(visit);
}

}  // namespace fusile::graph
