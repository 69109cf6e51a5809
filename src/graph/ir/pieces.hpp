// The special cases of Pad and Concat.
#pragma once

#include "base/sizes/estimate.hpp"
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

/// Whether each stretch of an even Concat's pieces is still in a cache when the next one is
/// reached.
inline bool has_short_stretches(const Program& program, const Operation& concat) {
    constexpr std::int64_t max_bytes = 32 << 10;
    const auto& [dtype, shape] = program.type(concat.operands[0]);
    const int axis = std::get<Concat>(concat.primitive).axis;
    return Estimate(element_count(std::span(shape).subspan(axis)) * bytes_of(dtype)) <= max_bytes;
}

}  // namespace fusile::graph
