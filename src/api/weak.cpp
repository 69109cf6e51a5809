#include "api/weak.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/transforms/flat.hpp>

#include "api/tracing.hpp"

namespace fusile {
namespace {

// Evaluates an op on the host. If it depends on a jit function's numbers, it is also added to that
// function's NumberProgram.
HostNumber derive(const Call& call, ir::Op op, DType dtype,
                  const std::vector<HostNumber>& operands) {
    std::vector<Scalar> values;
    for (const HostNumber& x : operands) values.push_back(x.value);
    const Scalar value = evaluate_on_host(call.origin(), op, dtype, values);
    const auto source =
        std::ranges::find_if(operands, [](auto& x) { return x.program != nullptr; });
    if (source == operands.end()) return {value};
    NumberProgram& program = *source->program;
    std::vector<int> slots;
    for (const HostNumber& x : operands) {
        if (x.program && x.trace != source->trace) refuse_to_read(call.origin());
        slots.push_back(x.program ? x.slot : program.add_literal(x.value));
    }
    return {value, source->program, program.add_op(call.origin(), op, dtype, slots, value),
            source->trace};
}

Tensor constant_of(const Call& call, const HostNumber& number, DType dtype, Device device) {
    if (!number.program) return number_everywhere(call, number.value, dtype, {device, {}});
    if (is_complex(number.value.dtype())) {
        const auto part = [&](ir::Op op) {
            return constant_of(call, derive(call, op, complex128, {number}),
                               is_complex(dtype) ? real_like(dtype) : float32, device);
        };
        return call.cast(call.apply(ir::Op::complex, {part(ir::Op::real), part(ir::Op::imag)}),
                         dtype);
    }
    // The node belongs to the trace that was given the number, whichever trace is innermost.
    return tensor_of(std::make_shared<graph::Node>(
        graph::Constant{.value = Number::from(number.value, dtype), .argument = number.slot},
        std::vector<graph::Edge>(), std::vector<graph::TensorType>{{dtype, {}}}, device,
        call.origin(), number.trace));
}

}  // namespace

bool are_numbers(const Call& call, Operands operands) {
    return std::ranges::all_of(operands, [&](const Operand* x) {
        return x->number() || as_weak(x->tensor(call.op())) != nullptr;
    });
}

DType wide_dtype(DType kind, Device device) {
    if (!is_inexact(kind)) return default_dtype(kind);
    const auto has_float64 = [&] {
        if (const TensorTrace* trace = export_trace())
            return trace->has_float64() || default_float() == float64;
        const Features& features = target_for(device).features;
        return features.float64 && features.float64_math;
    };
    const DType real = has_float64() ? float64 : float32;
    return is_complex(kind) ? complex_like(real) : real;
}

Tensor make_weak(const Call& call, graph::Weak number, Device device) {
    const DType dtype =
        default_dtype(number.known ? number.known->value.dtype() : number.wide.dtype());
    // An integer past int64 wraps here, and is exact where it meets a uint64.
    Tensor x = dtype == int64 && number.known && !number.known->program
                   ? call.constant(Number::from(number.known->value, dtype), {}, device)
                   : in_dtype(call, number, dtype, device);
    if (number.wide.has_value() && node_of(x) == node_of(number.wide))
        x = call.add(graph::Reshape{}, {&x, 1}, {{dtype, {}}});
    node_of(x)->set_weak(std::make_shared<const graph::Weak>(std::move(number)));
    return x;
}

std::optional<Dim> as_size(const Call& call, const Operand& x) {
    std::optional<Scalar> number = x.number();
    if (!number) {
        const Tensor& given = x.tensor(call.op());
        if (as_weak(given) != nullptr && as_weak(given)->size) return as_weak(given)->size;
        number = detail::number_of(given);
    }
    if (!number || !is_integer(number->dtype())) return std::nullopt;
    return number_as(call, *number, int64).as_int64();
}

Tensor in_dtype(const Call& call, const graph::Weak& number, DType dtype, Device device) {
    if (number.size) return call.size(*number.size, dtype, {}, device);
    if (!number.wide.has_value()) return constant_of(call, *number.known, dtype, device);
    const Tensor& wide = number.wide;
    if (!number.known || real_like(wide.dtype()) != float32) return call.cast(wide, dtype);
    // Without float64, the host supplies the value and the device only the derivative.
    const Tensor no_change = where(isfinite(wide), wide - call.detach(wide), 0);
    return constant_of(call, *number.known, dtype, device) + call.cast(no_change, dtype);
}

Tensor apply_to_numbers(const Call& call, ir::Op op, DType dtype, Operands operands) {
    const Device device = common_frame(call, operands).device;
    std::vector<graph::Weak> numbers;
    for (const Operand* x : operands)
        numbers.push_back(x->number() ? graph::Weak{{{*x->number()}}}
                                      : *as_weak(x->tensor(call.op())));

    graph::Weak result;
    if (has_host_form(op, dtype) &&
        std::ranges::all_of(numbers, [](const auto& x) { return x.known.has_value(); })) {
        std::vector<HostNumber> known;
        for (const graph::Weak& x : numbers) known.push_back(*x.known);
        result.known = derive(call, op, dtype, known);
    }
    const bool has_derivative =
        std::ranges::any_of(numbers, [](const auto& x) { return x.wide.has_value(); });
    if (!result.known || (has_derivative && is_inexact(result.known->value.dtype()))) {
        std::vector<Tensor> tensors;
        for (const graph::Weak& x : numbers) {
            const bool is_condition = op == ir::Op::select && tensors.empty();
            tensors.push_back(
                in_dtype(call, x, is_condition ? bool_ : wide_dtype(dtype, device), device));
        }
        result.wide = call.apply(op, tensors);
    }
    return make_weak(call, std::move(result), device);
}

Tensor detail::weak_tensor(Scalar number, Device device) {
    return make_weak({"number", CallSite()}, {{{number}}}, device);
}

Tensor detail::weak_size(const Dim& size, Device device) {
    if (!size.is_symbolic()) return weak_tensor(size.value(), device);
    const Call call("size", CallSite());
    return make_weak(call, {std::nullopt, call.size(size, int64, {}, device), size}, device);
}

bool detail::is_weak(const Tensor& x) { return as_weak(x) != nullptr; }

std::optional<Scalar> detail::number_of(const Tensor& x) {
    const graph::Weak* number = as_weak(x);
    if (number == nullptr || !number->known || number->known->program) return std::nullopt;
    return number->known->value;
}

}  // namespace fusile
