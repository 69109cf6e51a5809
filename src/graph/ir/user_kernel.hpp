#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fusile/call_site.hpp>

#include "base/types/hash.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::graph {

/// A kernel that a program wrote, as it was traced for one device.
struct UserKernel {
    /// What a buffer is to a launch. One that is both is changed in place.
    struct Binding {
        std::optional<int> operand;
        std::optional<int> result;
    };

    std::string name;
    ir::Kernel code;
    std::vector<Binding> bindings;
    /// If there are any, the code's last buffer is the status words, and its last argument the
    /// number of its word. There it leaves the place in this list, plus 1, of an access out of
    /// bounds.
    std::vector<CallSite> checked_accesses;
    Digest digest;
    /// Whether it has loops, and its device limits them.
    bool watches_loops = false;
};

}  // namespace fusile::graph
