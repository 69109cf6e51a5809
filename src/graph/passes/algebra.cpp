// Identities that hold for every operand, infinities, NaN and signed zeros among them.
//
// `x * 1` and `x + 0` stay. They cost nothing in a fused kernel, and a factor that passed through 1
// would cost a plan and a compilation.

#include "graph/passes/matching.hpp"

namespace fusile::graph {
namespace {

// Further back, the indices seldom stay simple enough to compare.
constexpr int max_cancelled_views = 8;

// The earliest value from which views lead to this one and leave every element in its place.
// Reshapes alone are not worth a rewrite, since nothing is copied for them.
std::optional<ValueId> before_cancelling_views(const Program& program, ValueId value) {
    std::vector<ValueId> chain = {value};
    int permutes = 0;
    while (std::ssize(chain) <= max_cancelled_views) {
        const Operation& view = program.producer(chain.back());
        if (!is<Reshape, Permute, Slice>(view.primitive)) break;
        permutes += is<Reshape>(view.primitive) ? 0 : 1;
        chain.push_back(view.operands[0]);
    }
    if (permutes < 2) return std::nullopt;

    const Dim size = program.type(value).size();
    const Index position = Index::variable(0, size);
    std::optional<ValueId> earliest;
    Index at = position;
    for (std::size_t i = 1; i < chain.size() && at.depth() == 0; ++i) {
        at = index_in_source(program, program.producer(chain[i - 1]), at);
        if (at == position && known_equal(program.type(chain[i]).size(), size)) earliest = chain[i];
    }
    return earliest;
}

// The operand of `-(-x)`, of `~(~x)`, or of a 16-bit float's cast to float32 and back.
std::optional<ValueId> before_inverse_ops(const Program& program, const Operation& outer,
                                          ir::Op op) {
    const ValueId middle = program.before_reshapes(outer.operands[0]);
    if (scalar_op_of(program, middle) != op) return std::nullopt;
    const Operation& inner = program.producer(middle);
    const DType dtype = program.type(outer.first_result).dtype;
    const bool cancels = op == ir::Op::cast ? program.type(middle).dtype == widened(dtype) &&
                                                  program.type(inner.operands[0]).dtype == dtype
                                            : op == ir::Op::negative || op == ir::Op::bit_not;
    if (!cancels || inner.origin.numerics.flush_subnormals ||
        outer.origin.numerics.flush_subnormals)
        return std::nullopt;
    return inner.operands[0];
}

// By value: whether a chain of reshapes, permutes and slices ends with it, but for reshapes.
std::vector<bool> ends_of_view_chains(const Program& program) {
    std::vector<bool> ends(program.values.size());
    for (const Operation& operation : program.operations) {
        if (is<Reshape, Permute, Slice>(operation.primitive)) continue;
        for (const ValueId operand : operation.operands)
            ends[program.before_reshapes(operand)] = true;
    }
    for (const ValueId output : program.outputs) ends[program.before_reshapes(output)] = true;
    return ends;
}

bool is_square(const Program& program, const Operation& power, const PassContext& context) {
    const std::optional<Formula> exponent = formula_of(program, power.operands[1], context);
    return exponent && context.guards.ask({exponent->equals(2)});
}

}  // namespace

Program simplify_algebra(Program program, const PassContext& context) {
    const std::vector<bool> ends_chain = ends_of_view_chains(program);
    Replacements simpler;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& operation = program.operations[number];
        const ValueId value = operation.first_result;
        const std::optional<ir::Op> op = scalar_op_of(program, value);
        const std::optional<ValueId> same =
            op ? before_inverse_ops(program, operation, *op)
            : ends_chain[value] && is<Permute, Slice>(operation.primitive)
                ? before_cancelling_views(program, value)
                : std::nullopt;
        if (same) {
            simpler[number] = [&program, value, x = *same](Builder& out) {
                return out.reshape(out[x], program.type(value).shape);
            };
        } else if (op == ir::Op::pow && is_square(program, operation, context)) {
            simpler[number] = [x = operation.operands[0]](Builder& out) {
                return out.apply(ir::Op::multiply, {out[x], out[x]});
            };
        }
    }
    return replaced(std::move(program), simpler);
}

}  // namespace fusile::graph
