// Fuses chains of products of small matrices, with the ops around them.
//
// Merging two kernels at a time cannot do this, since a product reads each element of a factor
// several times, and so the chain would be computed again and again. But each matrix of a batch
// needs only its own earlier matrices. So here the batch becomes the rows of one nest.
#pragma once

#include "schedule/fusion/fusion.hpp"

namespace fusile::schedule {

/// The groups are in launch order, and stay so.
std::vector<FusedGroup> fuse_small_matrices(const graph::Program& program,
                                            std::vector<FusedGroup> groups, const Target& target);

}  // namespace fusile::schedule
