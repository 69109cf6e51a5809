#include "api/host_numbers.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <optional>

#include "api/index_check.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

using ir::Op;
using HostComplex = std::complex<double>;

double as_real(Scalar x) { return Number::from(x, float64).as_double(); }

std::optional<Scalar> on_complexes(Op op, std::span<const Scalar> x) {
    const auto z = [&](int i) { return HostComplex(as_real(x[i]), x[i].imaginary()); };
    if (op == Op::add) return z(0) + z(1);
    if (op == Op::subtract) return z(0) - z(1);
    if (op == Op::multiply) return z(0) * z(1);
    if (op == Op::divide) return z(0) / z(1);
    if (op == Op::negative) return -z(0);
    if (op == Op::pow) return z(1) == 0.0 ? HostComplex(1) : std::pow(z(0), z(1));
    if (op == Op::sqrt) return std::sqrt(z(0));
    if (op == Op::exp) return std::exp(z(0));
    if (op == Op::log) return std::log(z(0));
    if (op == Op::real) return z(0).real();
    if (op == Op::imag) return z(0).imag();
    if (op == Op::equal) return z(0) == z(1);
    if (op == Op::not_equal) return z(0) != z(1);
    if (op == Op::select) return z(as_real(x[0]) != 0 ? 1 : 2);
    return std::nullopt;
}

Scalar on_reals(Op op, DType dtype, std::span<const Scalar> x) {
    std::array<Number, 3> operands;
    for (std::size_t i = 0; i < x.size(); ++i)
        operands[i] = Number::from(x[i], op == Op::select && i == 0 ? bool_ : dtype);
    const DType result = ir::result_dtype(op, {&dtype, 1});
    const Number value = ir::evaluate(op, {operands.data(), x.size()}, result);
    if (result == bool_) return value.bits != 0;
    if (result == float64) return value.as_double();
    return result == int64 ? Scalar(value.as_int64()) : Scalar(value.bits);
}

// Estimates what an op that can overflow would give with unbounded integers.
std::optional<double> unbounded(Op op, std::span<const Scalar> x) {
    if (op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::negative ||
        op == Op::abs || op == Op::floor_divide)
        return as_real(on_reals(op, float64, x));
    if (op == Op::integer_power) return std::pow(as_real(x[0]), as_real(x[1]));
    if (op == Op::shift_left) return as_real(x[0]) * std::exp2(std::min(as_real(x[1]), 128.0));
    return std::nullopt;
}

// The result is an int64, or else a uint64, as a caller's own number would be.
Scalar on_integers(const graph::Origin& origin, Op op, std::span<const Scalar> x) {
    const bool has_huge = !std::ranges::all_of(x, [](Scalar each) { return fits(each, int64); });
    const bool has_negative =
        !std::ranges::all_of(x, [](Scalar each) { return fits(each, uint64); });
    if (has_huge && has_negative && ir::info(op).signature == ir::Signature::predicate)
        return on_reals(op, float64, x);
    if (op == Op::select) return x[as_real(x[0]) != 0 ? 1 : 2];
    if (op == Op::integer_power && !fits(x[1], uint64)) {
        fail<ValueError>("{} at {}: a negative power of an integer is no integer; pass a float",
                         origin.op, to_string(origin.site));
    }
    const Scalar wrapped = on_reals(op, has_huge ? uint64 : int64, x);
    const std::optional<double> estimate = unbounded(op, x);
    if (!estimate) return wrapped;
    for (const Scalar result :
         {Scalar(static_cast<std::int64_t>(wrapped.bits())), Scalar(wrapped.bits())}) {
        if (std::abs(as_real(result) - *estimate) < 0x1p32) return result;
    }
    fail<ValueError>(
        "{} at {}: the integer result, about {:.3g}, does not fit 64 bits; pass a float", origin.op,
        to_string(origin.site), *estimate);
}

}  // namespace

bool has_host_form(Op op, DType dtype) {
    const std::array<Scalar, 3> any{1, 1, 1};
    return !is_complex(dtype) || on_complexes(op, any);
}

Scalar evaluate_on_host(const graph::Origin& origin, Op op, DType dtype,
                        std::span<const Scalar> operands) {
    if (is_complex(dtype)) return *on_complexes(op, operands);
    if (op == Op::complex) return HostComplex(as_real(operands[0]), as_real(operands[1]));
    if (is_integer(dtype)) return on_integers(origin, op, operands);
    return on_reals(op, is_float(dtype) ? float64 : bool_, operands);
}

int NumberProgram::add_literal(Scalar value) {
    values_.push_back(value);
    return static_cast<int>(values_.size()) - 1;
}

int NumberProgram::add_op(const graph::Origin& origin, Op op, DType dtype,
                          std::vector<int> operands, Scalar value) {
    instructions_.push_back({origin, op, dtype, std::move(operands), add_literal(value)});
    return instructions_.back().result;
}

const NumberProgram::Instruction* NumberProgram::definition(int slot) const {
    const auto found = std::ranges::lower_bound(instructions_, slot, {}, &Instruction::result);
    return found != instructions_.end() && found->result == slot ? &*found : nullptr;
}

void NumberProgram::run(std::vector<Scalar>& slots) const {
    slots.insert(slots.end(), values_.begin() + static_cast<std::ptrdiff_t>(arguments_),
                 values_.end());
    for (const auto& [origin, op, dtype, operands, result] : instructions_) {
        std::array<Scalar, 3> x{0, 0, 0};
        std::ranges::transform(operands, x.begin(), [&](int slot) { return slots[slot]; });
        slots[result] = evaluate_on_host(origin, op, dtype, {x.data(), operands.size()});
    }
    for (const auto& [origin, slot, extent] : index_checks_) {
        const Number index = Number::from(slots[slot], slots[slot].dtype());
        if (!fits(slots[slot], int64) || index.as_int64() < -extent || index.as_int64() >= extent)
            throw_bad_index(origin, to_string(index), extent);
    }
}

}  // namespace fusile
