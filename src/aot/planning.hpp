#pragma once

#include "aot/size_box.hpp"
#include "aot/targets.hpp"
#include "aot/tracing.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::aot {

/// A variant whose kernels and constants have no places in the library yet.
struct PlannedVariant {
    Variant variant;  // its launches and its homes name the next two
    std::vector<ir::Kernel> kernels;
    std::vector<Tensor> constants;
    std::vector<sizes::Guard> assumed;  // beyond the box
    std::vector<runtime::LibraryCall> largest_calls;
};

/// For as much of the box as is like the example.
PlannedVariant plan_variant(const ExportedGraph& graph, const SizeBox& box, const Shape& example,
                            const Toolchain& tools, bool may_use_libraries);

}  // namespace fusile::aot
