#include "graph/ir/program.hpp"

#include <utility>

#include "base/types/error.hpp"

namespace fusile::graph {

ValueId Program::add(Primitive primitive, std::vector<ValueId> operands,
                     const std::vector<TensorType>& results, Origin origin) {
    const auto first = static_cast<ValueId>(values.size());
    const auto number = static_cast<int>(operations.size());
    for (int result = 0; result < std::ssize(results); ++result) {
        ValueId owner = first + result;
        if (const auto base = overwritten_operand(primitive, result)) {
            Value& overwritten = values[before_reshapes(operands[*base])];
            overwritten.overwriter = number;
            owner = overwritten.owner;
        }
        values.push_back({results[result], number, owner,
                          is<Reshape>(primitive) ? before_reshapes(operands[0]) : first + result});
    }
    communicates = communicates || graph::communicates(primitive);
    operations.push_back({std::move(primitive), std::move(operands), first,
                          static_cast<int>(results.size()), origin});
    return first;
}

std::vector<TensorType> Program::result_types(const Operation& operation) const {
    std::vector<TensorType> types;
    for (int result = 0; result < operation.result_count; ++result)
        types.push_back(type(operation.first_result + result));
    return types;
}

std::vector<Number> Program::scalars() const {
    std::vector<Number> all;
    for (const Operation& operation : operations) {
        const std::span<const Number> own = scalars_of(operation.primitive);
        all.insert(all.end(), own.begin(), own.end());
    }
    return all;
}

std::vector<CheckSite> Program::check_sites() const {
    std::vector<CheckSite> all;
    for (const auto& [primitive, operands, first_result, result_count, origin] : operations) {
        const auto own = graph::check_sites(
            primitive, operands.empty() ? Shape() : type(operands[0]).shape, origin);
        all.insert(all.end(), own.begin(), own.end());
    }
    return all;
}

std::vector<int> Program::number_each(int (*count)(const Primitive&), int first) const {
    std::vector<int> numbers{first};
    for (const Operation& operation : operations)
        numbers.push_back(numbers.back() + count(operation.primitive));
    return numbers;
}

Digest Program::signature() const {
    ByteWriter out;
    out.write(operations.size(), outputs, states);
    for (const Operation& operation : operations) {
        write_signature(out, operation.primitive);
        out.write(operation.operands, operation.result_count);
        if (!is<Input>(operation.primitive)) out.write(operation.origin.numerics);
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
