#include <fusile/random.hpp>

#include <array>
#include <cmath>
#include <numbers>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>
#include <fusile/views.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile::random {
namespace {

const Tensor& checked_key(const Call& call, const Operand& key) {
    if (key.number())
        fail<TypeError>("{}: a number is not a key; make one with fu::random::key", call.op());
    const Tensor& tensor = key.tensor(call.op());
    if (tensor.dtype() != uint64 || tensor.ndim() != 0) {
        fail<TypeError>("{}: a {} tensor of shape {} is not a key; make one with fu::random::key",
                        call.op(), tensor.dtype(), format_shape(tensor.dims()));
    }
    return tensor;
}

Tensor bits_at(const Call& call, const Tensor& key, const Tensor& counters) {
    return call.apply(ir::Op::threefry, {call.expand(key, counters.dims()), counters});
}

void require_float(const Call& call, DType dtype) {
    if (!is_float(dtype)) fail<TypeError>("{}: it gives floats, not {}", call.op(), dtype);
}

int fraction_bits(DType dtype) { return dtype == float32 ? 23 : 52; }

// From 0 up to 1, on the grid that float32 or float64 has from 1 to 2.
Tensor fractions(const Operand& key, const Dims& shape, DType dtype) {
    const Tensor fraction =
        bits(key, shape, unsigned_like(dtype)) >> (bit_width(dtype) - fraction_bits(dtype));
    return bitcast(fraction | Number::from(1, dtype).bits, dtype) - 1;
}

}  // namespace

Tensor key(std::uint64_t seed, Device device) { return full({}, seed, uint64, device); }

std::array<Tensor, 2> split(const Operand& key) {
    const Call call("split", key);
    return {fold_in(key, 0), fold_in(key, 1)};
}

Tensor Keys::stacked() const { return empty() ? zeros({0}, uint64) : stack(*this); }

Keys split(const Operand& key, std::int64_t count) {
    const Call call("split", key);
    if (count < 0) fail<ValueError>("split: {} keys were asked for; use 0 or more", count);
    Keys keys;
    for (std::int64_t i = 0; i < count; ++i) keys.push_back(fold_in(key, i));
    return keys;
}

Tensor fold_in(const Operand& key, const Operand& position) {
    const Call call("fold_in", key);
    const Tensor& parent = checked_key(call, key);
    require_kind(call, ir::Domain::integers, common_dtype(call, {&position}));
    const Dims shape = position.number() ? Dims() : position.tensor(call.op()).dims();
    return bits_at(call, parent, conform(call, position, uint64, {parent.device(), shape}));
}

Tensor bits(const Operand& key, const Dims& shape, DType dtype) {
    const Call call("bits", key);
    if (!is_unsigned_integer(dtype))
        fail<TypeError>("bits: it gives unsigned integers, not {}", dtype);
    const Tensor& source = checked_key(call, key);
    Tensor words = bits_at(call, source, call.iota(uint64, shape, source.device()));
    return dtype == uint64 ? words
                           : astype(astype(words >> 32, uint32) ^ astype(words, uint32), dtype);
}

Tensor uniform(const Operand& key, const Dims& shape, UniformOptions options) {
    const Call call("uniform", key);
    const auto [low, high, dtype] = options;
    require_float(call, dtype);
    const DType wide = widened(dtype);
    const auto is_finite = [](double x, DType as) {
        return std::isfinite(Number::from(x, as).as_double());
    };
    if (!(low <= high) || !is_finite(high - low, wide) || !is_finite(low, dtype) ||
        !is_finite(high, dtype))
        fail<ValueError>("uniform: {} to {} is not a finite range of {}", low, high, dtype);
    // On a 16-bit float's own grid, the mean would be low by half a step.
    Tensor unit = fractions(key, shape, wide);
    if (low == 0 && high == 1 && dtype == wide) return unit;
    // Rounding can reach the end. Its neighbour stands in for it, which hardly moves the mean.
    const std::array ends = {Number::from(high, dtype), Number::from(low, dtype)};
    const double last = ir::evaluate(ir::Op::nextafter, ends, dtype).as_double();
    return astype(minimum(unit * (high - low) + low, last), dtype);
}

Tensor normal(const Operand& key, const Dims& shape, DType dtype) {
    const Call call("normal", key);
    require_float(call, dtype);
    const DType wide = widened(dtype);
    const double after_minus_one = std::ldexp(0.5, -fraction_bits(wide)) - 1;
    return astype(
        erfinv(fma(fractions(key, shape, wide), 2, after_minus_one)) * std::numbers::sqrt2, dtype);
}

