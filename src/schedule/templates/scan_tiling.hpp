// How the lines of a scan are divided among groups, threads and steps.
#pragma once

#include <cstdint>

#include "base/sizes/estimate.hpp"
#include "base/types/target.hpp"
#include "graph/ir/primitive.hpp"

namespace fusile::schedule {

/// Rounding errors add up along a carry, so the carry has two levels: one goes through this many
/// steps of a block, and the other through the blocks of a chunk.
inline constexpr std::int64_t scan_block_steps = 32;

/// A row-major tensor of three axes, which is scanned along the middle one.
struct Lines {
    Dim outer = 1;
    Dim length = 1;
    Dim inner = 1;

    bool are_rows() const { return known_equal(inner, 1); }
};

struct ScanTiling {
    ScanTiling(const Lines& scanned, const graph::Combiner& combiner, const Target& target);

    Dim groups() const;
    bool has_chunks() const { return !known_equal(chunks, 1); }
    bool has_blocks() const { return !known_equal(blocks, 1); }

    Lines lines;
    int group_size = 1;
    bool in_columns = false;  // whether a group's threads take neighbouring lines of one chunk
    int threads_per_line = 1;
    /// The consecutive elements that one thread scans in a step, which amortise the shuffles.
    int run = 8;
    Dim steps = 1;   // in a chunk
    Dim blocks = 1;  // in a chunk
    Dim chunks = 1;
    bool looks_back = false;
    bool fills_vectors = false;  // whether a CPU's group has one line, along its lanes
};

}  // namespace fusile::schedule
