#include "transforms/flatten.hpp"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "api/capture.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile::transforms {
namespace {

using graph::Node;

class Flattener {
public:
    Flattener(const Call& call, graph::TraceId trace, const Tensors& parameters)
        : call_(call), trace_(trace), inputs_(parameters) {
        for (const Tensor& x : parameters)
            input_numbers_.emplace(Key{node_of(x).get(), 0}, input_numbers_.size());
    }

    Closure run(const std::vector<Tensors>& outputs, const std::vector<Tensors>& effects) {
        const std::size_t parameters = inputs_.size();
        const std::lock_guard lock(graph_mutex());
        std::vector<std::vector<const Node*>> orders;
        for (std::size_t i = 0; i < outputs.size(); ++i)
            orders.push_back(walk_from(joined(effects[i], outputs[i])));
        Closure closure{{}, tail(inputs_, parameters)};
        for (std::size_t i = 0; i < outputs.size(); ++i)
            closure.graphs.push_back(lay_flat(orders[i], outputs[i]));
        return closure;
    }

private:
    using Key = std::pair<const Node*, int>;

    // A constant that was made outside is taken in too, or it would have to be stored.
    bool is_inside(const Node& node) const {
        if (node.level() > trace_) refuse_escaped(node);
        if (node.is_evaluated() || input_numbers_.contains({&node, 0})) return false;
        return node.level() == trace_ || node.birth() >= trace_ ||
               (!node.is_traced() && graph::is<graph::Constant, graph::Iota>(node.primitive()));
    }

    [[noreturn]] void refuse_escaped(const Node& node) const {
        fail<ValueError>(
            "{}: the result of {} at {} has escaped from the function in which it was traced; "
            "return it from there, "
            "or pass it as an argument",
            call_.op(), node.origin().op, to_string(node.origin().site));
    }

    // A depth-first search with an explicit stack, so that a deep graph cannot overflow the call
    // stack.
    std::vector<const Node*> walk_from(const Tensors& outputs) {
        std::vector<const Node*> order;
        std::unordered_set<const Node*> seen;
        std::vector<std::pair<const Node*, std::size_t>> path;
        const auto reach = [&](const NodePtr& node, int result) {
            if (!is_inside(*node)) {
                if (input_numbers_.emplace(Key{node.get(), result}, inputs_.size()).second)
                    inputs_.push_back(tensor_of(node, result));
            } else if (seen.insert(node.get()).second) {
                path.emplace_back(node.get(), 0);
            }
        };
        for (const Tensor& output : outputs) {
            reach(node_of(output), result_of(output));
            while (!path.empty()) {
                const Node* node = path.back().first;
                if (const std::size_t next = path.back().second++; next < node->operands().size()) {
                    reach(node->operands()[next].node, node->operands()[next].result);
                } else {
                    order.push_back(node);
                    path.pop_back();
                }
            }
        }
        return order;
    }

    graph::SubgraphPtr lay_flat(const std::vector<const Node*>& order,
                                const Tensors& outputs) const {
        auto flat = std::make_shared<graph::Subgraph>();
        for (const Tensor& x : inputs_) {
            flat->program.add(graph::Input{}, {}, {type_of(x)}, node_of(x)->origin());
            flat->devices.push_back(context_of(x.device()).unleased_device());
        }
        std::unordered_map<const Node*, graph::ValueId> first_results;
        const auto value_of = [&](const NodePtr& node, int result) {
            const auto found = first_results.find(node.get());
            return found != first_results.end() ? found->second + result
                                                : input_numbers_.at({node.get(), result});
        };
        for (const Node* node : order) {
            std::vector<graph::ValueId> operands;
            for (const graph::Edge& edge : node->operands())
                operands.push_back(value_of(edge.node, edge.result));
            first_results[node] = flat->program.add(node->primitive(), std::move(operands),
                                                    node->types(), node->origin());
            flat->devices.push_back(context_of(node->device()).unleased_device());
        }
        for (const Tensor& x : outputs)
            flat->program.outputs.push_back(value_of(node_of(x), result_of(x)));
        return flat;
    }

    const Call& call_;
    graph::TraceId trace_;
    Tensors inputs_;
    std::map<Key, graph::ValueId> input_numbers_;
};

}  // namespace

Closure flatten(const Call& call, graph::TraceId trace, const Tensors& parameters,
                const std::vector<Tensors>& outputs, const std::vector<Tensors>& effects) {
    return Flattener(call, trace, parameters).run(outputs, effects);
}

}  // namespace fusile::transforms
