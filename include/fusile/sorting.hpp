// Sorting and searching. Every sort is stable and puts NaN last, in either direction. Complex
// numbers go by their real parts, and then by their imaginary ones. Positions are int64.
#pragma once

#include <cstdint>

#include <fusile/tree.hpp>

namespace fusile {

struct SortOptions {
    bool descending = false;
};

Tensor sort(const Operand& x, Axis axis = -1, SortOptions options = {});
Tensor argsort(const Operand& x, Axis axis = -1, SortOptions options = {});

struct TopKOptions {
    /// Off, the least are taken.
    bool largest = true;
};

struct TopK {
    Tensor values;
    Tensor indices;
    FUSILE_TREE(values, indices)
};

/// The first `k` of the sorted values, the most extreme first. A long row is not sorted for it.
TopK top_k(const Operand& x, const Dim& k, Axis axis = -1, TopKOptions options = {});

/// Puts element `kth` where a sort would, after all that are less and before all that are greater.
/// The less, the equal and the greater each keep their order.
Tensor partition(const Operand& x, const Dim& kth, Axis axis = -1);
Tensor argpartition(const Operand& x, const Dim& kth, Axis axis = -1);

/// Which side of its equals a value goes.
enum class Side : std::uint8_t { left, right };

struct SearchOptions {
    Side side = Side::left;
};

/// Where each of `values` would go in `sorted`, which has one axis and ascends.
Tensor searchsorted(const Operand& sorted, const Operand& values, SearchOptions options = {});

/// Whether each of `values` equals any element of `among`.
Tensor isin(const Operand& values, const Operand& among);

// The distinct values of all elements, sorted. Each NaN is distinct. How many there are decides the
// shapes, so these evaluate `x` and wait.

struct UniqueAll {
    Tensor values;
    Tensor indices;          ///< where each first occurs in the flattened `x`
    Tensor inverse_indices;  ///< for each element of `x`, its place in `values`
    Tensor counts;
    FUSILE_TREE(values, indices, inverse_indices, counts)
};

struct UniqueCounts {
    Tensor values;
    Tensor counts;
    FUSILE_TREE(values, counts)
};

struct UniqueInverse {
    Tensor values;
    Tensor inverse_indices;
    FUSILE_TREE(values, inverse_indices)
};

UniqueAll unique_all(const Operand& x);
UniqueCounts unique_counts(const Operand& x);
UniqueInverse unique_inverse(const Operand& x);
Tensor unique_values(const Operand& x);

}  // namespace fusile
