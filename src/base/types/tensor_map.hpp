#pragma once

namespace fusile {

inline constexpr int max_tensor_maps = 8;

/// Describes a buffer of 16-bit elements to Hopper's TMA, which copies boxes of it to shared
/// memory. Its sizes are int64 arguments of the launch, in elements and with the last axis first:
/// an offset, the extents, and then the strides of all axes but the last.
struct TensorMap {
    static constexpr int max_rank = 5;
    static constexpr int max_box_rows = 256;
    static constexpr int box_columns = 64;

    int buffer = 0;
    int rank = 0;  // if no copy uses it
    int box_rows = 0;
    int first_argument = 0;

    int offset_argument() const noexcept { return first_argument; }
    int extent_argument(int axis) const noexcept { return first_argument + 1 + axis; }
    int stride_argument(int axis) const noexcept { return first_argument + rank + axis; }

    friend bool operator==(const TensorMap&, const TensorMap&) = default;
};

}  // namespace fusile
