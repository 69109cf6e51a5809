#pragma once

#include <cstdint>

#include <fusile/error.hpp>
#include <fusile/interrupts.hpp>

namespace fusile {

/// Whether a poll on this thread may throw.
bool is_interruptible();

/// How many checks have thrown on this thread. It distinguishes an interrupt from an ordinary
/// error.
std::int64_t interrupt_count();

/// Whether `work` ends without an error of its own. An interrupt is passed on.
bool succeeds(const auto& work) {
    const std::int64_t interrupts = interrupt_count();
    try {
        work();
        return true;
    } catch (const Error&) {
        if (interrupt_count() != interrupts) throw;
        return false;
    }
}

}  // namespace fusile
