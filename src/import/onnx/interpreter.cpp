#include "import/onnx/interpreter.hpp"

#include <algorithm>

#include <fusile/interrupts.hpp>

#include "api/call.hpp"
#include "base/types/error.hpp"
#include "import/onnx/ops/table.hpp"

namespace fusile::onnx {
namespace {

// Throws the error in hand again, as the same class, with the node's name before its message.
[[noreturn]] void blame(const Node& node) {
    const auto text = [&](std::string_view why) {
        if (why.starts_with(node.op + ": ")) why.remove_prefix(node.op.size() + 2);
        why = why.substr(0, why.rfind(" (at node:"));  // the label says more than the number
        return fmt::format("{} at {}: {}", node.op, node.label(), why);
    };
    try {
        throw;
    } catch (const Untraceable& error) {
        throw Untraceable(text(error.what()));
    } catch (const ShapeError& error) {
        throw ShapeError(text(error.what()));
    } catch (const ValueError& error) {
        throw ValueError(text(error.what()));
    } catch (const TypeError& error) {
        throw TypeError(text(error.what()));
    } catch (const std::out_of_range&) {
        throw ShapeError(text("an input has too few axes or elements"));
    }
}

// Only ops that move elements take narrow ones without saying what they give.
void keep_narrow_type(const Values& inputs, Values& results) {
    if (inputs.empty() || !inputs[0].was_given_type() || !inputs[0].type().is_narrow()) return;
    for (Value& result : results) {
        if (result.is_array() && !result.was_given_type() && result.dtype() == inputs[0].dtype())
            result = result.with_type(inputs[0].type());
    }
}

}  // namespace

Value Scope::value_of(const Constant& constant) const {
    const Value value = constant.weight ? run_.weights[*constant.weight] : constant.known;
    return value.with_type(ElementType::numbered(constant.type));
}

Values Scope::call(const Body& body, const Values& inputs) const {
    Scope inner(run_);
    inner.opsets_ = opsets_;
    inner.of_call_ = of_call_;
    inner.outer_ = this;
    inner.depth_ = depth_ + 1;
    return inner.execute(body, inputs);
}

Values Scope::call(const Function& function, Attributes attributes, Values inputs) const {
    attributes.insert(function.defaults.begin(), function.defaults.end());
    inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
    Scope inner(run_);
    inner.opsets_ = &function.opsets;
    inner.of_call_ = &attributes;
    inner.depth_ = depth_ + 1;
    return inner.execute(function.body, inputs);
}

Values Scope::execute(const Body& body, const Values& inputs) {
    if (depth_ > max_nesting + 1) fail<ValueError>("its graphs nest over {} deep", max_nesting);
    if (inputs.size() != body.inputs.size())
        fail<ValueError>("its body takes {} inputs, and gets {}", body.inputs.size(),
                         inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) values_[body.inputs[i].name] = inputs[i];
    for (const Constant& constant : body.initializers) values_[constant.name] = value_of(constant);
    for (const Node& node : body.nodes) {
        InterruptScope::poll();
        if (run_.is_export && ++run_.nodes > max_items) throw Untraceable("it runs too many nodes");
        try {
            Values results = execute(node);
            for (std::size_t i = 0; i < node.outputs.size(); ++i) {
                if (node.outputs[i].empty()) continue;
                if (i >= results.size()) fail<ValueError>("Fusile lacks its output {}", i + 1);
                values_[node.outputs[i]] = std::move(results[i]);
            }
        } catch (...) {
            blame(node);
        }
        // A tensor that is still held would be stored when something is read.
        for (const std::string& name : node.last_uses) values_.erase(name);
    }
    Values outputs;
    for (const Port& output : body.outputs) outputs.push_back((*this)[output.name]);
    return outputs;
}

Values Scope::execute(const Node& node) const {
    Values inputs;
    for (const std::string& name : node.inputs)
        inputs.push_back(name.empty() ? Value() : (*this)[name]);
    const Attributes own = of_call_ != nullptr ? resolved(node.attributes) : Attributes();
    const Attributes& attributes = of_call_ != nullptr ? own : node.attributes;
    const auto function = run_.model.functions.find(node.op);
    if (function != run_.model.functions.end()) return call(function->second, attributes, inputs);

    const Op& op = *find_op(node.op);
    const Call named(graph::Origin{op.name, {"node", node.number}, numerics()});
    Values results = op.translate({node, attributes, inputs, *this});
    keep_narrow_type(inputs, results);
    return results;
}

Attributes Scope::resolved(const Attributes& attributes) const {
    Attributes all;
    for (const auto& [name, attribute] : attributes) {
        if (attribute.reference.empty()) {
            all[name] = attribute;
        } else if (of_call_->contains(attribute.reference)) {
            all[name] = of_call_->at(attribute.reference);
        }
    }
    return all;
}

const Value& Scope::operator[](std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
        const auto found = scope->values_.find(name);
        if (found != scope->values_.end()) return found->second;
    }
    fail<ValueError>("nothing defines '{:.60}'", name);
}

}  // namespace fusile::onnx
