// Compiled graphs ship this header, so it needs only C++17.
#pragma once

#include <cstdint>

namespace fusile::os {

/// The register that holds a thread's floating-point mode.
struct FloatControl {
#if defined(__x86_64__)
    static constexpr std::uint64_t standard = 0x1f80;
    static constexpr std::uint64_t flushing = 0x9fc0;
    static constexpr std::uint64_t flags = 0x3f;

    static std::uint64_t get() noexcept { return __builtin_ia32_stmxcsr(); }
    static void set(std::uint64_t mode) noexcept {
        __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
    }
#elif defined(__aarch64__)
    static constexpr std::uint64_t standard = 0;
    static constexpr std::uint64_t flushing = 1 << 24;
    static constexpr std::uint64_t flags = 0;

    static std::uint64_t get() noexcept {
        std::uint64_t mode = 0;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void set(std::uint64_t mode) noexcept { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif
};

/// While it lives, this thread rounds to nearest, traps nothing, and keeps subnormals unless told
/// to flush them, whatever mode the program has chosen for itself.
///
/// Writing the register takes as long as a tiny kernel does. Without `restores_flags` it is written
/// only if the mode differs, and exception flags stay raised, as after any other arithmetic.
template <bool restores_flags>
class FloatModeScope {
public:
    explicit FloatModeScope(bool flushes_subnormals = false) noexcept
        : programs_mode_(FloatControl::get()) {
        const std::uint64_t wanted =
            flushes_subnormals ? FloatControl::flushing : FloatControl::standard;
        is_changed_ = (programs_mode_ & ~FloatControl::flags) != wanted;
        if (is_changed_) FloatControl::set(wanted);
    }
    ~FloatModeScope() {
        if (restores_flags || is_changed_) FloatControl::set(programs_mode_);
    }
    FloatModeScope(const FloatModeScope&) = delete;
    FloatModeScope& operator=(const FloatModeScope&) = delete;

private:
    std::uint64_t programs_mode_;
    bool is_changed_;
};

using StandardFloatMode = FloatModeScope<true>;

}  // namespace fusile::os
