#pragma once

#include <map>
#include <set>
#include <span>

#include <fusile/interop.hpp>

#include "api/capture.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile {

/// Throws, in the name of `op`, unless the device's kernels can use elements of `dtype` at this
/// address.
void require_usable_address(const char* op, const void* address, DType dtype, Device device);

/// The caller's memory for some tensors of one device. Kernels write to it directly where that is
/// safe, and the other tensors are copied afterwards.
class Destinations {
public:
    /// No destination may be empty.
    explicit Destinations(std::span<const Destination> all);

    schedule::Alignment alignment() const;

    /// The caller's memory for those buffers of the plan that can have it.
    std::map<int, runtime::BufferPtr> claim_buffers(const Capture& captured,
                                                    const runtime::LoweredPlan& plan);
    bool has_written(const graph::Node& node) const { return written_.contains(&node); }
    /// Whether the node was written over its own input, and so cannot be computed again.
    bool has_replaced_input(const graph::Node& node) const { return &node == in_place_; }

    /// Copies the tensors that the evaluation did not write, and appends their index checks.
    void copy_the_rest(IndexChecks& checks) const;

private:
    bool is_safe_to_write(const Destination& destination, const Capture& captured,
                          const runtime::LoweredPlan& plan) const;

    std::span<const Destination> all_;
    Device device_;
    std::set<const graph::Node*> written_;
    const graph::Node* in_place_ = nullptr;
};

}  // namespace fusile
