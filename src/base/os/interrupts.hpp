#pragma once

#include <cstdint>

#include <fusile/interrupts.hpp>

namespace fusile {

/// Whether a poll on this thread may throw.
bool is_interruptible();

/// How many checks have thrown on this thread. It tells an interrupt from an error of the work.
std::int64_t interrupt_count();

}  // namespace fusile
