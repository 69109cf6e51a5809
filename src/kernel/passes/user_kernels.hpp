// From a user's kernel as it was traced to one that a device takes.
//
// A Graph has no device, so its kernels are traced for `portable_target()`. They have no checks of
// their own. `add_checks` gives them those, so that one from a file need not be trusted.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <fusile/call_site.hpp>

#include "base/types/target.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::lower {

/// Only letters and digits of a user's name reach the source, behind a prefix that no language
/// reserves.
std::string entry_name(std::string_view name);

/// Of `count` neighbouring elements, how many the target moves at once.
int widest_access(const ir::Array& array, int count, const Target& target);

/// Declares the status words and the number of one, and leaves the fault there unless it is 0.
void report_fault(const lang::Variable& fault);

/// Throws ValueError unless the device has room for it. `lines` are its instructions' sites.
ir::Kernel fit_to_target(ir::Kernel code, const std::string& name, std::span<const CallSite> lines,
                         const Target& target);

/// What every device has, or can be given.
const Target& portable_target();
/// A portable kernel may ask for more than that, and then runs on the devices that have it.
inline constexpr int max_portable_group_size = 1024;

bool has_subgroup_ops(const ir::Kernel& code);

struct CheckedKernel {
    /// A new argument: the elements of this buffer, counted among the buffers, or else the most
    /// that the dtype holds.
    struct Length {
        int buffer = 0;
        DType dtype = int32;
    };

    /// After its own arguments come the lengths, and then what `report_fault` declares. A fault is
    /// its access's site plus 1.
    ir::Kernel code;
    std::vector<Length> lengths;
};

/// A portable kernel that can touch no memory outside its arrays, and none that was never written.
/// Its accesses and its subgroup ops are those that the target has.
CheckedKernel add_checks(const ir::Kernel& portable, const std::string& name, const Target& target);

}  // namespace fusile::lower
