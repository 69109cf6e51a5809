#pragma once

#include <span>

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Writes a changed copy of a program, op by op in its order. Ops that are kept keep the numbers of
/// their scalars and checks, so that the copy runs on what the original would.
class Rewriter {
public:
    explicit Rewriter(const Program& source);

    const Program& result() const { return result_; }
    bool is_written(ValueId value) const { return renamed_[value] != unwritten; }
    /// The copy's value for one of the source's.
    ValueId operator[](ValueId value) const { return renamed_[value]; }
    std::vector<ValueId> operands_of(const Operation& operation) const;

    /// Writes an op of the source, perhaps on other operands, which are values of the copy.
    void keep(const Operation& operation) { keep(operation, operands_of(operation)); }
    void keep(Operation operation, std::vector<ValueId> operands);
    /// From here on, a value of the source stands for this one of the copy.
    void replace(ValueId value, ValueId by) { renamed_[value] = by; }

    /// Adds a new op on values of the copy, and returns its first result. It must not check
    /// indices.
    ValueId add(Primitive primitive, std::vector<ValueId> operands,
                const std::vector<TensorType>& results, Origin origin);
    /// Adds all the ops of a program, whose inputs come first, and returns its outputs.
    std::vector<ValueId> splice(const Program& fragment, std::span<const ValueId> inputs);

    Program finish() &&;

private:
    static constexpr ValueId unwritten = -1;

    const Program& source_;
    Program result_;
    std::vector<ValueId> renamed_;
};

}  // namespace fusile::graph
