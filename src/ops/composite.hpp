// Defining and calling the ops that a graph keeps whole (see graph/ir/composite.hpp).
#pragma once

#include <span>

#include "api/call.hpp"
#include "base/types/target.hpp"

namespace fusile {

/// A composite op on its operands.
struct Application {
    const Call& call;
    const graph::Composite& composite;
    std::span<const Tensor> operands;
    /// What it is decomposed for. Without one, the decomposition must suit every target, and be
    /// made of ops whose derivatives are right.
    const Target* target = nullptr;

    template <class T>
    const T& get(std::string_view attribute) const {
        return composite.get<T>(attribute);
    }
    const Tensor& operator[](std::size_t operand) const { return operands[operand]; }
};

/// Keeps the op whole, unless a transform needs the rules of its parts or an operand is empty.
Tensor add_composite(const Call& call, graph::Composite composite,
                     std::span<const Tensor> operands);

/// The type of the first operand, which must be a real float.
graph::TensorType same_floats(const Application& x);

/// Throws TypeError unless the operand has just this dtype.
void require_dtype(const Call& call, const Tensor& operand, DType dtype);

inline bool always_stored(const Application& /*x*/) { return true; }

}  // namespace fusile
