// ONNX's types of element. One that is narrower than any dtype is held in a dtype that has all its
// values: int8, uint8 or bfloat16.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <fusile/tensor.hpp>

namespace fusile::onnx {

struct NarrowFloat {
    int mantissa_bits = 0;
    int exponent_bias = 0;
    double largest = 0;
    bool has_infinity = false;
    bool has_negative_zero = true;
};

struct Rounding {
    bool saturates = true;
    std::string_view direction = "up";  // only a float without a mantissa has a choice
};

struct ElementType {
    /// By its number in `TensorProto.DataType`. Null if Fusile cannot hold it.
    static const ElementType* find(std::int64_t number);
    /// Likewise, but throws TypeError.
    static const ElementType& numbered(std::int64_t number);
    static const ElementType& of(DType dtype);

    bool is_narrow() const;
    /// The range of an integer type.
    std::int64_t lowest() const;
    std::int64_t highest() const;

    /// The value of a narrow element's bits.
    double decode(unsigned code) const;
    /// As the op Cast converts.
    Tensor convert(const Tensor& x, Rounding rounding = {}) const;

    int number;
    DType dtype;
    int bits;
    std::optional<NarrowFloat> narrow_float = {};
};

}  // namespace fusile::onnx
