// Only `fast_math` lets floats be grouped anew. Integers wrap, so any grouping gives the same.

#include "base/sizes/estimate.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {
namespace {

// Each round moves one more bracket of a chain.
constexpr int max_regroupings = 8;
// Thin products are less efficient, so a small saving of multiplications may be none of time.
constexpr double min_saving = 2;

bool may_regroup(const Program& program, const Operation& x) {
    return is<Matmul>(x.primitive) &&
           (x.origin.numerics.fast_math || is_integer(program.type(x.first_result).dtype));
}

// The product that gives this operand of another, if nothing else uses it.
const Operation* inner_product(const Program& program, const std::vector<int>& users,
                               const Operation& outer, int side) {
    const ValueId operand = outer.operands[side];
    ValueId value = operand;
    while (users[value] == 1 && is<Reshape>(program.producer(value).primitive))
        value = program.producer(value).operands[0];
    const Operation& inner = program.producer(value);
    const bool is_free = users[value] == 1 && operand != outer.operands[1 - side] &&
                         may_regroup(program, inner) &&
                         inner.origin.numerics == outer.origin.numerics &&
                         known_equal(program.type(value).shape, program.type(operand).shape);
    return is_free ? &inner : nullptr;
}

ValueId multiply_matrices(Builder& out, ValueId a, ValueId b) {
    TensorType type = out.type(a);
    type.shape[2] = out.type(b).shape[2];
    return out.add(Matmul{}, {a, b}, type);
}

Replacements find_cheaper_groupings(const Program& program) {
    const std::vector<int> users = count_users(program);
    Replacements cheaper;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& outer = program.operations[number];
        for (int side = 0; side < 2 && may_regroup(program, outer); ++side) {
            const Operation* inner = inner_product(program, users, outer, side);
            if (inner == nullptr || cheaper.contains(program.values[inner->first_result].operation))
                continue;
            const ValueId a = (side == 0 ? *inner : outer).operands[0];
            const ValueId b = inner->operands[1 - side];
            const ValueId c = (side == 0 ? outer : *inner).operands[1];
            const Estimate m = program.type(a).shape[1];
            const Estimate k = program.type(b).shape[1];
            const Estimate l = program.type(b).shape[2];
            const Estimate n = program.type(c).shape[2];
            const std::array costs = {m * l * (k + n), k * n * (l + m)};
            if (costs[side] < min_saving * costs[1 - side]) continue;
            cheaper[number] = [=](Builder& out) {
                return side == 0
                           ? multiply_matrices(out, out[a], multiply_matrices(out, out[b], out[c]))
                           : multiply_matrices(out, multiply_matrices(out, out[a], out[b]), out[c]);
            };
        }
    }
    return cheaper;
}

}  // namespace

Program order_contractions(Program program) {
    const auto is_free = [&](const Operation& x) { return may_regroup(program, x); };
    if (std::ranges::count_if(program.operations, is_free) < 2) return program;
    for (int round = 0; round < max_regroupings; ++round) {
        const Replacements cheaper = find_cheaper_groupings(program);
        if (cheaper.empty()) break;
        program = replaced(std::move(program), cheaper);
    }
    return program;
}

}  // namespace fusile::graph
