// Shape inference: what each primitive asks of its operands, and the types of its results.
#pragma once

#include <span>
#include <vector>

#include "graph/ir/primitive.hpp"

namespace fusile::graph {

/// LAPACK counts elements, and its workspace of several times as many, in 32 bits.
inline constexpr std::int64_t max_factor_elements = 1 << 28;

/// The results' types. What the operands leave open, as a reshape's shape and a cast's dtype are,
/// comes from `stated`. Throws an Error with the cause, but not the op's name.
///
/// A condition on symbolic sizes that no proof settles becomes a guard, if there are Assumptions.
/// Otherwise it passes, and must be checked again at the sizes of a run.
std::vector<TensorType> infer(const Primitive& primitive, std::span<const TensorType> operands,
                              std::span<const TensorType> stated);

/// Throws unless the lists agree, in the same way. `what` names one item of `given`.
void require_same_types(const char* what, std::span<const TensorType> wanted,
                        std::span<const TensorType> given);

/// "float32[batch, 784]".
std::string to_string(const TensorType& type);

}  // namespace fusile::graph
