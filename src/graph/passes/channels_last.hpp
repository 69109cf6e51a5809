// Keeps images with their channels last from one convolution to the next. Each value that follows
// from such a convolution's result has a twin, whose axis 1 has been moved to the end. The value
// itself is a view of its twin, which costs a copy only if some op needs that order.
#pragma once

#include "graph/passes/replacing.hpp"

namespace fusile::graph {

class ChannelsLast {
public:
    ChannelsLast(const Program& program, Rewriter& rewriter)
        : program_(program), rewriter_(rewriter), twins_(program.values.size()) {}

    bool has_twin(ValueId value) const { return twins_[value].has_value(); }
    /// Its twin, or else a view in that order.
    ValueId twin_of(Builder& out, ValueId value) const;
    void define(Builder& out, ValueId value, ValueId twin);

    /// Writes the op on twins, if an operand has one and the op can keep the channels last.
    bool try_to_follow(Builder& out, const Operation& operation);

private:
    const Program& program_;
    Rewriter& rewriter_;
    std::vector<std::optional<ValueId>> twins_;  // by value
};

}  // namespace fusile::graph
