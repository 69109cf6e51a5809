// Attention, both as a routine and in plain ops. The operands are graph::Attention's, with any
// leading axes that broadcast.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// In whichever form suits the sizes and the device.
Tensor attend(const Call& call, const graph::Attention& attention, std::vector<Tensor> operands);

/// Stores the scores, and is made of ops that have rules of their own.
Tensor attend_in_steps(const Call& call, const graph::Attention& attention,
                       const std::vector<Tensor>& operands);

/// Of the scores. Throws ShapeError unless the queries and the keys fit together.
Shape shape_of_scores(const Call& call, const Tensor& queries, const Tensor& keys);

}  // namespace fusile
