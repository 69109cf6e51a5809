// Temporaries at offsets of one buffer.
#pragma once

#include "base/sizes/size_program.hpp"
#include "plan/dependences.hpp"

namespace fusile::runtime {

struct Tenant {
    Dim bytes;  // positive, and a multiple of the alignment
    Lifetime lifetime;
};

/// In registers.
struct ArenaLayout {
    std::vector<int> offsets;  // by tenant
    int bytes = 0;
};

/// Packs the tenants at their example sizes. At any others they keep their order in memory, and
/// those that are needed at the same time still do not overlap.
ArenaLayout lay_out_arena(std::span<const Tenant> tenants, sizes::SizeProgram& sizes);

}  // namespace fusile::runtime
