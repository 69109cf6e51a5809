#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fusile/call_site.hpp>

#include "base/types/hash.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::graph {

/// A kernel that a program wrote, as it was traced for one device or for all.
struct UserKernel {
    /// Which operand and result of a launch a buffer is. A buffer that is both is updated in place.
    struct Binding {
        std::optional<int> operand;
        std::optional<int> result;
    };

    std::string name;
    ir::Kernel code;
    std::vector<Binding> bindings;
    /// If there are any, the code's last buffer is the status words, and its last argument is the
    /// number of its word. An access that is out of bounds writes its index in this list, plus 1,
    /// there.
    std::vector<CallSite> checked_accesses;
    Digest digest;
    /// Whether it has loops, and its device limits them.
    bool watches_loops = false;
    /// It was traced for `lower::portable_target()`, and gets its status words and its checks when
    /// it is planned. Until then `checked_accesses` has the lines that `Instruction::site` counts.
    bool is_portable = false;
};

/// With its digest set.
std::shared_ptr<const UserKernel> make_user_kernel(UserKernel kernel);

/// `lines` has the sites of its instructions. It changes each of its output buffers in place.
std::shared_ptr<const UserKernel> make_portable_kernel(std::string name, ir::Kernel code,
                                                       std::vector<CallSite> lines);

}  // namespace fusile::graph
