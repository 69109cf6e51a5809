// Quantised weights, in ordinary ops. The scheduler fuses their unpacking as it would any other.

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/quantized.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/tracing.hpp"
#include "ops/gathering.hpp"
#include "ops/nn/block_dots.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

// A pack is the levels of this many consecutive inputs. With 4 bits, that is one word.
constexpr int pack = 8;
// Each row unpacks the weight for itself. Past this many, it is quicker to unpack once for a GEMM.
constexpr int max_unpacking_rows = 8;

// So many products of bytes cannot overflow an int32.
constexpr int max_summed_bytes = 1 << 16;

bool has_nibbles(const Quantized& weight) { return itemsize(weight.levels.dtype()) == 4; }

// Returns how many inputs share a scale.
Dim checked_block(const Call& call, const Quantized& weight) {
    const auto& [levels, scales, offsets] = weight;
    if (!is_integer(levels.dtype()) || (itemsize(levels.dtype()) != 1 && !has_nibbles(weight))) {
        fail<TypeError>("{}: the levels are {}; use int8 or uint8, or for 4 bits int32 or uint32",
                        call.op(), levels.dtype());
    }
    require_ndim(call, levels, 2);
    for (const Tensor& x : {scales, offsets.value_or(scales)}) {
        require_kind(call, ir::Domain::floats, x.dtype());
        require_ndim(call, x, 2);
    }
    const Dim inputs = weight.dims().back();
    const Dim& blocks = scales.dim(-2);
    Dim block = is_zero(blocks) || is_zero(inputs) ? pack : inputs / blocks;
    if (scales.dims() != with_last(levels.dims(), 2, {blocks, levels.dim(-1)}) ||
        block * blocks != inputs || block % pack != 0) {
        fail<ShapeError>(
            "{}: scales of shape {} do not cut a weight of shape {} into blocks; they need the "
            "shape (..., blocks, outputs), with a multiple of {} inputs in a block",
            call.op(), format_shape(scales.dims()), format_shape(weight.dims()), pack);
    }
    if (offsets && offsets->dims() != scales.dims()) {
        fail<ShapeError>("{}: the offsets have shape {}, and the scales {}", call.op(),
                         format_shape(offsets->dims()), format_shape(scales.dims()));
    }
    return block;
}

// A scale or an offset, in a shape that broadcasts over the inputs of its block.
Tensor by_block(const Call& call, const Tensor& x, DType dtype) {
    return expand_dims(call.cast(x, dtype), -2);
}

// As (..., blocks, inputs of a block, outputs).
Tensor levels_in_blocks(const Call& call, const Quantized& weight, DType dtype) {
    const Dim block = checked_block(call, weight);
    Tensor levels = weight.levels;
    if (has_nibbles(weight)) {
        const Tensor places = call.iota(levels.dtype(), {pack, 1}, levels.device());
        // The shift to the right fills in the sign if the words have one. Few processors convert
        // unsigned integers to floats as quickly as signed ones.
        levels = ((expand_dims(levels, -2) << (28 - 4 * places)) >> 28).astype(int32);
    }
    const Dims& shape = weight.scales.dims();
    return reshape(call.cast(levels, dtype), with_last(shape, 1, {block, shape.back()}));
}

// The weight, as (..., inputs, outputs).
Tensor unpacked(const Call& call, const Quantized& weight, DType dtype) {
    const DType wide = widened(dtype);
    Tensor values = levels_in_blocks(call, weight, wide) * by_block(call, weight.scales, wide);
    if (weight.offsets) values = values + by_block(call, *weight.offsets, wide);
    const Dims& shape = weight.scales.dims();
    return reshape(call.cast(values, dtype),
                   with_last(shape, 2, {weight.dims().back(), shape.back()}));
}

// The inputs meet the levels before the scales do, so the rows share no floats that might be
// stored.
Tensor product_in_registers(const Call& call, const Tensor& x, const Quantized& weight) {
    const Tensor levels = levels_in_blocks(call, weight, x.dtype());
    const Tensor inputs = reshape(x, with_last(x.dims(), 1, {levels.dim(0), levels.dim(1), 1}));
    Tensor terms = inputs * levels * by_block(call, weight.scales, x.dtype());
    if (weight.offsets) terms = fma(inputs, by_block(call, *weight.offsets, x.dtype()), terms);
    return sum(terms, {-3, -2});
}

