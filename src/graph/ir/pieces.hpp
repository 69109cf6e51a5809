// The special cases of Pad and Concat.
#pragma once

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Whether it is a Pad that only moves its operand's elements on, and round.
inline bool is_roll(const Program& program, const Operation& operation) {
    const auto* pad = std::get_if<Pad>(&operation.primitive);
    return pad != nullptr && pad->border == Border::wrap && !pad->before.empty() &&
           known_equal(program.type(operation.operands[0]).shape,
                       program.type(operation.first_result).shape);
}

/// Whether a Concat's pieces all have one shape.
inline bool is_even(const Program& program, const Operation& concat) {
    return std::ranges::all_of(concat.operands, [&](ValueId piece) {
        return known_equal(program.type(piece).shape, program.type(concat.operands[0]).shape);
    });
}

}  // namespace fusile::graph
