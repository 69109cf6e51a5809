// Attention and its gradients by the plain formulas, with a bound on each element's error.
#pragma once

#include "support/reference.hpp"

namespace fusile::reference {

/// Each array is (heads, length, features).
struct AttentionProblem {
    Array queries;
    Array keys;
    Array values;
    Array cotangent;
    Real scale = 1;
    /// (queries, keys). It is added to the scores, and minus infinity hides a key.
    Array offsets;
    /// Tensor cores take the weights and the scores' gradients in the operands' dtype.
    bool narrows_backward = false;
};

struct Bounded {
    Array array;
    std::vector<Real> bounds;
};

struct AttentionResults {
    Bounded output;
    Bounded query_gradient;
    Bounded key_gradient;
    Bounded value_gradient;
};

AttentionResults attention(const AttentionProblem& problem);

}  // namespace fusile::reference
