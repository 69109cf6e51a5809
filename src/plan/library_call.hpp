// Work that a vendor's library may do in place of a kernel. Each call reads two buffers and writes
// a third.
#pragma once

#include <cstdint>
#include <variant>

#include "base/types/convolution.hpp"
#include "base/types/dtype.hpp"

namespace fusile::runtime {

/// Where a batch of matrices lies in its buffer, in elements. Either its rows or its columns are
/// contiguous, and they do not overlap.
struct Matrices {
    std::int64_t offset = 0;
    std::int64_t batch_stride = 0;
    std::int64_t line_stride = 0;  // from one contiguous row or column to the next
    bool is_column_major = false;
};

struct MatmulCall {
    DType dtype = float32;
    std::int64_t batches = 1;
    std::int64_t rows = 1;
    std::int64_t columns = 1;
    std::int64_t depth = 1;
    Matrices left;
    Matrices right;
    bool may_use_tf32 = false;
    bool flushes_subnormals = false;

    Matrices result() const { return {0, rows * columns, columns, false}; }
};

struct ConvCall {
    DType dtype = float32;
    Convolution shape;
    bool may_use_tf32 = false;
};

using LibraryCall = std::variant<MatmulCall, ConvCall>;

}  // namespace fusile::runtime
