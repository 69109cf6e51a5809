// Attention, both as a template kernel and in plain ops. The operands are graph::Attention's, with
// any leading axes that broadcast.
#pragma once

#include "api/call.hpp"
#include "base/types/target.hpp"

namespace fusile {

struct AttentionShapes {
    /// Throws ShapeError unless the leading axes of the operands fit together.
    AttentionShapes(const Call& call, std::span<const Tensor> operands);

    Dims scores;
    Dims result;
};

/// In whichever form suits the target. Without one, as a graph::Attention wherever that can be.
Tensor attend(const Call& call, const graph::Attention& attention, std::vector<Tensor> operands,
              const Target* target);

bool suits_attention_kernel(const Dims& queries, const Dims& keys, const Dims& values,
                            const Target& target);

/// Stores the scores, and is made of ops that have rules of their own.
Tensor attend_in_steps(const Call& call, const graph::Attention& attention,
                       const std::vector<Tensor>& operands);

/// Likewise for all the results of a graph::Attention, and of a graph::AttentionVjp.
std::vector<Tensor> attend_with_statistics(const Call& call, const graph::Attention& attention,
                                           const std::vector<Tensor>& operands);
std::vector<Tensor> attention_vjp_in_steps(const Call& call, const graph::Attention& attention,
                                           const std::vector<Tensor>& operands);

}  // namespace fusile
