// A weak tensor has shape {} and stands for a plain number inside a transform.
//
// Like the number itself, it takes the dtype of the tensor that it is combined with. Arithmetic
// among numbers is done in 64 bits and stays weak. An op that knows nothing of this sees an
// ordinary tensor of the default dtype.
#pragma once

#include <memory>
#include <optional>

#include "api/host_numbers.hpp"
#include "api/promotion.hpp"

namespace fusile {

/// A number whose value the host knows.
struct HostNumber {
    Scalar value;
    /// If it comes from the arguments of a `jit` function, these give its slot in a replay, and its
    /// trace.
    std::shared_ptr<NumberProgram> program = nullptr;
    int slot = 0;
    graph::TraceId trace = 0;
};

/// At least one of the two fields is set. A number that is being differentiated has both.
struct graph::Weak {
    std::optional<HostNumber> known;
    /// The value as a tensor, in `wide_dtype`, if it has a derivative or depends on tensors.
    Tensor wide = {};
    /// If it is just a symbolic size, which any device can give in any dtype.
    std::optional<Dim> size = {};
};

/// Returns null for an ordinary tensor.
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

/// Converts the number to an ordinary tensor of shape {}, rounding just once from its 64 bits.
Tensor in_dtype(const Call& call, const graph::Weak& number, DType dtype, Device device);

/// Applies a scalar op to operands that `are_numbers`, in the kind of `dtype`. The result is weak.
Tensor apply_to_numbers(const Call& call, ir::Op op, DType dtype, Operands operands);

}  // namespace fusile
