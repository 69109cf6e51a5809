#include "import/onnx/value.hpp"

#include <algorithm>

#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"

namespace fusile::onnx {
namespace {

// A tensor that stands for `x` while the library's op checks its arguments, and finds its shape.
Tensor placeholder_for(const Value& x) {
    return x.known() != nullptr
               ? expanded(HostArray{x.dtype(), {}, {Dim(0)}}.tensor(), x.dims()).tensor()
               : x.tensor();
}

bool stays_known(const Value& x, const Dims& shape) {
    return x.known() != nullptr && HostArray::holds(x.dtype(), shape);
}

bool is_fixed(const std::optional<Dim>& position) { return !position || !position->is_symbolic(); }

std::int64_t elements_after(const Shape& shape, int axis) {
    return element_count(Shape(shape.begin() + axis + 1, shape.end()));
}

}  // namespace

Value Value::sequence_of(Values items) {
    Value value;
    value.state_ = std::make_shared<const Values>(std::move(items));
    return value;
}

const HostArray* Value::known() const {
    const auto* array = std::get_if<std::shared_ptr<const HostArray>>(&state_);
    return array != nullptr ? array->get() : nullptr;
}

Tensor Value::tensor() const {
    if (!is_array())
        fail<TypeError>("it needs a tensor, and has {}", is_present() ? "a sequence" : "nothing");
    return known() != nullptr ? known()->tensor() : std::get<Tensor>(state_);
}

Dims Value::dims() const { return known() != nullptr ? Dims(known()->shape) : tensor().dims(); }

DType Value::dtype() const { return known() != nullptr ? known()->dtype : tensor().dtype(); }

const Values& Value::sequence() const {
    const auto* items = std::get_if<std::shared_ptr<const Values>>(&state_);
    if (items == nullptr) throw TypeError("it needs a sequence");
    return **items;
}

Value Value::with_type(const ElementType& type) const {
    Value typed = *this;
    typed.type_ = &type;
    return typed;
}

std::vector<Tensor> tensors_of(std::span<const Value> values) {
    std::vector<Tensor> tensors;
    for (const Value& value : values) tensors.push_back(value.tensor());
    return tensors;
}

Value reshaped(const Value& x, const Dims& shape) {
    if (x.known() == nullptr || shape.is_symbolic()) return reshape(x.tensor(), shape);
    const Dims extents =
        HostArray::holds(x.dtype(), shape) && element_count(shape) == x.known()->elements.size()
            ? shape
            : reshape(placeholder_for(x), shape).dims();
    if (!stays_known(x, extents)) return reshape(x.tensor(), shape);
    return HostArray{x.dtype(), extents.values(), x.known()->elements};
}

Value permuted(const Value& x, const std::vector<int>& axes) {
    Tensor result = permute_dims(placeholder_for(x), axes);
    if (x.known() == nullptr) return result;
    Shape strides;
    for (const int axis : axes) strides.push_back(x.known()->strides()[axis]);
    return x.known()->strided(result.shape(), strides);
}

Value expanded(const Value& x, const Dims& shape) {
    const Dims extents = broadcast_shapes("Expand", x.dims(), shape);
    if (stays_known(x, extents)) return x.known()->broadcast(extents.values());
    return broadcast_to(x.tensor(), extents);
}

Value sliced(const Value& x, int axis, const std::optional<Dim>& start,
             const std::optional<Dim>& stop, std::int64_t step) {
    std::vector<Slice> slices(axis + 1);
    slices.back() = {start, stop, step};
    if (x.known() == nullptr || !is_fixed(start) || !is_fixed(stop))
        return slice(x.tensor(), slices);
    const Shape shape = slice(placeholder_for(x), slices).shape();
    const std::int64_t last = x.known()->shape[axis] - 1;
    const std::int64_t given = start.value_or(step > 0 ? 0 : last).value();
    const std::int64_t first =
        std::max<std::int64_t>(given < 0 ? given + last + 1 : std::min(given, last), 0);
    Shape strides = x.known()->strides();
    const std::int64_t offset = first * strides[axis];
    strides[axis] *= shape[axis] > 1 ? step : 0;
    return x.known()->strided(shape, strides, offset);
}

Value joined(const Values& pieces, int axis) {
    Dims shape = pieces.at(0).dims();
    Dim length = 0;
    for (const Value& piece : pieces) {
        if (piece.known() == nullptr || piece.dtype() != pieces[0].dtype() ||
            piece.ndim() != pieces[0].ndim())
            return concat(tensors_of(pieces), axis);
        length += shape[axis] = piece.dims()[axis];
        if (shape != piece.dims()) return concat(tensors_of(pieces), axis);
    }
    shape[axis] = length;
    if (!stays_known(pieces[0], shape)) return concat(tensors_of(pieces), axis);
    HostArray whole{pieces[0].dtype(), shape.values(), {}};
    for (std::int64_t row = 0; std::ssize(whole.elements) < element_count(whole.shape); ++row) {
        for (const Value& piece : pieces) {
            const std::int64_t count = elements_after(piece.known()->shape, axis - 1);
            const auto first = piece.known()->elements.begin() + row * count;
            whole.elements.insert(whole.elements.end(), first, first + count);
        }
    }
    return whole;
}

Value taken(const Value& x, const Value& indices, int axis) {
    const HostArray* known = indices.known();
    if (known == nullptr || is_float(known->dtype)) return take(x.tensor(), indices.tensor(), axis);
    Dims shape = x.dims();
    const Dim extent = shape[axis];
    shape.insert(shape.erase(shape.begin() + axis), known->shape.begin(), known->shape.end());
    const auto is_inside = [&](const HostElement& index) {
        return !as_size(index).is_symbolic() && as_size(index) >= -extent &&
               as_size(index) < extent;
    };
    if (stays_known(x, shape) && std::ranges::all_of(known->elements, is_inside)) {
        const std::int64_t inner = elements_after(x.known()->shape, axis);
        const std::int64_t count = std::ssize(known->elements);
        return HostArray::generate(x.dtype(), shape.values(), [&](std::int64_t i) {
            const Dim index = (as_size(known->elements[i / inner % count]) + extent) % extent;
            return x.known()
                ->elements[((i / inner / count * extent + index) * inner + i % inner).value()];
        });
    }
    // A view needs no check when it runs, and no gather.
    if (known->elements.size() == 1)
        return reshape(narrow(x.tensor(), axis, as_size(known->elements[0]), 1), shape);
    return take(x.tensor(), indices.tensor(), axis);
}

}  // namespace fusile::onnx
