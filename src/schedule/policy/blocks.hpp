// The schedules of matrix products, sliding windows and small matrices, which keep blocks in
// registers.
#pragma once

#include <optional>

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// Returns nothing for a nest that is none of those, or that would gain nothing.
std::optional<Schedule> choose_blocks(const Nest& nest, const Target& target);

/// Its parts.
Schedule choose_gemm_tiles(const Nest& nest, const Gemm& gemm, const Target& target);
std::optional<Schedule> choose_skinny_gemm(const Nest& nest, const Target& target);
std::optional<Schedule> choose_window_tiles(const Nest& nest, const WindowShape& window,
                                            const Target& target);

/// Whether a product of 16-bit floats of this shape is one for `choose_skinny_gemm`.
bool is_skinny(const GemmShape& shape, const Target& target);

/// The parts of `choose_gemm_tiles` for a CPU, which also suit some products of one or two rows.
Schedule tile_for_cpu(const Nest& nest, const Gemm& gemm, const Target& target);
bool suits_few_rows_on_cpu(const Nest& nest, const Gemm& gemm, const Target& target);
/// Splits K so that there are about `groups` groups, unless the tiles alone give half of that.
void split_k(Schedule& schedule, const Tensorise& tiling, const Dim& tiles, int groups,
             std::int64_t min_chunk, int multiple);

/// The name that `explain` gives such a schedule.
std::string name_of_blocks(const Schedule& schedule);

}  // namespace fusile::schedule
