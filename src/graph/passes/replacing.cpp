#include "graph/passes/replacing.hpp"

#include "graph/passes/passes.hpp"

namespace fusile::graph {
namespace {

// A caller may write to one output, and expect the others and the inputs to stay as they are.
void keep_outputs_apart(const Program& source, Program& changed) {
    std::map<ValueId, ValueId> owners;  // of each buffer, the source's value that has it
    for (std::size_t place = 0; place < source.outputs.size(); ++place) {
        const ValueId was = source.before_reshapes(source.outputs[place]);
        ValueId& output = changed.outputs[place];
        const ValueId buffer = changed.before_reshapes(output);
        const bool is_anothers = is<Input>(changed.producer(buffer).primitive)
                                     ? !is<Input>(source.producer(was).primitive)
                                     : owners.emplace(buffer, was).first->second != was;
        if (is_anothers)
            output = changed.copy({Copy{}, {output}, 0, 1, source.producer(was).origin},
                                  {changed.type(output)});
    }
}

}  // namespace

ValueId Builder::add_all(Primitive primitive, std::vector<ValueId> operands,
                         const std::vector<TensorType>& results) {
    return rewriter_.add(std::move(primitive), std::move(operands), results, origin_);
}

ValueId Builder::composite(const char* name, const NamedAttributes& attributes,
                           std::vector<ValueId> operands) {
    origin_.op = name + (std::string_view(name).find('.') + 1);  // without its namespace
    const TensorType result = type(operands[0]);
    return add(make_composite(name, attributes), std::move(operands), result);
}

ValueId Builder::constant(double value, DType dtype) {
    return add(Constant{Number::from(value, dtype)}, {}, {dtype, {}});
}

ValueId Builder::apply(ir::Op op, std::vector<ValueId> operands) {
    Dims shape;
    for (const ValueId x : operands) shape = broadcast_shapes(origin_.op, shape, type(x).shape);
    for (ValueId& x : operands) x = expand(x, shape);
    const DType dtype = type(operands.back()).dtype;
    return add(Elementwise{op}, std::move(operands), {ir::result_dtype(op, {&dtype, 1}), shape});
}

ValueId Builder::cast(ValueId x, DType dtype) {
    return type(x).dtype == dtype ? x : add(Elementwise{ir::Op::cast}, {x}, {dtype, type(x).shape});
}

ValueId Builder::reshape(ValueId x, const Dims& shape) {
    return known_equal(type(x).shape, shape) ? x : add(Reshape{}, {x}, {type(x).dtype, shape});
}

ValueId Builder::expand(ValueId x, const Dims& shape) {
    if (known_equal(type(x).size(), element_count(shape))) return reshape(x, shape);
    return add(Expand{}, {x}, {type(x).dtype, shape});
}

ValueId Builder::crop(ValueId x, const Dims& shape) {
    if (known_equal(type(x).shape, shape)) return x;
    return add(Slice{Dims(shape.size(), Dim(0)), std::vector<std::int64_t>(shape.size(), 1)}, {x},
               {type(x).dtype, shape});
}

ValueId Builder::permute(ValueId x, std::vector<int> axes) {
    const TensorType given = type(x);
    Dims shape;
    for (const int axis : axes) shape.push_back(given.shape[axis]);
    return add(Permute{std::move(axes)}, {x}, {given.dtype, shape});
}

Program replaced(Program&& program, const Replacements& replacements) {
    if (replacements.empty()) return std::move(program);
    Rewriter rewriter(program);
    for (int number = 0; const Operation& operation : program.operations) {
        const auto found = replacements.find(number++);
        if (found == replacements.end()) {
            rewriter.keep(operation);
            continue;
        }
        Builder builder(rewriter, operation.origin);
        const ValueId first = found->second(builder);
        for (int result = 0; result < operation.result_count; ++result)
            rewriter.replace(operation.first_result + result, first + result);
    }
    Program changed = std::move(rewriter).finish();
    keep_outputs_apart(program, changed);
    return eliminate_dead_code(std::move(changed));
}

std::vector<int> count_users(const Program& program) {
    std::vector<int> counts(program.values.size());
    std::vector<const Operation*> latest(program.values.size());
    for (const Operation& operation : program.operations) {
        for (const ValueId x : operation.operands)
            counts[x] += std::exchange(latest[x], &operation) != &operation ? 1 : 0;
    }
    for (const ValueId output : program.outputs) ++counts[output];
    return counts;
}

std::optional<ir::Op> scalar_op_of(const Program& program, ValueId value) {
    const auto* elementwise = std::get_if<Elementwise>(&program.producer(value).primitive);
    return elementwise != nullptr ? std::optional(elementwise->op) : std::nullopt;
}

const Composite* composite_of(const Program& program, ValueId value, std::string_view name) {
    const auto* composite = std::get_if<Composite>(&program.producer(value).primitive);
    return composite != nullptr && composite->op->name == name ? composite : nullptr;
}

}  // namespace fusile::graph
