#include <fusile/tensor.hpp>

#include <cmath>
#include <cstring>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>

#include "core/error.hpp"
#include "tensor/evaluate.hpp"

namespace fusile {
namespace {

std::unique_ptr<std::byte[]> host_copy(const Tensor& tensor) {
    start_evaluating({&tensor.node(), 1}, Keep::reductions);  // a MemoryError comes from the device
    auto bytes = std::make_unique_for_overwrite<std::byte[]>(tensor.nbytes());
    tensor.copy_to_host(bytes.get());
    return bytes;
}

}  // namespace

const std::shared_ptr<graph::Node>& Tensor::node() const {
    if (!node_)
        throw ValueError(
            "a tensor is used that has no value: it was never assigned, or was moved from");
    return node_;
}

const Shape& Tensor::shape() const { return node()->types()[result_].shape; }
std::int64_t Tensor::shape(int axis) const { return shape()[resolve_axis("shape", axis, shape())]; }
int Tensor::ndim() const { return static_cast<int>(shape().size()); }
std::int64_t Tensor::size() const { return element_count(shape()); }
std::int64_t Tensor::nbytes() const { return size() * bytes_of(dtype()); }
DType Tensor::dtype() const { return node()->types()[result_].dtype; }
Device Tensor::device() const { return node()->device(); }

Tensor Tensor::astype(DType dtype, CallSite site) const {
    return fusile::astype({*this, site}, dtype);
}

Tensor Tensor::to(Device device) const {
    if (device == this->device()) return *this;
    const auto bytes = host_copy(*this);
    return from_bytes({bytes.get(), static_cast<std::size_t>(nbytes())}, dtype(), shape(), device);
}

void Tensor::copy_to_host(void* destination) const {
    start_evaluating({&node(), 1}, Keep::reductions);
    const graph::Stored& stored = *node_->stored();
    require_passed(stored.checks);
    if (const runtime::BufferPtr& buffer = stored.buffers[result_]) {
        buffer->driver().download(destination, {buffer->memory().handle, nbytes()});
    }
}

void Tensor::require_one_element() const {
    if (size() == 1) return;
    fail<ShapeError>("item: shape {} has {} elements, not one; use to_vector",
                     format_shape(shape()), size());
}

void Tensor::read(void* destination, DType as, const char* op) const {
    if (as == dtype()) return copy_to_host(destination);
    const auto bytes = host_copy(*this);
    const std::size_t from_width = itemsize(dtype());
    const std::size_t to_width = itemsize(as);
    const bool is_always_exact = can_cast(dtype(), as);
    Number given{dtype()};
    for (std::int64_t i = 0, count = size(); i < count; ++i) {
        std::memcpy(&given.bits, &bytes[i * from_width], from_width);
        const Number converted = given.cast(as);
        if (!is_always_exact && !have_same_value(given, converted)) {
            fail<ValueError>(
                "{}: the {} value {} is not exactly a {}; read it as {}, or round it with astype",
                op, dtype(), to_string(given), as, dtype());
        }
        std::memcpy(static_cast<std::byte*>(destination) + i * to_width, &converted.bits, to_width);
    }
}

Operand::Operand(Tensor tensor, CallSite site) : tensor_(std::move(tensor)), site_(site) {
    if (tensor_.node_) ++tensor_.node_->passing_references();
}

Operand::~Operand() {
    if (tensor_.node_) --tensor_.node_->passing_references();
}

const Tensor& Operand::tensor(const char* op) const {
    if (number_)
        fail<TypeError>("{}: a number was given where a tensor is needed; make one with fu::full",
                        op);
    if (!tensor_.node_)
        fail<ValueError>("{}: a tensor has no value: it was never assigned, or was moved from", op);
    return tensor_;
}

}  // namespace fusile
