#pragma once

#include <array>

#include <fusile/options.hpp>

namespace fusile {

/// The options that can change an op's values. Each op keeps those that were in force at its call.
struct Numerics {
    bool deterministic = false;
    bool vendor_libraries = true;
    bool tf32 = false;
    bool fast_math = false;
    bool flush_subnormals = false;

    /// Whether one kernel can serve the arithmetic of both.
    bool rounds_like(const Numerics& other) const {
        return fast_math == other.fast_math && flush_subnormals == other.flush_subnormals;
    }

    friend bool operator==(const Numerics&, const Numerics&) = default;
};

/// Returns the ones in force on this thread.
Numerics numerics();

/// The options that a traced function and its plan depend on.
inline auto planning_options(const Options& options) {
    return std::array{
        options.fuse,      options.deterministic,    options.vendor_libraries, options.tf32,
        options.fast_math, options.flush_subnormals, options.search_schedules};
}

}  // namespace fusile
