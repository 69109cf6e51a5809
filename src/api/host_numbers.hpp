// Arithmetic on plain numbers, which the host does in 64 bits whatever the device.
#pragma once

#include <span>
#include <vector>

#include "graph/ir/node.hpp"
#include "kernel/ir/op.hpp"

namespace fusile {

/// Whether `evaluate_on_host` knows the op for operands of this dtype.
bool has_host_form(ir::Op op, DType dtype);

/// Applies the op to operands of the same kind as `dtype`. Throws ValueError, in the name of
/// `origin`, for an integer result that does not fit 64 bits.
Scalar evaluate_on_host(const graph::Origin& origin, ir::Op op, DType dtype,
                        std::span<const Scalar> operands);

/// What a `jit` function computes from its numbers alone. Each replay runs it, and its results
/// become the kernels' arguments. Every value has a slot, and the call's own numbers come first.
class NumberProgram {
public:
    struct Instruction {
        graph::Origin origin;
        ir::Op op;
        DType dtype;
        std::vector<int> operands;
        int result;
    };

    explicit NumberProgram(std::span<const Scalar> arguments)
        : values_(arguments.begin(), arguments.end()), arguments_(arguments.size()) {}

    /// These return the new slot. `value` is what the op gives in the trace.
    int add_literal(Scalar value);
    int add_op(const graph::Origin& origin, ir::Op op, DType dtype, std::vector<int> operands,
               Scalar value);

    /// Makes each run throw IndexError unless the slot is a valid index for this extent.
    void add_index_check(const graph::Origin& origin, int slot, std::int64_t extent) {
        index_checks_.push_back({origin, slot, extent});
    }

    bool is_argument(int slot) const { return static_cast<std::size_t>(slot) < arguments_; }
    /// Null for an argument or a literal.
    const Instruction* definition(int slot) const;
    Scalar traced_value(int slot) const { return values_[slot]; }

    /// Appends the other slots to the arguments.
    void run(std::vector<Scalar>& slots) const;

private:
    struct IndexCheck {
        graph::Origin origin;
        int slot;
        std::int64_t extent;
    };

    std::vector<Scalar> values_;
    std::size_t arguments_;
    std::vector<Instruction> instructions_;
    std::vector<IndexCheck> index_checks_;
};

}  // namespace fusile
