#include <fusile/tensor.hpp>

#include <cmath>
#include <cstring>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/transforms/flat.hpp>

#include "api/call.hpp"
#include "api/evaluate.hpp"
#include "api/host_bytes.hpp"
#include "api/tracing.hpp"
#include "api/unreadable.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

int checked_axis(const char* op, int axis, const Dims& shape, CallSite site) {
    const int ndim = static_cast<int>(shape.size());
    if (axis >= -ndim && axis < ndim) return axis < 0 ? axis + ndim : axis;
    const Call call(op, site);  // so that the error has the line
    return resolve_axis(op, axis, shape);
}

}  // namespace

const std::shared_ptr<graph::Node>& Tensor::node() const {
    if (node_) return node_;
    require_readable(*this);
    throw ValueError(
        "a tensor is used that has no value: it was never assigned, or was moved from");
}

const Shape& Tensor::shape(CallSite site) const { return node()->fixed_shape(result_, site); }

std::int64_t Tensor::shape(int axis, CallSite site) const {
    return dims()[checked_axis("shape", axis, dims(), site)].value(site);
}

std::int64_t Tensor::size(CallSite site) const { return count().value(site); }

std::int64_t Tensor::nbytes(CallSite site) const { return size(site) * bytes_of(dtype()); }

const Dims& Tensor::dims() const { return node()->types()[result_].shape; }

// A later comparison of the result cannot know its own source line, and this is the likeliest one.
const Dim& Tensor::dim(int axis, CallSite site) const {
    const Dim& extent = dims()[checked_axis("dim", axis, dims(), site)];
    if (extent.is_symbolic() && current_origin == nullptr) latest_site = site;
    return extent;
}

Dim Tensor::count() const { return element_count(dims()); }

int Tensor::ndim() const { return static_cast<int>(dims().size()); }

DType Tensor::dtype() const { return node()->types()[result_].dtype; }
Device Tensor::device() const { return node()->device(); }

Tensor Tensor::astype(DType dtype, CallSite site) const {
    return fusile::astype({*this, site}, dtype);
}

Tensor Tensor::to(Device device) const {
    if (device == this->device()) return *this;
    if (node_->is_traced()) {
        fail<DeviceError>(
            "to: a traced tensor cannot move from {} to {}; move it before the transform",
            this->device().name(), device.name());
    }
    return from_bytes(HostBytes(*this).bytes(), dtype(), shape(), device);
}

std::vector<std::byte> Tensor::to_bytes() const {
    if (node()->is_traced()) return readable(*this).to_bytes();
    start_evaluating({&node(), 1}, Keep::reductions);  // a MemoryError comes from the device
    std::vector<std::byte> bytes(nbytes());
    copy_to_host(bytes.data());
    return bytes;
}

void Tensor::copy_to_host(void* destination) const {
    if (node()->is_traced()) return readable(*this).copy_to_host(destination);
    start_evaluating({&node(), 1}, Keep::reductions);
    const graph::Stored& stored = *node_->stored();
    require_passed(stored.checks);
    if (const runtime::BufferPtr& buffer = stored.buffers[result_]) {
        buffer->driver().download(destination, {buffer->memory().handle, nbytes()});
    }
}

void Tensor::require_one_element(CallSite site) const {
    if (size(site) == 1) return;
    const Call call("item", site);
    fail<ShapeError>("item: shape {} has {} elements, not one; use to_vector",
                     format_shape(shape()), size());
}

void Tensor::read(void* destination, DType as, const char* op) const {
    if (const auto number = detail::number_of(*this); number && real_like(as) == float64) {
        const std::array parts{Number::from(*number, float64).as_double(), number->imaginary()};
        if (is_float(dtype()) || (is_complex(dtype()) && is_complex(as))) {
            std::memcpy(destination, parts.data(), itemsize(as));
            return;
        }
    }
    if (as == dtype()) return copy_to_host(destination);
    const HostBytes source(*this);
    const std::size_t to_width = itemsize(real_like(as));
    const bool is_always_exact = can_cast(dtype(), as);
    auto* next = static_cast<std::byte*>(destination);
    for (std::int64_t i = 0, count = size(); i < count; ++i) {
        for (int part = 0; part < (is_complex(dtype()) || is_complex(as) ? 2 : 1); ++part) {
            const bool is_kept = part == 0 || is_complex(as);
            const Number given = source.part_of(i, part);
            const Number converted = is_kept ? given.cast(real_like(as)) : Number();
            if (!is_always_exact && !have_same_value(given, converted)) {
                fail<ValueError>(
                    "{}: the {} value {}{} is not exactly a {}; read it as {}, or round it with "
                    "astype",
                    op, dtype(), part == 0 ? "" : "with the imaginary part ", to_string(given), as,
                    dtype());
            }
            if (is_kept)
                std::memcpy(std::exchange(next, next + to_width), &converted.bits, to_width);
        }
    }
}

Operand::Operand(Tensor tensor, CallSite site) : tensor_(std::move(tensor)), site_(site) {
    if (tensor_.node_) ++tensor_.node_->passing_references();
}

Operand::Operand(const Dim& size, CallSite site) : site_(site), is_size_(true) {
    if (size.is_symbolic()) {
        tensor_ = detail::weak_size(size, any_device());
    } else {
        number_ = size.value();
    }
}

Operand::~Operand() {
    if (tensor_.node_ && !is_size_) --tensor_.node_->passing_references();
}

const Tensor& Operand::tensor(const char* op) const {
    if (is_size_ && !tensor_.node_) tensor_ = detail::weak_tensor(*number_, default_device());
    if (number_ && !is_size_)
        fail<TypeError>("{}: a number was given where a tensor is needed; make one with fu::full",
                        op);
    if (tensor_.node_) return tensor_;
    require_readable(tensor_);
    fail<ValueError>("{}: a tensor has no value: it was never assigned, or was moved from", op);
}

}  // namespace fusile
