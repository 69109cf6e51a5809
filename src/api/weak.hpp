// Weak tensors: those of shape {} that stand for a plain number inside a transform.
//
// Like the number itself, one takes the dtype of the tensor that it meets, and arithmetic among
// numbers is done in 64 bits and stays weak. An op that knows nothing of this sees an ordinary
// tensor of the default dtype.
#pragma once

#include <memory>
#include <optional>

#include "api/host_numbers.hpp"
#include "api/promotion.hpp"

namespace fusile {

/// A number that the host has.
struct HostNumber {
    Scalar value;
    /// If it comes from the arguments of a `jit` function: where a replay finds it, and that trace.
    std::shared_ptr<NumberProgram> program = nullptr;
    int slot = 0;
    graph::TraceId trace = 0;
};

/// At least one of the two is there. A number that is being differentiated has both.
struct graph::Weak {
    std::optional<HostNumber> known;
    /// The value as a tensor, in `wide_dtype`, if it has a derivative or depends on tensors.
    Tensor wide = {};
    /// If it is just a symbolic size, which any device can give in any dtype.
    std::optional<Dim> size = {};
};

/// Null for an ordinary tensor.
inline const graph::Weak* as_weak(const Tensor& x) { return node_of(x)->weak(); }

/// Whether each is a number or a weak tensor.
bool are_numbers(const Call& call, Operands operands);

/// The widest dtype of this kind in which the device has every op. A Graph must run on all devices,
/// so it has float64 only if its inputs or the default float ask for that anyway.
DType wide_dtype(DType kind, Device device);

Tensor make_weak(const Call& call, graph::Weak number, Device device);

/// The integer that a number, a Dim or a weak tensor of either stands for. Nothing for other
/// operands, among them the numbers that a `jit` function gets anew with each call.
std::optional<Dim> as_size(const Call& call, const Operand& x);

/// An ordinary tensor of shape {}, rounded once from the 64 bits.
Tensor in_dtype(const Call& call, const graph::Weak& number, DType dtype, Device device);

/// A scalar op on operands that `are_numbers`, in the kind of `dtype`. The result is weak.
Tensor apply_to_numbers(const Call& call, ir::Op op, DType dtype, Operands operands);

}  // namespace fusile
