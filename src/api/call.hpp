#pragma once

#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <fusile/tensor.hpp>

#include "api/handle.hpp"
#include "api/index_check.hpp"
#include "graph/ir/primitive.hpp"
#include "runtime/buffer.hpp"

namespace fusile {

/// The narrowest of int32 and int64 that holds the numbers up to `extent`.
inline DType position_dtype(const Dim& extent) {
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    const bool can_guard = sizes::Assumptions::innermost() != nullptr;
    return (can_guard ? assume_at_most(extent, most) : always_at_most(extent, most)) ? int32
                                                                                     : int64;
}

inline bool is_empty(const Tensor& x) { return std::ranges::any_of(x.dims(), is_zero); }

/// One call of a public op. It adds the op's primitives to the graph under the op's name, the
/// caller's line and the options in force. Arguments are already checked; only their devices are
/// compared here.
///
/// A call that is made inside another on the same thread takes its name, line and options from the
/// outer one, so a composite can be written with the public ops.
///
/// An empty result is created already evaluated, so no lower layer meets one.
class Call {
public:
    Call(const char* op, CallSite site);
    Call(const char* op, const Operand& first) : Call(op, first.site()) {}
    /// Acts under the origin of an earlier call, whichever other calls are in progress.
    explicit Call(const graph::Origin& origin);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    /// The line of the call that this thread began last. After an exception, it is the one that
    /// threw.
    static CallSite latest_site();

    const char* op() const { return origin_.op; }
    const graph::Origin& origin() const { return origin_; }

    /// Wraps `buffer` as an evaluated tensor. The buffer is null if the tensor is empty.
    Tensor stored(runtime::BufferPtr buffer, graph::TensorType type, Device device,
                  IndexChecks checks = {}) const;
    /// Adds a primitive that has no operand.
    Tensor leaf(graph::Primitive primitive, graph::TensorType type, Device device) const;
    /// A tensor that the caller asked for, with one value everywhere.
    Tensor filled(Number value, const Dims& shape, Device device) const;
    /// A number that is broadcast to the shape.
    Tensor constant(Number value, const Dims& shape, Device device) const;
    /// A constant of the dtype, shape and device of `model`.
    Tensor constant_like(Scalar value, const Tensor& model) const;
    /// A size as a value, broadcast. Unlike a constant's value, it is part of the plan.
    Tensor size(const Dim& value, DType dtype, const Dims& shape, Device device) const;
    Tensor size_like(const Dim& value, const Tensor& model) const {
        return size(value, model.dtype(), model.dims(), model.device());
    }
    Tensor iota(DType dtype, const Dims& shape, Device device, graph::Iota values = {}) const;
    /// The positions along one axis of `x`, in a shape that broadcasts to it. They are int32 if
    /// they fit.
    Tensor positions(const Tensor& x, int axis) const;
    /// An uninitialised tensor, for updates to fill.
    Tensor empty(graph::TensorType type, Device device) const;

    /// These return `x` itself where it needs no change.
    Tensor cast(const Tensor& x, DType dtype) const;
    Tensor reshape(const Tensor& x, const Dims& shape) const;
    Tensor expand(const Tensor& x, const Dims& shape) const;
    Tensor detach(const Tensor& x) const;
    /// A view of the elements of `x` that have this layout.
    Tensor as_strided(const Tensor& x, const graph::Layout& layout) const;

    /// Applies a scalar op, other than a conversion, to tensors of one shape.
    Tensor apply(ir::Op op, std::span<const Tensor> operands) const;
    Tensor apply(ir::Op op, std::initializer_list<Tensor> operands) const {
        return apply(op, std::span(operands.begin(), operands.size()));
    }

    /// Adds a primitive that has operands, and returns its first result.
    Tensor add(graph::Primitive primitive, std::span<const Tensor> operands,
               std::vector<graph::TensorType> results) const;

    /// Adds a primitive and returns all its results, none of which may be empty. It needs no
    /// operand.
    std::vector<Tensor> add_all(graph::Primitive primitive, std::span<const Tensor> operands,
                                std::vector<graph::TensorType> results, Device device) const;

    /// Throws DeviceError unless the tensors are on one device.
    void require_same_device(const Tensor& a, const Tensor& b) const;

private:
    std::shared_ptr<graph::Node> add_node(graph::Primitive primitive,
                                          std::span<const Tensor> operands,
                                          std::vector<graph::TensorType> results,
                                          Device device) const;

    graph::Origin origin_;
    const Origin* outer_;
};

/// While it lives, ops are attributed to their own names and lines again, as in the user's code.
class CallersCode {
public:
    CallersCode();
    ~CallersCode();
    CallersCode(const CallersCode&) = delete;
    CallersCode& operator=(const CallersCode&) = delete;

private:
    const Origin* outer_;
};

}  // namespace fusile
