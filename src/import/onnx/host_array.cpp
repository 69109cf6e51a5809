#include "import/onnx/host_array.hpp"

#include <algorithm>
#include <cstring>

#include <fusile/creation.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "api/call.hpp"
#include "base/types/number.hpp"

namespace fusile::onnx {
namespace {

bool is_symbolic(const HostElement& x) {
    return std::holds_alternative<Dim>(x) && std::get<Dim>(x).is_symbolic();
}

HostElement element_of(Number number) {
    return is_float(number.dtype) ? HostElement(number.as_double()) : Dim(number.as_int64());
}

HostElement converted(const HostElement& x, DType dtype) {
    if (is_symbolic(x) && (dtype == int64 || dtype == int32)) return x;
    if (is_symbolic(x) && dtype == bool_) return Dim(std::get<Dim>(x) != 0);
    return element_of(Number::from(as_scalar(x), dtype));
}

}  // namespace

double as_real(const HostElement& x) { return Number::from(as_scalar(x), float64).as_double(); }

Dim as_size(const HostElement& x) { return std::get<Dim>(converted(x, int64)); }

Scalar as_scalar(const HostElement& x) {
    const auto* size = std::get_if<Dim>(&x);
    return size != nullptr ? Scalar(size->value()) : Scalar(std::get<double>(x));
}

bool HostArray::holds(DType dtype, const Dims& shape) {
    const auto is_small = [](const Dim& x) { return !x.is_symbolic() && x >= 0 && x <= max_size; };
    return !is_complex(dtype) && dtype != uint64 && shape.size() <= 8 &&
           std::ranges::all_of(shape, is_small) && is_small(element_count(shape));
}

HostArray HostArray::of(const Dims& sizes) {
    return {int64, {std::ssize(sizes)}, {sizes.begin(), sizes.end()}};
}

HostArray HostArray::from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
    return generate(dtype, shape, [&](std::int64_t i) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &bytes[i * itemsize(dtype)], itemsize(dtype));
        return element_of(Number::from_bits(dtype, dtype == bool_ ? bits != 0 : bits));
    });
}

HostArray HostArray::generate(DType dtype, const Shape& shape,
                              const std::function<HostElement(std::int64_t)>& element) {
    HostArray x{dtype, shape, {}};
    for (std::int64_t i = 0, count = element_count(shape); i < count; ++i)
        x.elements.push_back(converted(element(i), dtype));
    return x;
}

HostArray HostArray::strided(const Shape& extents, const Shape& strides,
                             std::int64_t offset) const {
    return generate(dtype, extents, [&](std::int64_t rest) {
        std::int64_t place = offset;
        for (std::size_t axis = extents.size(); axis-- > 0; rest /= extents[axis])
            place += rest % extents[axis] * strides[axis];
        return elements.at(place);
    });
}

HostArray HostArray::broadcast(const Shape& extents) const {
    Shape steps = strides();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) steps[axis] *= shape[axis] != 1;
    steps.insert(steps.begin(), extents.size() - shape.size(), 0);
    return strided(extents, steps);
}

Shape HostArray::strides() const { return contiguous_strides(shape).values(); }

// One number is a constant of the graph, which formulas such as GELU need to be recognised.
Tensor HostArray::tensor() const {
    const Call call("constant", CallSite());
    const Device device = default_device();
    if (std::ranges::any_of(elements, is_symbolic)) {
        std::vector<Tensor> each;
        for (const HostElement& x : elements)
            each.push_back(call.size(std::get<Dim>(x), dtype, {}, device));
        return reshape(stack(each), shape);
    }
    std::vector<Number> numbers;
    for (const HostElement& x : elements) numbers.push_back(Number::from(as_scalar(x), dtype));
    if (!numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers))
        return call.constant(numbers[0], shape, device);
    std::vector<std::byte> bytes(numbers.size() * itemsize(dtype));
    for (std::size_t i = 0; i < numbers.size(); ++i)
        std::memcpy(&bytes[i * itemsize(dtype)], &numbers[i].bits, itemsize(dtype));
    return fusile::from_bytes(bytes, dtype, shape, device);
}

}  // namespace fusile::onnx
