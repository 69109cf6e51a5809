// What a .fusile file may hold. docs/graph-format.md states the same limits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fusile::graph_format {

inline constexpr int version = 1;

inline constexpr std::size_t max_graph_bytes = 64 << 20;
/// Of JSON. Each takes far more memory than text.
inline constexpr std::int64_t max_containers = 8 << 20;
/// Of the ops, bodies and rules included, and of any one list.
inline constexpr int max_items = 1'000'000;
inline constexpr int max_body_depth = 32;
/// A rule may call its own function, so its rules never end.
inline constexpr int max_rule_depth = 3;

inline constexpr int max_dims = 256;
inline constexpr int max_sizes = 65'536;
inline constexpr int max_size_terms = 64;
inline constexpr std::size_t max_name_bytes = 1024;

inline constexpr int max_block_depth = 512;
inline constexpr int max_arrays = 256;
inline constexpr int max_arguments = 1024;
inline constexpr std::int64_t max_shared_length = 1 << 24;
inline constexpr std::int64_t max_local_bytes = 64 << 10;

}  // namespace fusile::graph_format
