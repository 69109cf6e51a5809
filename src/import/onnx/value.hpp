// What a name in a model stands for, and the changes of layout that keep known elements known.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "import/onnx/element_type.hpp"
#include "import/onnx/host_array.hpp"

namespace fusile::onnx {

class Value;
using Values = std::vector<Value>;

class Value {
public:
    /// An input that was left out, or an empty optional.
    Value() = default;
    Value(Tensor tensor) : state_(std::move(tensor)) {}
    Value(HostArray array) : state_(std::make_shared<const HostArray>(std::move(array))) {}
    static Value sequence_of(Values items);

    bool is_present() const { return state_.index() != 0; }
    bool is_array() const { return std::holds_alternative<Tensor>(state_) || known() != nullptr; }
    /// Null unless the host has its elements.
    const HostArray* known() const;

    /// These throw TypeError for another kind of value.
    Tensor tensor() const;
    Dims dims() const;
    DType dtype() const;
    const Values& sequence() const;

    int ndim() const { return static_cast<int>(dims().size()); }

    /// Its dtype tells the type, unless that is narrow.
    const ElementType& type() const { return type_ != nullptr ? *type_ : ElementType::of(dtype()); }
    bool was_given_type() const { return type_ != nullptr; }
    Value with_type(const ElementType& type) const;

private:
    std::variant<std::monostate, Tensor, std::shared_ptr<const HostArray>,
                 std::shared_ptr<const Values>>
        state_;
    const ElementType* type_ = nullptr;
};

std::vector<Tensor> tensors_of(std::span<const Value> values);

/// One extent may be -1.
Value reshaped(const Value& x, const Dims& shape);
Value permuted(const Value& x, const std::vector<int>& axes);
/// To the shape that both broadcast to.
Value expanded(const Value& x, const Dims& shape);
/// As Python slices. An end that is left out is as far as the axis goes.
Value sliced(const Value& x, int axis, const std::optional<Dim>& start,
             const std::optional<Dim>& stop, std::int64_t step = 1);
Value joined(const Values& pieces, int axis);
Value taken(const Value& x, const Value& indices, int axis);

}  // namespace fusile::onnx
