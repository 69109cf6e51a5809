// The limits on what one fused kernel may hold.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/sizes/estimate.hpp"
#include "base/types/target.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

/// Counts the intermediate buffers that a kernel reads. They are all alive at once, so a kernel
/// that adds up the results of a long unrolled loop has to be divided into several.
class Temporaries {
public:
    void add(const Dim& bytes) {
        total_ += bytes;
        largest_ = Estimate::max(largest_, bytes);
    }
    const Estimate& bytes() const { return total_; }
    bool are_too_many() const { return total_ > always_allowed && total_ > max_count * largest_; }

private:
    // Dividing a kernel adds a launch and a pass over memory, which are cheap beside this many
    // bytes.
    static constexpr double always_allowed = 128 << 20;
    static constexpr double max_count = 8;

    Estimate total_;
    Estimate largest_;
};

/// Limits the nesting of divisions in an index, since each level multiplies the expression's size.
inline constexpr int max_index_depth = 2;

/// Limits the size of a kernel, because compile time grows faster than it does. Every term might
/// also be a scalar argument, and half of the arguments are reserved for sizes.
inline int max_terms(const Target& target) { return std::min(224, target.max_arguments / 2); }

/// A chain of small matrices may have more, since its terms are simple and each is compiled once.
inline constexpr std::size_t max_unrolled_terms = 4096;

}  // namespace fusile::schedule
