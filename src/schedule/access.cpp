#include "schedule/access.hpp"

namespace fusile::schedule {
namespace {

int indexed_axis(const Operation& operation) {
    const auto* gather = std::get_if<graph::Gather>(&operation.primitive);
    return gather != nullptr ? gather->axis : std::get<graph::ScatterAdd>(operation.primitive).axis;
}

}  // namespace

Index operand_index(const Program& program, const Operation& operation, const Index& result) {
    if (!graph::is_view(operation.primitive)) return result;
    return view_layout(operation.primitive, program.type(operation.operands[0]).shape,
                       program.type(operation.first_result).shape)
        .locate(result);
}

Rows::Rows(const Program& program, const Operation& operation) {
    const auto* reduce = std::get_if<graph::Reduce>(&operation.primitive);
    layouts_ = graph::separate_axes(
        program.type(operation.operands.back()).shape,
        reduce != nullptr ? reduce->axes : std::vector{indexed_axis(operation)});
}

std::int64_t indexed_extent(const Program& program, const Operation& operation) {
    return program.type(operation.operands[0]).shape[indexed_axis(operation)];
}

Index indexed_element(const Program& program, const Operation& operation, const Index& at,
                      const Index& position) {
    graph::Layout others{program.type(operation.operands[1]).shape,
                         contiguous_strides(program.type(operation.operands[0]).shape)};
    const std::int64_t stride = std::exchange(others.strides[indexed_axis(operation)], 0);
    return others.locate(at) + position * stride;
}

}  // namespace fusile::schedule
