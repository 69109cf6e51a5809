// A short axis that a program stacks, or takes apart, such as the directions of a lattice, is a few
// named tensors rather than a loop. A reduction along it is written out, so that it fuses with the
// ops on those tensors and shares their loads.

#include "base/sizes/estimate.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {
namespace {

constexpr std::int64_t max_written_out = 32;
// With shorter planes, the reduced axis is the one that lies contiguously.
constexpr std::int64_t min_plane = 64;

using AxisSet = std::uint64_t;

bool keeps_shape(const Operation& operation) { return is<Elementwise, Map>(operation.primitive); }

// By value. An elementwise op shares such axes with its operands.
std::vector<AxisSet> stacked_axes(const Program& program) {
    std::vector<AxisSet> axes(program.values.size());
    for (auto number = program.operations.size(); number-- > 0;) {
        const Operation& operation = program.operations[number];
        const Dims& shape = program.type(operation.first_result).shape;
        if (keeps_shape(operation)) {
            for (const ValueId operand : operation.operands) {
                if (!is<Constant, Expand>(program.producer(operand).primitive))
                    axes[operand] |= axes[operation.first_result];
            }
        } else if (const auto* concat = std::get_if<Concat>(&operation.primitive)) {
            if (always_equal(shape[concat->axis], std::ssize(operation.operands)))
                axes[operation.first_result] |= AxisSet{1} << concat->axis;
        } else if (is<Slice>(operation.primitive)) {
            const Dims& whole = program.type(operation.operands[0]).shape;
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                if (always_equal(shape[axis], 1) && !always_equal(whole[axis], 1))
                    axes[operation.operands[0]] |= AxisSet{1} << axis;
            }
        }
    }
    for (const Operation& operation : program.operations) {
        if (!keeps_shape(operation)) continue;
        for (const ValueId operand : operation.operands)
            axes[operation.first_result] |= axes[operand];
    }
    return axes;
}

ValueId written_out(Builder& out, const Reduce& reduce, ValueId x, std::int64_t count) {
    TensorType plane = out.type(x);
    plane.shape[reduce.axes[0]] = 1;
    Slice slice{Dims(plane.shape.size()), Shape(plane.shape.size(), 1)};
    ValueId total = out.add(Constant{reduce.combiner->identity[0]}, {}, plane);
    for (std::int64_t position = 0; position < count; ++position) {
        slice.starts[reduce.axes[0]] = position;
        total = out.apply(reduce.combiner->op.value(), {total, out.add(slice, {x}, plane)});
    }
    return total;
}

}  // namespace

Program write_out_stacked_reductions(Program program) {
    const std::vector<AxisSet> stacked = stacked_axes(program);
    Replacements changes;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& operation = program.operations[number];
        const auto* reduce = std::get_if<Reduce>(&operation.primitive);
        if (reduce == nullptr || reduce->axes.size() != 1 || !reduce->combiner->op ||
            reduce->combiner->contraction != Contraction::none)
            continue;
        const int axis = reduce->axes[0];
        const ValueId x = operation.operands[0];
        const std::span shape(program.type(x).shape);
        if ((stacked[x] >> axis & 1) == 0 ||
            Estimate(element_count(shape.subspan(axis + 1))) < min_plane)
            continue;
        if (const auto count = small_value(shape[axis], max_written_out)) {
            changes[number] = [=,
                               result = program.type(operation.first_result).shape](Builder& out) {
                return out.reshape(written_out(out, *reduce, out[x], *count), result);
            };
        }
    }
    return replaced(std::move(program), changes);
}

}  // namespace fusile::graph
