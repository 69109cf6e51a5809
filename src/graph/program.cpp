#include "graph/program.hpp"

#include <utility>

#include "core/error.hpp"

namespace fusile::graph {

ValueId Program::add(Primitive primitive, std::vector<ValueId> operands,
                     const std::vector<TensorType>& results, Origin origin) {
    const auto first = static_cast<ValueId>(values.size());
    for (const TensorType& result : results)
        values.push_back({result, static_cast<int>(operations.size())});
    operations.push_back({std::move(primitive), std::move(operands), first,
                          static_cast<int>(results.size()), origin});
    return first;
}

ValueId Program::before_reshapes(ValueId value) const {
    while (is<Reshape>(producer(value).primitive)) value = producer(value).operands[0];
    return value;
}

std::vector<int> Program::number_each(int (*count)(const Primitive&)) const {
    std::vector<int> numbers{0};
    for (const Operation& operation : operations)
        numbers.push_back(numbers.back() + count(operation.primitive));
    return numbers;
}

Digest Program::signature() const {
    ByteWriter out;
    out.write(operations.size(), outputs);
    for (const Operation& operation : operations) {
        write_signature(out, operation.primitive);
        out.write(operation.operands, operation.result_count);
    }
    for (const Value& value : values) out.write(value.type.dtype, value.type.shape);
    return out.digest();
}

std::string describe(const Program& program, ValueId value) {
    const Origin& origin = program.producer(value).origin;
    const TensorType& type = program.type(value);
    return fmt::format("{}{} {} {}{}",
                       is<Copy>(program.producer(value).primitive) ? "the copy for " : "",
                       origin.op, format_shape(type.shape), type.dtype,
                       origin.site.line != 0 ? " at " + to_string(origin.site) : "");
}

}  // namespace fusile::graph
