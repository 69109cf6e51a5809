// Only small whole numbers are summed, so that any order gives the same bits and every later op, a
// comparison too, has one right result. Inexact functions come last.

#include "support/random_program.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "support/devices.hpp"
#include "support/ops.hpp"
#include "support/program_writer.hpp"

namespace fusile::testing {
namespace {

// Without IEEE arithmetic, only a result that needs no rounding is the same on every driver.
bool is_promised(Device device, const reference::Array& result) {
    const auto is_short = [](reference::Real x) {
        return std::abs(x) < 0x1p20 && x * 16 == std::floor(x * 16);
    };
    return is_ieee(device) || !reference::is_real(result.dtype) ||
           std::ranges::all_of(result.values, is_short);
}

RandomProgram::Output any_ending(ProgramWriter& writer, const Drawn& x) {
    const int ending = writer.below(8);
    if (ending > 1) return {x.step, x.array};
    const bool is_wide = x.dtype() == float64 && supports(writer.program.device, float64, true);
    const Drawn real = writer.cast(x, is_wide ? float64 : float32);
    const reference::Real unit = reference::rounding_error(1, real.dtype());
    if (ending == 0) {
        const std::vector<int> axes = writer.any_axes(real);
        const Drawn result = writer.note(
            "softmax" + ::testing::PrintToString(axes), {real},
            [=](const Tensors& v) { return softmax(v[0], axes); },
            reference::softmax(real.array, axes));
        return {result.step, result.array, 32 * unit};
    }
    const UnaryOp op =
        writer.pick(std::to_array<UnaryOp>({{"sin", sin}, {"tanh", tanh}, {"erf", erf}}));
    const Drawn result = writer.note(
        std::string(op.name), {real}, [=](const Tensors& v) { return op.function(v[0]); },
        reference::unary(op.name, real.array));
    return {result.step, result.array, 8 * unit};
}

void add_output(ProgramWriter& writer, const Drawn& x) {
    writer.program.outputs.push_back(any_ending(writer, x));
    writer.program.text += fmt::format("output v{}\n", writer.program.outputs.back().step);
}

}  // namespace

// A softmax rounds `x - max`, which is about the logarithm of its result, before it takes `exp`.
// The least results may be flushed to zero.
std::vector<reference::Real> RandomProgram::Output::bounds() const {
    std::vector<reference::Real> all = expected.values;
    for (reference::Real& bound : all) {
        const reference::Real size = std::max<reference::Real>(std::abs(bound), 0x1p-104);
        bound = tolerance == 0
                    ? 0
                    : tolerance * size * std::max<reference::Real>(1, -std::log(size) / 16);
    }
    return all;
}

Tensors RandomProgram::arguments() const {
    Tensors all;
    for (const reference::Array& input : inputs) all.push_back(reference::upload(input, device));
    return all;
}

Tensors RandomProgram::operator()(const Tensors& given) const {
    Tensors values;
    auto next = given.begin();
    for (const Step& step : steps) {
        Tensors operands;
        for (const int operand : step.operands) operands.push_back(values[operand]);
        values.push_back(step.op ? step.op(operands) : *next++);
        if (step.is_evaluated) eval(values.back());
    }
    Tensors results;
    for (const Output& output : outputs) results.push_back(values[output.step]);
    return results;
}

RandomProgram random_program(unsigned seed, Device device, Variety variety) {
    ProgramWriter writer(seed, device, variety);
    std::vector<Drawn>& pool = writer.pool;
    const DType dtype = writer.any_dtype();
    pool.push_back(writer.input(dtype, writer.any_shape()));
    for (int step = 2 + writer.below(10); step > 0; --step) {
        const Drawn x = writer.below(3) > 0 ? pool.back() : writer.pick(pool);
        const Drawn result = x.ndim() > 0 && x.size() > 0 && writer.below(3) == 0
                                 ? any_op_along(writer, x, writer.below(x.ndim()))
                                 : any_fusable_op(writer, x);
        if (result.size() <= 2 * max_drawn_size && is_promised(device, result.array))
            pool.push_back(result);
        if (writer.below(25) == 0) {
            writer.program.steps[pool.back().step].is_evaluated = true;
            writer.program.text += fmt::format("eval v{}\n", pool.back().step);
        }
    }
    add_output(writer, pool.back());
    while (writer.below(2) == 0) add_output(writer, writer.pick(pool));
    return std::move(writer.program);
}

}  // namespace fusile::testing