// A CPU's GEMM unpacks its right factor by itself, at any number of rows.
Tensor product_on_cpu(const Call& call, const Tensor& x, const Quantized& weight) {
    const WideFloats wide(call, x);
    return wide.finish(matmul(wide.values, unpacked(call, weight, wide.values.dtype())));
}

// A block of zeros has the scale 0, and its levels do not matter.
Tensor in_steps_of(const Tensor& x, const Tensor& scales) {
    return x * where(scales == 0, 0, reciprocal(scales));
}

// Where the device has no products of bytes, the rounded inputs are multiplied as floats.
Tensor product_in_bytes(const Call& call, const Tensor& x, const Quantized& weight) {
    const Dim block = checked_block(call, weight);
    const Dim& blocks = weight.scales.dim(0);
    const WideFloats wide(call, x);
    const DType dtype = wide.values.dtype();
    const Tensor inputs =
        reshape(wide.values, {element_count(with_last(x.dims(), 1, {})), blocks, block});
    const Tensor steps = max(abs(inputs), -1, keepdims) / 127;
    const Tensor levels = rint(in_steps_of(inputs, steps)).astype(int8);
    const bool has_one_block = always_equal(blocks, 1) && always_at_most(block, max_summed_bytes);
    const bool is_portable = is_exporting() && !ForeignTarget::is_in_force();
    // Joining the bytes of a word takes as long as a few rows do.
    const bool is_thin = !has_nibbles(weight) && always_at_most(inputs.dim(0), max_unpacking_rows);
    if (!target_for(x.device()).features.dot_bytes || is_empty(x) || is_empty(weight.levels) ||
        is_thin || (!has_one_block && (is_portable || block.is_symbolic())))
        return wide.finish(linear(reshape(levels * steps, x.dims()), weight));

    const Tensor scales = squeeze(steps, -1);
    Tensor y = has_one_block ? matmul(squeeze(levels, 1).astype(int32),
                                      squeeze(levels_in_blocks(call, weight, int32), 0)) *
                                   scales * call.cast(weight.scales, dtype)
                             : product_by_block_dots(call, levels, scales, weight);
    if (weight.offsets) y = y + matmul(sum(levels * steps, -1), call.cast(*weight.offsets, dtype));
    return wide.finish(reshape(y, with_last(x.dims(), 1, {weight.scales.dim(1)})));
}

// From (..., outputs, blocks, block) floats to levels of that shape, with their scales.
Quantized rounded(const Tensor& blocks, const QuantizeOptions& options) {
    if (options.offsets) {
        const int highest = (1 << options.bits) - 1;
        const Tensor least = min(blocks, -1, keepdims);
        const Tensor scales = (max(blocks, -1, keepdims) - least) / highest;
        return {clip(floor(in_steps_of(blocks - least, scales) + 0.5), 0, highest), scales, least};
    }
    if (options.bits == 8) {
        const Tensor scales = max(abs(blocks), -1, keepdims) / 127;
        return {round_away(in_steps_of(blocks, scales)), scales};
    }
    // Of 16 levels, none can be spared. The largest weight gets -8, whatever its sign.
    const Tensor scales = take_along_axis(blocks, argmax(abs(blocks), -1, keepdims), -1) / -8;
    return {clip(floor(in_steps_of(blocks, scales) + 8.5), 0, 15) - 8, scales};
}

// From (..., inputs, outputs) integers.
Tensor in_words(const Tensor& levels) {
    const Dims packs = with_last(levels.dims(), 2, {levels.dim(-2) / pack, pack, levels.dim(-1)});
    const std::vector<Tensor> nibbles = unstack(reshape(levels & 15, packs), -2);
    Tensor words = nibbles[0];
    for (int place = 1; place < pack; ++place) words = words | (nibbles[place] << 4 * place);
    return words;
}

}  // namespace

Dims Quantized::dims() const {
    const Dim inputs = levels.dim(-2) * (has_nibbles(*this) ? pack : 1);
    return with_last(levels.dims(), 2, {levels.dim(-1), inputs});
}

