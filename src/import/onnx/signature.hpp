#pragma once

#include <fusile/onnx.hpp>

#include "import/onnx/model.hpp"

namespace fusile::onnx {

/// The inputs and outputs that a model declares, with the bounds that its user gave.
class Signature {
public:
    /// Throws ValueError for bounds on a size that the model lacks.
    Signature(const Body& graph, const OnnxOptions& options);

    const std::vector<Spec>& inputs() const { return inputs_; }
    const std::vector<Spec>& outputs() const { return outputs_; }

    /// Throws unless they fit. Like ONNX Runtime, it lets axes of one name differ, and be empty.
    void check(const std::vector<Tensor>& given) const;

private:
    Spec spec_of(const Port& port);
    Dim size_named(const std::string& name);

    const Body& graph_;
    std::map<std::string, DimBounds> bounds_;
    std::map<std::string, std::string> identifiers_;  // by the model's names
    std::map<std::string, Dim> sizes_;                // by those identifiers
    std::vector<Spec> inputs_;
    std::vector<Spec> outputs_;
};

}  // namespace fusile::onnx
