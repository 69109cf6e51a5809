// Goes through a model's nodes, and calls the library's ops for each. While the model is exported,
// that is its trace. Otherwise the ops are lazy as always, and a node that needs a value runs what
// is pending.
#pragma once

#include <unordered_map>

#include <fusile/error.hpp>

#include "import/onnx/model.hpp"

namespace fusile::onnx {

/// What a node needs comes only when the model runs, so it cannot be traced.
class Untraceable : public ValueError {
public:
    using ValueError::ValueError;
};

/// One pass through a model.
struct Run {
    bool is_tracing() const { return is_export || traced_bodies > 0; }

    const Model& model;
    const std::vector<Tensor>& weights;
    /// Empty while exporting, unless the user gave one.
    std::optional<std::uint64_t> seed = {};
    bool is_export = false;
    /// Whether a slice to a symbolic end is taken to lie within its axis, which a call then checks.
    bool trusts_slices = false;

    int traced_bodies = 0;  // that are open, and will run any number of times
    std::int64_t draws = 0;
    std::int64_t nodes = 0;
};

/// The names of one graph or function.
class Scope {
public:
    explicit Scope(Run& run) : run_(run), opsets_(&run.model.opsets) {}

    Run& run() const { return run_; }
    std::int64_t opset() const { return opsets_->at(""); }
    Value value_of(const Constant& constant) const;

    /// Runs a graph that sees this scope's names.
    Values call(const Body& body, const Values& inputs) const;

private:
    Values execute(const Body& body, const Values& inputs);
    Values execute(const Node& node) const;
    Values call(const Function& function, Attributes attributes, Values inputs) const;
    Attributes resolved(const Attributes& attributes) const;
    const Value& operator[](std::string_view name) const;

    Run& run_;
    const Opsets* opsets_;
    const Attributes* of_call_ = nullptr;  // inside a function
    const Scope* outer_ = nullptr;
    int depth_ = 0;
    std::unordered_map<std::string_view, Value> values_;
};

}  // namespace fusile::onnx
