#include "schedule/fusion/access.hpp"

#include "base/sizes/estimate.hpp"
#include "schedule/cost/budget.hpp"

namespace fusile::schedule {
namespace {

// Converts an index to a strided layout, if it is linear in the variables of the shape's axes.
std::optional<graph::Layout> as_layout(const Index& index, const Dims& shape) {
    graph::Layout layout{shape, Dims(shape.size()), index.offset()};
    for (const auto& [digit, scale] : index.terms()) {
        if (digit.nested || !digit.is_lowest() || digit.wraps()) return std::nullopt;
        layout.strides[digit.variable] = scale;
    }
    return layout;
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
        reduce != nullptr ? reduce->axes : std::vector{indexed_axis(operation.primitive)});
}

Dim indexed_extent(const Program& program, const Operation& operation) {
    return program.type(operation.operands[0]).shape[indexed_axis(operation.primitive)];
}

Index indexed_element(const Program& program, const Operation& operation, const Index& at,
                      const Index& position) {
    graph::Layout others{program.type(operation.operands[1]).shape,
                         contiguous_strides(program.type(operation.operands[0]).shape)};
    const Dim stride = std::exchange(others.strides[indexed_axis(operation.primitive)], 0);
    return others.locate(at) + position * stride;
}

Index overwritten_element(const Program& program, const Operation& operation, const Index& at) {
    return view_layout(std::get<graph::UpdateSlice>(operation.primitive).region,
                       program.type(operation.operands[0]).shape,
                       program.type(operation.operands[1]).shape)
        .locate(at);
}

std::optional<runtime::BasicMatrices<Dim>> as_matrices(const graph::Layout& layout) {
    for (const bool is_column_major : {false, true}) {
        const int along = is_column_major ? 1 : 2;
        const int across = 3 - along;
        const Dim& line =
            known_equal(layout.shape[across], 1) ? layout.shape[along] : layout.strides[across];
        if ((known_equal(layout.shape[along], 1) || known_equal(layout.strides[along], 1)) &&
            known_at_most(layout.shape[along], line) && known_at_most(0, layout.strides[0]))
            return runtime::BasicMatrices<Dim>{layout.offset, layout.strides[0], line,
                                               is_column_major};
    }
    return std::nullopt;
}

std::optional<int> constant_operand(const Program& program, const Operation& operation,
                                    int operand) {
    const auto* attention = std::get_if<graph::Attention>(&operation.primitive);
    if (attention == nullptr || operand < attention->temperature_operand() ||
        !program.type(operation.operands[operand]).shape.empty())
        return std::nullopt;
    ValueId value = operation.operands[operand];
    while (graph::is_view(program.producer(value).primitive))
        value = program.producer(value).operands[0];
    if (!graph::is<graph::Constant>(program.producer(value).primitive)) return std::nullopt;
    return program.values[value].operation;
}

Place place_of_operand(const Program& program, const Operation& operation, int operand) {
    ValueId value = operation.operands[operand];
    const Dims& shape = program.type(value).shape;
    Place place{program.before_reshapes(value), {shape, contiguous_strides(shape)}};
    const bool is_gemm = graph::is<graph::Matmul>(operation.primitive);
    if (is_gemm ? operand > 1
                : !graph::is<graph::Attention, graph::AttentionVjp>(operation.primitive))
        return place;

    Index at;
    for (int axis = 0; axis < std::ssize(shape); ++axis)
        at = at + Index::variable(axis, shape[axis]) * place.layout.strides[axis];
    while (graph::is_view(program.producer(value).primitive) && at.depth() < max_index_depth) {
        at = operand_index(program, program.producer(value), at);
        value = program.producer(value).operands[0];
        const ValueId source = program.before_reshapes(value);
        // Reading through a slice is not worth it if that forces a larger tensor to be computed.
        const bool is_cheap =
            is_in_memory(program.producer(source).primitive) ||
            Estimate(program.type(source).size()) <= program.type(place.value).size();
        if (const auto layout = as_layout(at, shape);
            layout && is_cheap &&
            (is_gemm ? as_matrices(*layout).has_value()
                     : operand > 2 || known_equal(layout->strides.back(), 1)))
            place = {source, *layout};
    }
    return place;
}

}  // namespace fusile::schedule
