// Buffers in shared memory, from which terms are read back rather than computed again.
#pragma once

#include <optional>
#include <vector>

#include "loops/lower/combine.hpp"
#include "loops/lower/loop_emitter.hpp"

namespace fusile::loops {

/// Holds a term's values along one loop. A step loads or stores one tuple for each of its slots.
class SharedBuffer {
public:
    /// Gives a slot's index in the buffer. A pack must start at a multiple of its size.
    using Place = std::function<lang::Expr(const Slot&)>;

    SharedBuffer(const std::vector<DType>& dtypes, std::int64_t length, Loop loop, Place place);

    Loop loop() const { return loop_; }
    std::vector<Tuple> load(const Step& step) const;
    void store(const Step& step, const std::vector<Tuple>& tuples) const;

private:
    using Visit =
        std::function<void(int first_slot, int width, lang::Expr index, lang::Expr enabled)>;

    void for_each_access(const Step& step, DType dtype, const Visit& visit) const;

    std::vector<lang::Array> arrays_;
    std::int64_t length_;
    Loop loop_;
    Place place_;
};

/// The bytes of shared memory that all of a kernel's shared buffers may take.
std::int64_t shared_buffer_budget(const Target& target);

/// Chooses which terms of a row to cache between passes. A GPU caches the loads. A CPU, whose own
/// cache has those, caches the costliest term.
std::vector<int> terms_to_cache(const Nest& nest, const LoopMapping& row, const Target& target);

/// The number of elements to reserve for a cached row. Many row lengths get the same answer, so
/// that they share a kernel.
std::int64_t cached_row_length(const LoopMapping& row, DType dtype, const Target& target);

}  // namespace fusile::loops
