// The log of `debug_print` is a buffer of words: the number that are used, and then the records.
#pragma once

#include <span>
#include <string>

#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile::frontend {

inline constexpr std::int64_t log_words = 1 << 18;

/// Formats the log's lines, ordered by group and then by invocation.
std::string read_log(std::span<const LogLine> lines, std::span<const std::uint32_t> words);

}  // namespace fusile::frontend
