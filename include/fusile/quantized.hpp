// Weights of 4 or 8 bits, with a scale for each block of inputs.
#pragma once

#include <fusile/nn.hpp>

namespace fusile::nn {

/// A weight of shape (..., outputs, inputs), whose elements are `level * scale + offset`. The
/// fields have the outputs last, so that the lanes of a product each take one output.
struct Quantized {
    /// Either int8 or uint8 of shape (..., inputs, outputs), or int32 or uint32 of shape
    /// (..., inputs / 8, outputs). Each of the latter holds eight levels of 4 bits, the first in
    /// its lowest bits. The levels are signed if the dtype is.
    Tensor levels;
    /// Floats of shape (..., blocks, outputs). A block has a multiple of 8 inputs.
    Tensor scales;
    OptionalTensor offsets = {};
    FUSILE_TREE(levels, scales, offsets)

    /// The shape of the weight.
    Dims dims() const;
};

struct QuantizeOptions {
    /// 4 or 8.
    int bits = 8;
    /// How many inputs share a scale. It must be a multiple of 8, and divide the inputs.
    std::int64_t block = 32;
    /// On, the levels span each block from its least weight to its greatest. Off, they lie around
    /// zero.
    bool offsets = false;
};

struct LinearOptions {
    /// On, each block of each row of `x` is first rounded to 8 bits, so that a CPU can multiply
    /// integers. It is for inference, since rounding has no useful derivative.
    bool int8_activations = false;
};

/// Rounds each weight to the nearest level. The scales and offsets are float16. With blocks of 32,
/// the values are those of GGUF's Q8_0 and Q4_0, or with offsets its Q4_1.
Quantized quantize(const Operand& weight, QuantizeOptions options = {});
Tensor dequantize(const Quantized& weight, DType dtype = default_float());

/// The result has the dtype of `x`. Up to 8 rows of `x` unpack the weight in registers, or on
/// tensor cores up to 128. More rows share a copy in that dtype, which lasts as long as the
/// product.
Tensor linear(const Operand& x, const Quantized& weight, const OptionalTensor& bias = {},
              LinearOptions options = {});

/// It unpacks only the rows that it gives, in the default float.
Tensor embedding(const Operand& indices, const Quantized& table);

}  // namespace fusile::nn