Quantized quantize(const Operand& weight, QuantizeOptions options) {
    const Call call("quantize", weight);
    const Tensor values = WideFloats(call, weight).values;
    require_ndim(call, values, 2);
    if (options.bits != 4 && options.bits != 8)
        fail<ValueError>("quantize: it has no levels of {} bits; use 4 or 8", options.bits);
    if (options.block <= 0 || options.block % pack != 0)
        fail<ValueError>("quantize: the block is {}; use a multiple of {}", options.block, pack);
    const Dim& inputs = values.dim(-1);
    if (inputs % options.block != 0) {
        fail<ShapeError>(
            "quantize: the {} inputs of a weight of shape {} do not fall into blocks of {}", inputs,
            format_shape(values.dims()), options.block);
    }
    const auto [levels, scales, offsets] = rounded(
        reshape(values, with_last(values.dims(), 1, {inputs / options.block, options.block})),
        options);

    const Tensor columns = matrix_transpose(reshape(levels, values.dims()));
    const auto in_halves = [](const Tensor& x) {
        return matrix_transpose(squeeze(x, -1)).astype(float16);
    };
    return {options.bits == 8 ? columns.astype(offsets ? uint8 : int8)
                              : in_words(columns.astype(offsets ? uint32 : int32)),
            in_halves(scales), offsets ? OptionalTensor(in_halves(*offsets)) : std::nullopt};
}

Tensor dequantize(const Quantized& weight, DType dtype) {
    const Call call("dequantize", CallSite());
    require_kind(call, ir::Domain::floats, dtype);
    return matrix_transpose(unpacked(call, weight, dtype));
}

Tensor linear(const Operand& x, const Quantized& weight, const OptionalTensor& bias,
              LinearOptions options) {
    const Call call("linear", x);
    const Tensor inputs = as_real_floats(call, x);
    checked_block(call, weight);
    require_linear_shapes(call, inputs, weight.dims());
    if (options.int8_activations)
        return with_bias(call, product_in_bytes(call, inputs, weight), bias, -1);
    if (target_for(inputs.device()).processor == Processor::cpu)
        return with_bias(call, product_on_cpu(call, inputs, weight), bias, -1);

    const Dim rows = element_count(with_last(inputs.dims(), 1, {}));
    // A product on tensor cores unpacks its factor in registers by itself.
    const bool has_cores =
        is_half(inputs.dtype()) && target_for(inputs.device()).features.tensor_cores;
    if (has_cores || !always_at_most(rows, max_unpacking_rows))
        return with_bias(call, matmul(inputs, unpacked(call, weight, inputs.dtype())), bias, -1);

    const WideFloats wide(call, inputs);
    return with_bias(call, wide.finish(product_in_registers(call, wide.values, weight)), bias, -1);
}

Tensor embedding(const Operand& indices, const Quantized& table) {
    const Call call("embedding", indices);
    checked_block(call, table);
    require_ndim(call, table.levels, 2, 2);
    const Tensor& given = indices.tensor(call.op());
    const Tensor list = reshape(given, {given.count()});
    const auto columns_of = [&](const Tensor& x) { return take_by_label(call, x, list, 1); };
    return reshape(dequantize(tree::map(columns_of, table)),
                   with_last(given.dims(), 0, {table.dims().back()}));
}

FUSILE_FIELDS(Quantized, levels, scales, offsets)
FUSILE_FIELDS(QuantizeOptions, bits, block, offsets)
FUSILE_FIELDS(LinearOptions, int8_activations)

namespace {

// By name, a quantised weight is the list of its fields.
Tensor any_linear(const Operand& x, dynamic::Given weight, const OptionalTensor& bias,
                  LinearOptions options) {
    if (weight.is_list()) return linear(x, weight.to<Quantized>(), bias, options);
    if (options.int8_activations)
        throw TypeError("linear: int8_activations needs a weight that `quantize` gave");
    return linear(x, weight.to<Operand>(), bias);
}

Tensor any_embedding(const Operand& indices, dynamic::Given table) {
    return table.is_list() ? embedding(indices, table.to<Quantized>())
                           : embedding(indices, table.to<Operand>());
}

}  // namespace

FUSILE_OP(nn::quantize, "weight -> Quantized(levels, scales, offsets)",
          "A weight in levels of 4 or 8 bits, with a scale for each block of inputs.");
FUSILE_OP(nn::dequantize, "weight: Quantized, dtype=None", "The values of a quantised weight.");
FUSILE_OP_AS(nn::linear, any_linear, "x, weight: Operand | Quantized, bias=None",
             "`x @ weight.T + bias`.");
FUSILE_OP_AS(nn::embedding, any_embedding, "indices, table: Operand | Quantized",
             "The rows of `table` at `indices`, none negative.");

}  // namespace fusile::nn
