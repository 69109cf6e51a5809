// Reading a value while a derivative traces it: its ops are added again, on the arguments' values.

#include <unordered_map>

#include "api/tracing.hpp"
#include "transforms/step.hpp"

namespace fusile {

Tensor readable(const Tensor& x) {
    if (!node_of(x)->is_traced()) return x;
    const OutsideTraces outside;
    // Traced nodes are never evaluated, so their operands do not change under this walk.
    std::unordered_map<const graph::Node*, transforms::Tensors> copies;
    for (std::vector<const graph::Node*> path{node_of(x).get()}; !path.empty();) {
        const graph::Node& node = *path.back();
        // Only a derivative's parameters have values, and a collective must not run twice.
        if (node.operands().empty() || communicates(node.primitive())) refuse_to_read(node);
        transforms::Tensors operands;
        for (const auto& [operand, result] : node.operands()) {
            if (!operand->is_traced()) {
                operands.push_back(tensor_of(operand, result));
            } else if (const auto copy = copies.find(operand.get()); copy != copies.end()) {
                operands.push_back(copy->second[result]);
            } else {
                path.push_back(operand.get());
                break;
            }
        }
        if (operands.size() < node.operands().size()) continue;
        copies[&node] = graph::is<graph::Parameter>(node.primitive())
                            ? operands
                            : transforms::add_primitive(Call(node.origin()), node.primitive(),
                                                        operands, node.types(), node.device());
        path.pop_back();
    }
    return copies.at(node_of(x).get())[result_of(x)];
}

}  // namespace fusile
