#include "graph/ir/rewriter.hpp"

#include "base/types/error.hpp"

namespace fusile::graph {

Rewriter::Rewriter(const Program& source)
    : source_(source), renamed_(source.values.size(), unwritten) {
    result_.states = source.states;
    result_.scalar_count = source.scalar_count;
    result_.check_count = source.check_count;
}

std::vector<ValueId> Rewriter::operands_of(const Operation& operation) const {
    std::vector<ValueId> operands = operation.operands;
    for (ValueId& operand : operands) operand = renamed_[operand];
    return operands;
}

void Rewriter::keep(Operation operation, std::vector<ValueId> operands) {
    const std::vector<TensorType> types = source_.result_types(operation);
    const ValueId old = operation.first_result;
    operation.operands = std::move(operands);
    const ValueId first = result_.copy(std::move(operation), types);
    for (int result = 0; result < std::ssize(types); ++result)
        replace(old + result, first + result);
}

ValueId Rewriter::add(Primitive primitive, std::vector<ValueId> operands,
                      const std::vector<TensorType>& results, Origin origin) {
    expect(count_checks(primitive) == 0, "a pass adds an index check, which nothing would report");
    return result_.copy({std::move(primitive), std::move(operands), 0, 1, origin}, results);
}

std::vector<ValueId> Rewriter::splice(const Program& fragment, std::span<const ValueId> inputs) {
    std::vector<ValueId> values(inputs.begin(), inputs.end());
    const auto placed = [&](std::vector<ValueId> some) {
        for (ValueId& value : some) value = values[value];
        return some;
    };
    for (const Operation& x : std::span(fragment.operations).subspan(inputs.size())) {
        const ValueId first =
            add(x.primitive, placed(x.operands), fragment.result_types(x), x.origin);
        for (int result = 0; result < x.result_count; ++result) values.push_back(first + result);
    }
    return placed(fragment.outputs);
}

Program Rewriter::finish() && {
    for (const ValueId output : source_.outputs) result_.outputs.push_back(renamed_[output]);
    return std::move(result_);
}

}  // namespace fusile::graph
