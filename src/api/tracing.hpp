// What ops need to know of the transforms that are tracing on this thread.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include <fusile/tensor.hpp>

#include "api/handle.hpp"

namespace fusile {

/// While it lives, the nodes that this thread makes belong to a new trace.
class TensorTrace {
public:
    enum class Purpose : std::uint8_t { transforming, differentiating, planning, exporting };

    explicit TensorTrace(Purpose purpose, bool has_float64 = false);
    ~TensorTrace();
    TensorTrace(const TensorTrace&) = delete;
    TensorTrace& operator=(const TensorTrace&) = delete;

    /// Returns null outside any trace.
    static TensorTrace* innermost();

    graph::TraceId id() const { return id_; }
    Purpose purpose() const { return purpose_; }
    const TensorTrace* outer() const { return outer_; }
    /// Whether a parameter has 64-bit floats.
    bool has_float64() const { return has_float64_; }

    /// Throws ValueError once the trace has too many nodes, and lets an interrupt end a long trace.
    void count_node(const graph::Origin& origin);

    /// The nodes that communicate, in their order. They belong to the graph even if nothing uses
    /// them, since another rank's graph may.
    void add_effect(NodePtr node) { effects_.push_back(std::move(node)); }
    std::vector<NodePtr> take_effects() { return std::exchange(effects_, {}); }

private:
    graph::TraceId id_;
    Purpose purpose_;
    bool has_float64_;
    TensorTrace* outer_;
    int node_count_ = 0;
    std::vector<NodePtr> effects_;
};

/// While it lives, this thread works as if it were tracing nothing.
class OutsideTraces {
public:
    OutsideTraces();
    ~OutsideTraces();
    OutsideTraces(const OutsideTraces&) = delete;
    OutsideTraces& operator=(const OutsideTraces&) = delete;

private:
    TensorTrace* suspended_;
};

/// While it lives, this thread's ops and kernels take the form that suits `target`, whatever their
/// device.
class ForeignTarget {
public:
    explicit ForeignTarget(const Target& target);
    ~ForeignTarget();
    ForeignTarget(const ForeignTarget&) = delete;
    ForeignTarget& operator=(const ForeignTarget&) = delete;

    static bool is_in_force();

private:
    const Target* outer_;
};

/// The target that an op on this device is being written for.
const Target& target_for(Device device);

/// The trace in which this thread is making a Graph, which has no device, perhaps around further
/// transforms. Null if there is none.
const TensorTrace* export_trace();
inline bool is_exporting() { return export_trace() != nullptr; }

/// Whether a transform may yet see an op on these operands, which must then keep its general form.
/// That holds for every op of a Graph.
bool awaits_transform(std::span<const Tensor> operands);

/// Returns the tensor itself or, if it is traced, one with its value that can be evaluated. The
/// transforms define this function, since only they can run the ops that they keep whole.
Tensor readable(const Tensor& x);

[[noreturn]] void refuse_to_read(const graph::Origin& origin);
[[noreturn]] inline void refuse_to_read(const graph::Node& node) { refuse_to_read(node.origin()); }

}  // namespace fusile
