#include "tensor/ops/combiners.hpp"

#include "graph/program.hpp"

namespace fusile {
namespace {

using graph::ValueId;
using ir::Op;

// A combiner's function. Its first values are one tuple's, and the next are the other's.
class Function {
public:
    explicit Function(std::vector<Number> identity) : identity_(std::move(identity)) {
        for (int tuple = 0; tuple < 2; ++tuple) {
            for (const Number number : identity_)
                program_.add(graph::Input{}, {}, {{number.dtype, {}}});
        }
    }

    ValueId operator()(Op op, std::vector<ValueId> operands) {
        const DType dtype = program_.type(operands.back()).dtype;
        return program_.add(graph::Elementwise{op}, std::move(operands),
                            {{ir::result_dtype(op, {&dtype, 1}), {}}});
    }

    CombinerPtr finish(std::vector<ValueId> results, bool rounds) {
        program_.outputs = std::move(results);
        ByteWriter signature;
        signature.write(program_.signature());
        for (const Number number : identity_) signature.write(number.bits);
        return std::make_shared<graph::Combiner>(
            graph::Combiner{std::make_shared<graph::Program>(std::move(program_)),
                            std::move(identity_), rounds, signature.digest()});
    }

private:
    std::vector<Number> identity_;
    graph::Program program_;
};

Number identity_of(Op op, DType dtype) {
    if (op == Op::add || op == Op::multiply) return Number::from(op == Op::add ? 0 : 1, dtype);
    return op == Op::minimum ? Number::highest(dtype) : Number::lowest(dtype);
}

}  // namespace

CombinerPtr plain_combiner(Op op, DType dtype) {
    Function f({identity_of(op, dtype)});
    return f.finish({f(op, {0, 1})}, op == Op::add && is_inexact(dtype));
}

CombinerPtr winner_combiner(Op op, DType value, DType position) {
    enum : ValueId { a, a_position, b, b_position };
    Function f({identity_of(op, value), Number::highest(position)});
    const auto beats = [&](ValueId x, ValueId y) {
        const ValueId is_better = op == Op::minimum ? f(Op::less, {x, y}) : f(Op::less, {y, x});
        return is_float(value) ? f(Op::bit_or, {is_better, f(Op::isnan, {x})}) : is_better;
    };
    const ValueId a_beats_b = beats(a, b);
    const ValueId is_decided = f(Op::bit_xor, {a_beats_b, beats(b, a)});
    const ValueId takes_a =
        f(Op::select, {is_decided, a_beats_b, f(Op::less, {a_position, b_position})});
    return f.finish(
        {f(Op::select, {takes_a, a, b}), f(Op::select, {takes_a, a_position, b_position})}, false);
}

}  // namespace fusile
