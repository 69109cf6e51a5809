// Reading and updating by integer indices. Negative indices count from the end. One out of range
// touches no memory, and reading the result throws IndexError.
#pragma once

#include <optional>

#include <fusile/tensor.hpp>

namespace fusile {

/// The entries of `x` at `indices` along `axis`, which the axes of `indices` replace.
/// Without an axis, `x` is flattened first. `indices` may be one host integer.
Tensor take(const Operand& x, const Operand& indices, std::optional<int> axis = {});

/// `x` with `values` added at `indices` along `axis`; duplicates accumulate.
/// `values` broadcasts to the shape of `take(x, indices, axis)`, and must not need a wider dtype.
Tensor index_add(const Operand& x, const Operand& indices, const Operand& values, int axis = 0);

}  // namespace fusile
