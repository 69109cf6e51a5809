#pragma once

#include <array>

#include <fusile/options.hpp>

namespace fusile {

/// The options that a plan depends on.
inline auto planning_options(const Options& options) {
    return std::array{options.fuse, options.deterministic, options.vendor_libraries,
                      options.tf32, options.fast_math,     options.flush_subnormals};
}

}  // namespace fusile
