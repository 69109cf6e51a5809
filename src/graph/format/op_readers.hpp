// From the ops of a file to today's primitives. When a primitive changes, its reader changes, and
// the file stays as it is.
#pragma once

#include <span>

#include "graph/format/public_ops.hpp"
#include "graph/format/size_table.hpp"

namespace fusile::graph_format {

/// What ops refer to by position.
struct Tables {
    SizeReader sizes;
    std::vector<FunctionPtr> functions = {};
    std::vector<std::shared_ptr<const graph::UserKernel>> kernels = {};
};

/// An op with no body, while it is being read.
struct OpRecord {
    Record& record;
    const Tables& tables;
    std::span<const graph::TensorType> operands;
    std::span<const graph::TensorType> stated;  // at least one
};

/// Checks the attributes by themselves. `graph::infer` checks them against the operands.
graph::Primitive read_primitive(const Field& name, const OpRecord& op);

/// All that `read_primitive` knows.
std::vector<std::string_view> primitive_names();

}  // namespace fusile::graph_format
