// What `debug_print` leaves in a buffer of words: how many are used, and then the records.
#pragma once

#include <span>
#include <string>

#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile::frontend {

inline constexpr std::int64_t log_words = 1 << 18;

/// The lines, by group and then by invocation.
std::string read_log(std::span<const LogLine> lines, std::span<const std::uint32_t> words);

}  // namespace fusile::frontend
