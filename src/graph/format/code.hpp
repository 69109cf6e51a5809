// Lambdas and kernels in a file, as kernel IR. An instruction's number is its place in the order of
// the text, and the readers verify all that the passes and the back ends rely on.
#pragma once

#include <memory>

#include "graph/format/fields.hpp"
#include "graph/ir/user_kernel.hpp"
#include "kernel/ir/function.hpp"

namespace fusile::graph_format {

Json to_json(const ir::Function& function);
std::shared_ptr<const ir::Function> read_function(const Field& field);

/// Of portable kernels.
Json to_json(const graph::UserKernel& kernel);
std::shared_ptr<const graph::UserKernel> read_kernel(const Field& field);

/// Apart from the scalar ops.
std::vector<std::string_view> instruction_names();

}  // namespace fusile::graph_format
