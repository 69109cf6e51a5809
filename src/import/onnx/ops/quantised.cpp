#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// A scale or a zero point is for the whole tensor, for each position of an axis, or for each block.
Tensor spread_over(const NodeCall& x, const Tensor& parameter) {
    if (always_equal(parameter.count(), 1)) return reshape(parameter, {});
    const int axis = x.axis(1);
    if (x.integer("block_size", 0) == 0) return along(parameter, axis, x.value(0).ndim());
    return narrow(repeat(parameter, x.positive("block_size"), axis), axis, 0, x[0].dim(axis));
}

Tensor less_zero(const Tensor& x, const std::optional<Tensor>& zero) {
    const DType dtype = is_float(x.dtype()) ? float32 : int32;
    return zero ? astype(x, dtype) - astype(*zero, dtype) : astype(x, dtype);
}

// `steps` is in units of the scale.
Tensor saturated(const Tensor& steps, const Tensor& zero, const ElementType& type) {
    const Tensor shifted = rint(wide(steps)) + astype(zero, float32);
    return astype(clip(shifted, type.lowest(), type.highest()), type.dtype);
}

Results quantize_node(const NodeCall& x) {
    const std::int64_t asked = x.integer("output_dtype", 0);
    const ElementType& type = asked != 0 ? ElementType::numbered(asked)
                              : x.has(2) ? x.value(2).type()
                                         : ElementType::of(uint8);
    const std::int64_t precision = x.integer("precision", 0);
    const Tensor scale = spread_over(x, x[1]);
    DType dtype =
        x.value(1).type().is_narrow() || !is_float(scale.dtype()) ? float32 : scale.dtype();
    if (precision != 0) dtype = ElementType::numbered(precision).dtype;
    const Tensor steps = astype(x[0], dtype) / astype(scale, dtype);
    const Tensor zero = x.has(2) ? spread_over(x, x[2]) : zeros({}, type.dtype);
    const Value y = is_integer(type.dtype) ? saturated(steps, zero, type)
                                           : type.convert(x.has(2) ? wide(steps) + zero : steps,
                                                          {x.flag("saturate", true)});
    return y.with_type(type);
}

Results dequantize_node(const NodeCall& x) {
    const std::int64_t asked = x.integer("output_dtype", 0);
    const DType dtype = asked != 0                      ? ElementType::numbered(asked).dtype
                        : x.value(1).type().is_narrow() ? float32
                                                        : x[1].dtype();
    const Tensor steps =
        less_zero(x[0], x.has(2) ? std::optional(spread_over(x, x[2])) : std::nullopt);
    return Value(astype(astype(steps, float32) * wide(spread_over(x, x[1])), dtype))
        .with_type(ElementType::of(dtype));
}

Results dynamic_quantize_node(const NodeCall& x) {
    const auto [values, scale, zero] = quantised_to_range(x[0]);
    return {values, scale, zero};
}

// A list for the left matrix goes along its rows.
Tensor by_row(const Tensor& parameter) {
    return parameter.ndim() == 1 ? expand_dims(parameter, 1) : parameter;
}

Tensor by_filter(const Tensor& parameter, const Tensor& filters) {
    return along(parameter, 0, filters.ndim());
}

Tensor integer_convolution(const NodeCall& x, const Tensor& images, const Tensor& filters,
                           const std::optional<Tensor>& zero_of_images,
                           std::optional<Tensor> zero_of_filters) {
    if (zero_of_filters) zero_of_filters = by_filter(*zero_of_filters, filters);
    return convolved(x, less_zero(images, zero_of_images), less_zero(filters, zero_of_filters));
}

Results requantised(const NodeCall& x, const Tensor& sums, const Tensor& scale) {
    const Tensor steps = astype(sums, float32) * (scale / wide(x[6]));
    const ElementType& type = x.value(7).type();
    return Value(is_integer(type.dtype) ? saturated(steps, x[7], type) : type.convert(steps + x[7]))
        .with_type(type);
}

Results q_linear_mat_mul_node(const NodeCall& x) {
    return requantised(x, integer_product(x[0], x[3], x[2], x[5]), wide(by_row(x[1])) * wide(x[4]));
}

Results q_linear_conv_node(const NodeCall& x) {
    const Tensor sums = integer_convolution(x, x[0], x[3], x[2], x[5]);
    return requantised(x, x.has(8) ? sums + by_channel(x[8], sums) : sums,
                       x[1] * by_channel(x[4], sums));
}

}  // namespace

Quantised quantised_to_range(const Tensor& x) {
    const ElementType& type = ElementType::of(uint8);
    const Tensor low = minimum(min(x), 0);
    const Tensor range = maximum(max(x), 0) - low;
    const Tensor scale = where(range == 0, 1, range / type.highest());
    const Tensor zero = saturated(-low / scale, zeros({}, uint8), type);
    return {saturated(x / scale, zero, type), scale, zero};
}

Tensor integer_product(const Tensor& a, const Tensor& b, const std::optional<Tensor>& zero_of_a,
                       const std::optional<Tensor>& zero_of_b) {
    const bool has_rows = zero_of_a && a.ndim() > 1;
    return matmul(less_zero(a, has_rows ? by_row(*zero_of_a) : zero_of_a), less_zero(b, zero_of_b));
}

Ops quantised_ops() {
    using X = const NodeCall&;
    constexpr const char* of_convolutions = "auto_pad dilations group kernel_shape pads strides";
    return {
        {"ConvInteger",
         [](X x) -> Results {
             return integer_convolution(x, x[0], x[1], x.optional(2), x.optional(3));
         },
         of_convolutions},
        {"DequantizeLinear", dequantize_node, "axis block_size output_dtype"},
        {"DynamicQuantizeLinear", dynamic_quantize_node},
        {"MatMulInteger",
         [](X x) -> Results { return integer_product(x[0], x[1], x.optional(2), x.optional(3)); }},
        {"QLinearConv", q_linear_conv_node, of_convolutions},
        {"QLinearMatMul", q_linear_mat_mul_node},
        {"QuantizeLinear", quantize_node, "axis block_size output_dtype precision saturate"},
    };
}

}  // namespace fusile::onnx
