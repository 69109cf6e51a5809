// Small arrays whose elements are known while a model is traced. Models work out shapes, axes and
// scales with ordinary ops, and those must fold into sizes, which may be symbolic.
#pragma once

#include <functional>
#include <span>
#include <variant>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::onnx {

/// A float is a double. An integer or a bool is a Dim.
using HostElement = std::variant<Dim, double>;

struct HostArray {
    static constexpr std::int64_t max_size = 64;

    /// Whether it can have this type.
    static bool holds(DType dtype, const Dims& shape);
    /// As int64, along one axis.
    static HostArray of(const Dims& sizes);
    static HostArray from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape);
    /// `element` gets each row-major position. Its results are converted to the dtype.
    static HostArray generate(DType dtype, const Shape& shape,
                              const std::function<HostElement(std::int64_t)>& element);

    /// The element at `offset` and the coordinates times `strides`, for each position of a shape.
    HostArray strided(const Shape& extents, const Shape& strides, std::int64_t offset = 0) const;
    HostArray broadcast(const Shape& extents) const;
    Shape strides() const;

    /// On the default device.
    Tensor tensor() const;

    DType dtype = int64;
    Shape shape;
    std::vector<HostElement> elements;
};

/// These throw ShapeError where the answer depends on a symbolic size.
double as_real(const HostElement& x);
Dim as_size(const HostElement& x);
Scalar as_scalar(const HostElement& x);

}  // namespace fusile::onnx
