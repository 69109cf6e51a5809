#pragma once

#include "aot/model.hpp"
#include "base/types/target.hpp"
#include "compile/backend.hpp"

namespace fusile::aot {

/// What one target's code is planned for, and compiled by.
struct Toolchain {
    Platform platform = Platform::cpu;
    std::string name;
    Target target;
    /// Several only for CUDA's architectures, the best first.
    std::vector<std::unique_ptr<compile::Compiler>> compilers;
    /// Off beside a GPU whose weights it shares, or the library would hold them twice.
    bool packs_weights = false;
};

/// Each target is a platform's name, perhaps with an architecture after a colon. There is one
/// toolchain for each of the CPU's architectures, the best first, and one for each other platform.
std::vector<Toolchain> toolchains_for(std::span<const std::string> targets, int threads);

}  // namespace fusile::aot