// The whole part of a random fraction times the range. The fraction has at least 32 bits more than
// the range, which bounds the bias by 2^-32.
Tensor integers(const Operand& key, const Dims& shape, Scalar low, Scalar high, DType dtype) {
    const Call call("integers", key);
    if (!is_integer(dtype) || !is_integer(low.dtype()) || !is_integer(high.dtype()))
        fail<TypeError>("integers: its bounds and its dtype must be integers");
    const auto is_negative = [](Scalar x) { return !fits(x, uint64); };
    if (is_negative(low) != is_negative(high) ? is_negative(high) : high.bits() <= low.bits()) {
        fail<ValueError>("integers: there is none from {} up to {}",
                         to_string(Number::from(low, low.dtype())),
                         to_string(Number::from(high, high.dtype())));
    }
    number_as(call, low, dtype);
    number_as(call,
              is_negative(high) || high.bits() == 0
                  ? Scalar(static_cast<std::int64_t>(high.bits() - 1))
                  : Scalar(high.bits() - 1),
              dtype);

    const std::uint64_t range = high.bits() - low.bits();  // 0 stands for 2^64
    const Tensor fraction = bits(key, shape, uint64);
    Tensor offset = range == 0 ? fraction : mul_hi(fraction, range);
    if (range >> 32 != 0) {
        const Tensor rest = fraction * range;
        offset += rest + mul_hi(bits(fold_in(key, ~std::uint64_t{0}), shape, uint64), range) < rest;
    }
    return astype(offset + low.bits(), dtype);
}

Tensor permutation(const Operand& key, const Operand& x, Axis axis) {
    const Call call("permutation", key);
    const auto order = [&](const Dim& count) { return argsort(bits(key, {count}, uint64)); };
    if (x.number()) require_kind(call, ir::Domain::integers, x.number()->dtype());
    if (const std::optional<Dim> count = as_size(call, x)) return order(*count);
    const Tensor& given = x.tensor(call.op());
    axis = resolve_axis(call.op(), axis, given.dims());
    return take_unchecked(call, given, order(given.dim(axis)), axis);
}

// The largest of the logits, each with Gumbel noise added.
Tensor categorical(const Operand& key, const Operand& logits, Axis axis,
                   const CategoricalOptions& options) {
    const Call call("categorical", key);
    const Tensor rows = moveaxis(logits, axis, -1);
    const DType dtype = widened(as_float(rows.dtype()));
    require_kind(call, ir::Domain::floats, dtype);
    const Dims batch(rows.dims().begin(), rows.dims().end() - 1);
    Dims shape = options.shape.value_or(batch);
    require_broadcasts_to(call, batch, shape);
    shape.push_back(rows.dim(-1));
    const Tensor chance = fractions(key, shape, dtype) + std::ldexp(0.5, -fraction_bits(dtype));
    return argmax(where(isinf(rows), rows, call.cast(rows, dtype) - log(-log(chance))), -1);
}

namespace {

std::vector<Tensor> split_into(const Operand& key, std::int64_t count) {
    return random::split(key, count);
}

}  // namespace

FUSILE_FIELDS(UniformOptions, low, high, dtype)
FUSILE_FIELDS(CategoricalOptions, shape)

FUSILE_OP(random::key, "seed", "A key, which is a uint64 array without axes.");
FUSILE_OP_AS(random::split, split_into, "key, count=2", "So many new keys.");
FUSILE_OP(random::fold_in, "key, position", "The key that `split` would give at this position.");
FUSILE_OP(random::bits, "key, shape=(), dtype='uint32'", "Random bits of an unsigned dtype.");
FUSILE_OP(random::uniform, "key, shape=(), dtype", "Floats from `low` up to but without `high`.");
FUSILE_OP(random::normal, "key, shape=(), dtype=None", "Normal floats with mean 0 and variance 1.");
FUSILE_OP(random::integers, "key, shape, low, high, dtype='int64'",
          "Integers from `low` up to but without `high`.");
FUSILE_OP(random::permutation, "key, x, axis=0",
          "An array shuffled along an axis, or the numbers below `x` in random order.");
FUSILE_OP(random::categorical, "key, logits, axis=-1",
          "Positions along an axis, with the chances `softmax(logits)`.");

}  // namespace fusile::random
