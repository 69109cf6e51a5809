// What follows from the transforms that map all of a nest's loops to blocks in registers, those of
// products, windows and small matrices: the room that they take, how long they loop, and when they
// are legal.
#pragma once

#include <optional>
#include <string_view>

#include "loops/schedule.hpp"

namespace fusile::loops {

inline bool is_blocked(const Schedule& schedule) {
    return schedule.has<Tensorise>() || schedule.has<SkinnyGemm>() || schedule.has<Slide>() ||
           schedule.has<RowPerThread>() || schedule.has<ComputeAtRows>();
}

/// The rest is for such a schedule.
Dim blocked_groups(const Schedule& schedule);
/// How many results a thread has at once, and an upper bound on its loop iterations on a GPU.
std::int64_t rows_in_a_block(const Schedule& schedule);
Dim blocked_iterations(const Nest& nest, const Schedule& schedule);
/// The first rule that it breaks, of those that are not every schedule's.
std::optional<std::string_view> check_blocking(const Nest& nest, const Schedule& schedule,
                                               const Target& target);

/// A long chain of additions loses accuracy, so a large K is summed in blocks, and the blocks' sums
/// are added in a tree, the cascade. Each level adds up 32 sums of the level below.
inline constexpr int cascade_bits = 5;
inline constexpr int cascade_radix = 1 << cascade_bits;

/// On a GPU the blocks are long enough to hide the cost of saving their partial sums.
inline constexpr int cascade_block_k = 512;
/// It is 0 where a sum is one chain.
int cascade_levels_on_gpu(const Schedule& schedule, DType dtype);

/// On a GPU this many neighbouring rows or columns stay together, so that shared memory is accessed
/// by vectors.
inline constexpr int quad = 4;
/// Rows in shared memory are padded, so that consecutive steps of K fall in different banks.
constexpr int pitch_in_shared(int length) { return length + quad; }

/// How a CPU divides `k` steps into panels, which are the blocks of its cascade.
struct Panels {
    Panels(const Tensorise& tiling, const Dim& k, DType dtype);

    Dim depth;
    int levels;
    /// The partial sums of this many rows stay in the second-level cache.
    std::int64_t max_strip_rows;
};

/// The length of a line of a patch, and how many elements all its lines take.
std::int64_t patch_pitch(const Slide& slide, const CachePatch& patch, int lanes);
Dim patch_elements(const Slide& slide, const CachePatch& patch, int lanes);
/// How many neighbouring planes have the same input.
Dim planes_with_one_input(const Nest& nest, const WindowShape& window);
/// The shared memory that a patch takes for each of those.
std::int64_t patch_element_bytes(const Nest& nest, const Slide& slide, const Target& target);

}  // namespace fusile::loops
