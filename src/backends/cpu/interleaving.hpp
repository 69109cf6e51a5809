// Finds interleaved accesses, such as those of a pixel's channels. Each is strided, but together
// they cover consecutive elements, so they can share whole-vector accesses.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "kernel/ir/kernel.hpp"

namespace fusile::cpu {

/// Lanes at most this many elements apart are accessed in whole vectors, and shuffled.
inline constexpr int max_short_stride = 8;

class Interleaving {
public:
    explicit Interleaving(const ir::Kernel& kernel);

    /// Returns `count` accesses of consecutive elements, lowest first, among which is `access`, or
    /// none. They may all be done at the first of them if they load, or at the last if they store.
    /// Each of them gives the same list.
    std::vector<ir::Id> group_of(ir::Id access, int count) const;

private:
    void find_families(const ir::Kernel& kernel, const ir::Block& block);

    // Accesses whose indices differ only by a constant, by that constant.
    using Family = std::map<std::int64_t, ir::Id>;

    std::vector<Family> families_;
    std::map<ir::Id, std::size_t> family_of_;
};

}  // namespace fusile::cpu
