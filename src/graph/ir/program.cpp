#include "graph/ir/program.hpp"

#include <utility>

#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"

namespace fusile::graph {

ValueId Program::add(Primitive primitive, std::vector<ValueId> operands,
                     const std::vector<TensorType>& results, Origin origin) {
    Operation operation{std::move(primitive), std::move(operands), 0, 1, origin,
                        scalar_count,         check_count};
    scalar_count += static_cast<int>(scalars_of(operation.primitive).size());
    check_count += count_checks(operation.primitive);
    return copy(std::move(operation), results);
}

ValueId Program::copy(Operation operation, const std::vector<TensorType>& results) {
    const Primitive& primitive = operation.primitive;
    const std::vector<ValueId>& operands = operation.operands;
    const ValueId first = operation.first_result = static_cast<ValueId>(values.size());
    operation.result_count = static_cast<int>(results.size());
    const auto number = static_cast<int>(operations.size());
    for (int result = 0; result < operation.result_count; ++result) {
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
    operations.push_back(std::move(operation));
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
    for (const Operation& x : operations) {
        const auto own = graph::check_sites(
            x.primitive, x.operands.empty() ? Dims() : type(x.operands[0]).shape, x.origin);
        all.insert(all.end(), own.begin(), own.end());
    }
    return all;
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

Program map_sizes(Program program, const std::function<Dim(const Dim&)>& change) {
    for (Operation& operation : program.operations) {
        operation.primitive = map_sizes(std::move(operation.primitive), change);
        for (int result = 0; result < operation.result_count; ++result) {
            for (Dim& extent : program.values[operation.first_result + result].type.shape)
                extent = change(extent);
        }
    }
    return program;
}

Primitive map_sizes(Primitive primitive, const std::function<Dim(const Dim&)>& change) {
    const auto one = [&](Dim& size) { size = change(size); };
    const auto each = [&](Dims& sizes) { std::ranges::for_each(sizes, one); };
    for (SubgraphPtr* body : subgraphs_of(primitive))
        *body = std::make_shared<Subgraph>(
            Subgraph{map_sizes((*body)->program, change), (*body)->devices});
    std::visit(
        Overloaded{
            [&](Iota& x) {
                one(x.start);
                one(x.step);
            },
            [&](Slice& x) { each(x.starts); },
            [&](AsStrided& x) {
                each(x.strides);
                one(x.offset);
            },
            [&](Pad& x) { each(x.before); }, [&](UpdateSlice& x) { each(x.region.starts); },
            [&](Conv& x) { x.shape = map_sizes(x.shape, change); },
            [&](Launch& x) {
                one(x.groups);
                for (SizeArgument& size : x.sizes) one(size.value);
            },
            [&](Control& x) {
                one(x.count);
                for (auto& body : x.bodies)
                    body = std::make_shared<Program>(map_sizes(*body, change));
                summarise_bodies(x);
            },
            [&](ScanLoop& x) { one(x.length); },
            [](const OneOf<Input, Constant, Empty, Elementwise, Map, Reshape, Permute, Expand,
                           Concat, Reduce, Gather, Scatter, Scan, Sort, Matmul, Attention,
                           AttentionVjp, Fft, Elimination, RowMap, Factorise, Collective, Copy,
                           Parameter, Detach, Custom, Cond, While, Composite> auto&) {}},
        primitive);
    return primitive;
}

void summarise_bodies(Control& control) {
    ByteWriter signatures;
    control.scalars.clear();
    control.checks.clear();
    for (const auto& body : control.bodies) {
        signatures.write(body->signature());
        std::ranges::copy(body->scalars(), std::back_inserter(control.scalars));
        std::ranges::copy(body->check_sites(), std::back_inserter(control.checks));
    }
    control.digest = signatures.digest();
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
