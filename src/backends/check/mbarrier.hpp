// What Hopper's mbarriers count, and which elements TMA copies.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/types/tensor_map.hpp"
#include "kernel/ir/tile_product.hpp"

namespace fusile::check {

/// An element that an instruction is copying to shared memory.
struct Copy {
    ir::Id id;
    std::int64_t index;
    std::uint64_t bits;
};

class Mbarrier {
public:
    explicit Mbarrier(std::int64_t arrivals) : arrivals_(arrivals), missing_(arrivals) {}

    /// Of the phase in progress.
    std::uint64_t parity() const { return parity_; }

    /// Returns false if the phase has had all its arrivals, and still waits for copies.
    bool arrive(std::int64_t announced_bytes) {
        if (missing_ == 0) return false;
        --missing_;
        bytes_ += announced_bytes;
        if (can_end_phase() && copies.empty()) end_phase();
        return true;
    }

    bool can_end_phase() const { return missing_ == 0 && bytes_ == 2 * std::ssize(copies); }

    /// Returns the copies that have to land now.
    std::vector<Copy> end_phase() {
        parity_ ^= 1;
        missing_ = arrivals_;
        bytes_ = 0;
        return std::exchange(copies, {});
    }

    std::vector<Copy> copies;

private:
    std::int64_t arrivals_;
    std::int64_t missing_;
    std::int64_t bytes_ = 0;
    std::uint64_t parity_ = 0;
};

inline bool is_aligned(const TensorMap& map, std::span<const std::uint64_t> arguments) {
    std::uint64_t edges = arguments[map.offset_argument()];
    for (int axis = 1; axis < map.rank; ++axis) {
        if (arguments[map.extent_argument(axis)] > 1) edges |= arguments[map.stride_argument(axis)];
    }
    return edges % ir::piece_columns == 0;
}

/// The index of an element of the box with this corner, unless it is outside the tensor.
inline std::optional<std::int64_t> place_in_tensor(const TensorMap& map,
                                                   std::span<const std::uint64_t> arguments,
                                                   std::span<const std::int64_t> corner,
                                                   int element) {
    std::uint64_t index = arguments[map.offset_argument()];
    for (int axis = 0; axis < map.rank; ++axis) {
        const std::uint64_t position =
            corner[axis] + (axis == 0   ? element % TensorMap::box_columns
                            : axis == 1 ? element / TensorMap::box_columns
                                        : 0);
        if (position >= arguments[map.extent_argument(axis)]) return std::nullopt;
        index += position * (axis == 0 ? 1 : arguments[map.stride_argument(axis)]);
    }
    return index;
}

}  // namespace fusile::check
