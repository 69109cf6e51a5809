#pragma once

#include "import/onnx/model.hpp"

namespace fusile::onnx {

/// A line for each op, attribute and type that the model needs and Fusile lacks, with the places
/// that need it. Throws FileError if its functions go past the limits.
std::vector<std::string> find_unsupported(const Model& model);

}  // namespace fusile::onnx
