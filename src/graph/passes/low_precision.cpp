// Two passes that prepare products of narrow operands for tensor cores.

#include "graph/passes/low_precision.hpp"

#include <algorithm>

#include "base/sizes/estimate.hpp"
#include "graph/passes/matching.hpp"
#include "kernel/dsl/function.hpp"

namespace fusile::graph {
namespace {

// Following more ops back from each product would make a long program quadratic.
constexpr std::size_t max_unpacking_ops = 64;

// The value from which a cast and then views lead to this one.
std::optional<ValueId> before_widening(const Program& program, ValueId value) {
    while (is_view(program.producer(value).primitive)) value = program.producer(value).operands[0];
    if (scalar_op_of(program, value) != ir::Op::cast) return std::nullopt;
    return program.producer(value).operands[0];
}

// The same views, of that value in another dtype.
ValueId widened_only_to(DType dtype, Builder& out, const Program& program, ValueId value) {
    const Operation& operation = program.producer(value);
    if (!is_view(operation.primitive)) return out.cast(out[operation.operands[0]], dtype);
    return out.add(operation.primitive,
                   {widened_only_to(dtype, out, program, operation.operands[0])},
                   {dtype, program.type(value).shape});
}

// The nearest values that a kernel would compute for this one, and those that it would read.
std::vector<ValueId> prologue_of(const Program& program, ValueId value) {
    std::vector<ValueId> found = {value};
    for (std::size_t i = 0; i < found.size() && i < max_unpacking_ops; ++i) {
        const Operation& operation = program.producer(found[i]);
        if (is<Reduce>(operation.primitive) || is_in_memory(operation.primitive)) continue;
        for (const ValueId operand : operation.operands) {
            if (std::ranges::count(found, operand) == 0) found.push_back(operand);
        }
    }
    return found;
}

// The constants of the masks and the shift counts that follow from constants and positions alone.
std::vector<ValueId> unpacking_constants(const Program& program, ValueId factor) {
    const auto is_data = [&](ValueId x) {
        const Primitive& primitive = program.producer(x).primitive;
        return !is<Constant, Iota, Elementwise>(primitive) && !is_view(primitive);
    };
    std::vector<ValueId> constants;
    for (const ValueId value : prologue_of(program, factor)) {
        const std::optional<ir::Op> op = scalar_op_of(program, value);
        if (!is_integer(program.type(value).dtype) ||
            (op != ir::Op::bit_and && op != ir::Op::shift_left && op != ir::Op::shift_right))
            continue;
        for (const ValueId operand : program.producer(value).operands) {
            const std::vector<ValueId> sources = prologue_of(program, operand);
            if (std::ranges::any_of(sources, is_data)) continue;
            std::ranges::copy_if(sources, std::back_inserter(constants), [&](ValueId x) {
                return is<Constant>(program.producer(x).primitive) &&
                       is_integer(program.type(x).dtype);
            });
        }
    }
    return constants;
}

// A constant reaches a kernel as an argument, whereas a function is inlined.
ValueId compiled_in(Builder& out, Number number, const TensorType& type) {
    const auto function = lang::trace_function({number.dtype}, [&](std::span<const lang::Expr>) {
        return std::vector{lang::constant(number)};
    });
    return out.expand(out.add(Map{function}, {out.constant(0, number.dtype)}, {number.dtype, {}}),
                      type.shape);
}

}  // namespace

bool is_unpacked(const Program& program, ValueId value) {
    return std::ranges::any_of(prologue_of(program, value), [&](ValueId source) {
        const TensorType& type = program.type(source);
        return is_in_memory(program.producer(source).primitive) &&
               (is_integer(type.dtype) || is_float8(type.dtype)) &&
               8 * Estimate(type.bytes()) >= program.type(value).size();
    });
}

Program narrow_products(Program program, const Target& target) {
    if (!target.features.tensor_cores) return program;
    Replacements narrower;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& product = program.operations[number];
        const TensorType& type = program.type(product.first_result);
        if (!is<Matmul>(product.primitive) || type.dtype != float32) continue;
        for (const DType half : {float16, bfloat16}) {
            const auto fits = [&](ValueId operand) {
                const std::optional<ValueId> narrow = before_widening(program, operand);
                return narrow && can_cast(program.type(*narrow).dtype, half);
            };
            if (!std::ranges::all_of(product.operands, fits)) continue;
            narrower[number] = [&, half](Builder& out) {
                const ValueId left = widened_only_to(half, out, program, product.operands[0]);
                const ValueId right = widened_only_to(half, out, program, product.operands[1]);
                return out.add(Matmul{}, {left, right}, type);
            };
        }
    }
    return replaced(std::move(program), narrower);
}

Program compile_in_unpacking(Program program, const PassContext& context) {
    if (!context.target.features.tensor_cores) return program;
    Replacements compiled;
    for (const Operation& product : program.operations) {
        if (!is<Matmul>(product.primitive)) continue;
        for (const ValueId value : unpacking_constants(program, product.operands[1])) {
            const int number = program.values[value].operation;
            const Number example = std::get<Constant>(program.producer(value).primitive).value;
            const std::optional<Formula> formula = formula_of(program, value, context);
            if (!formula || itemsize(example.dtype) > 4 || compiled.contains(number) ||
                !context.guards.ask({formula->equals(Formula(example))}))
                continue;
            compiled[number] = [example, &type = program.type(value)](Builder& out) {
                return compiled_in(out, example, type);
            };
        }
    }
    return replaced(std::move(program), compiled);
}

}  // namespace fusile::graph
