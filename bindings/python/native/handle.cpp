#include "handle.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include <fusile/error.hpp>
#include <fusile/transforms/flat.hpp>

#include "scope.hpp"

namespace fusile::python {
namespace {

/// What a Python object holds. Other copies of a Handle come and go, but the view ends with this.
struct Array : Handle {
    explicit Array(Handle handle) : Handle(std::move(handle)) {}
    ~Array() {
        if (view) storage->forget(*view);
    }
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;

    Dim size() const {
        const Dims extents = shape();
        return std::accumulate(extents.begin(), extents.end(), Dim(1), std::multiplies());
    }
};

nb::handle array_type;
nb::handle ndarray_type;
nb::handle scalar_type;  // of a result without axes, which `+=` replaces and does not change

nb::object instance_of(nb::handle type, Handle handle) {
    nb::object array = nb::inst_alloc(type);
    new (nb::inst_ptr<Array>(array)) Array(std::move(handle));
    nb::inst_mark_ready(array);
    return array;
}

// The addresses of its first byte and past its last. Its memory is shared.
std::pair<std::intptr_t, std::intptr_t> bytes_of(const Handle& x) {
    const auto start = std::bit_cast<std::intptr_t>(x.storage->shared_memory()->data);
    const auto width = static_cast<std::intptr_t>(itemsize(x.storage->dtype()));
    const View view = x.as_view();
    const auto [first, last] =
        (view.footprint() != nullptr ? *view.footprint() : Handle{x.storage}.as_view().layout)
            .span();
    return {start + first * width, start + (last + 1) * width};
}

bool is_same_view(const Array& a, const Array& b) {
    if (a.storage != b.storage) return false;
    const View first = a.as_view();
    const View second = b.as_view();
    return first.lens == second.lens && first.layout == second.layout &&
           first.chain == second.chain;
}

bool is_contiguous(const Array& x) {
    return !x.view || (!x.view->chain && x.view->layout.is_contiguous());
}

// It differs after a write. There is none while another library can write unseen.
std::optional<std::uint64_t> version_of(const Array& x) {
    const Storage& storage = Scope::for_reading(x.storage);
    return storage.shared_memory() == nullptr ? std::optional(storage.version()) : std::nullopt;
}

bool is_weak(const Array& x) { return !x.view && x.ndim() == 0 && detail::is_weak(x.read()); }

// The same array, as an instance of another class. Numbers stay as they are, and only what has no
// axes can be a scalar.
nb::object as_class(nb::handle object, nb::handle type) {
    if (!type.is(array_type) && !type.is(ndarray_type) && !type.is(scalar_type))
        throw TypeError("as_class: that is no class of arrays");
    if (as_handle(object) == nullptr) return nb::borrow(object);
    const Array& x = *nb::inst_ptr<Array>(object);
    if (type.is(scalar_type) && x.ndim() > 0) type = ndarray_type;
    return object.type().is(type) || is_weak(x) ? nb::borrow(object) : instance_of(type, x);
}

// The code of an array of `fusile.numpy` is its dtype's value. Those of bool, int, float and
// complex follow, for Python's numbers and for weak arrays, and then that of anything else.
int type_code(nb::handle object) {
    constexpr int numbers = static_cast<int>(float8_e5m2) + 1;
    PyObject* x = object.ptr();
    if (PyBool_Check(x)) return numbers;
    if (PyLong_CheckExact(x)) return numbers + 1;
    if (PyFloat_CheckExact(x)) return numbers + 2;
    if (PyComplex_CheckExact(x)) return numbers + 3;
    if (as_handle(object) == nullptr) return numbers + 4;
    const Array& array = *nb::inst_ptr<Array>(object);
    const DType dtype = array.dtype();
    if (family_of(object) == Family::numpy) return static_cast<int>(dtype);
    if (!is_weak(array)) return numbers + 4;
    const bool is_complex = dtype == complex64 || dtype == complex128;
    return numbers + (is_complex ? 3 : dtype >= float16 ? 2 : dtype == bool_ ? 0 : 1);
}

// Nothing else writes between the function's reading and the write of its result.
void update(const Array& x, nb::handle function) {
    x.require_writable();
    const Handle target = x;
    const Storage::Lock held = Scope::for_writing(target.storage).lock();
    Tensor values = handle_of(call_python(function)).read();
    target.write(std::move(values));
}

}  // namespace

Tensor Handle::read(detail::SharedReads* reads) const {
    const Handle kept = *this;  // another thread may export this array, and so change its storage
    return Scope::for_reading(kept.storage).read(kept.view.get(), reads);
}

void Handle::write(Tensor values) const {
    require_writable();
    if (values.dims() != shape() || values.dtype() != dtype() ||
        values.device() != storage->device())
        throw ValueError("an array is given values of another shape, dtype or device");
    if (detail::is_weak(values)) values = inside([&] { return values.astype(values.dtype()); });
    Scope::for_writing(storage).write(view.get(), std::move(values));
}

void Handle::require_writable() const {
    if (view && view->is_read_only)
        throw ValueError(
            "this array is read-only, as a broadcast, a diagonal, a window or another library's "
            "read-only memory is; write to a copy, asarray(x, copy=True)");
}

bool may_overlap(const Handle& a, const Handle& b) {
    if (a.storage == b.storage) {
        const View first = a.as_view();
        const View second = b.as_view();
        return first.footprint() == nullptr || second.footprint() == nullptr ||
               detail::may_overlap(*first.footprint(), *second.footprint());
    }
    if (a.storage->shared_memory() == nullptr || b.storage->shared_memory() == nullptr)
        return false;
    return bytes_of(a).first < bytes_of(b).second && bytes_of(b).first < bytes_of(a).second;
}

Handle* as_handle(nb::handle object) {
    return nb::isinstance<Array>(object) && nb::inst_ready(object) ? nb::inst_ptr<Array>(object)
                                                                   : nullptr;
}

Handle& handle_of(nb::handle object) {
    Handle* handle = as_handle(object);
    if (handle == nullptr)
        throw TypeError(std::string("an array is needed, not a ") + nb::inst_name(object).c_str());
    return *handle;
}

std::vector<Tensor> read_all(nb::handle arrays) {
    std::vector<Tensor> tensors;
    for (const nb::handle x : arrays) tensors.push_back(handle_of(x).read());
    return tensors;
}

Family family_of(nb::handle array) {
    return array.type().is(array_type) ? Family::ordinary : Family::numpy;
}

nb::object to_array(Handle handle, Family family) {
    if (family == Family::ordinary) return instance_of(array_type, std::move(handle));
    const nb::handle type = handle.view || handle.ndim() > 0 ? ndarray_type : scalar_type;
    return instance_of(type, std::move(handle));
}

nb::object to_array(Tensor tensor) {
    return to_array(Handle{std::make_shared<Storage>(std::move(tensor))});
}

nb::object weak_array(nb::handle number, std::optional<Device> device) {
    const dynamic::Any value = to_any(number);
    return to_array(inside([&] {
        const Device place = device ? *device : default_device();
        const auto* size = std::get_if<Dim>(&value);
        return size != nullptr ? detail::weak_size(*size, place)
                               : detail::weak_tensor(std::get<Scalar>(value), place);
    }));
}

void define_handle(nb::module_& module) {
    array_type =
        nb::class_<Array>(module, "Array", nb::is_weak_referenceable(),
                          "Make one with `asarray`, `zeros` and the like.")
            .def_prop_ro("shape",
                         [](const Array& x) {
                             return x.view ? to_shape(x.shape()) : to_shape(x.storage->shape());
                         })
            .def_prop_ro("ndim", [](const Array& x) { return x.ndim(); })
            .def_prop_ro("size", [](const Array& x) { return to_size(x.size()); })
            .def_prop_ro("nbytes",
                         [](const Array& x) { return to_size(x.size() * itemsize(x.dtype())); })
            .def_prop_ro("dtype", [](const Array& x) { return x.dtype(); })
            .def_prop_ro("device", [](const Array& x) { return x.storage->device(); })
            .release();
    module
        .def("copy",
             [](nb::handle x) {
                 return to_array({std::make_shared<Storage>(handle_of(x).read())}, family_of(x));
             })
        .def("set_numpy_classes",
             [](nb::handle ndarray, nb::handle scalar) {
                 ndarray_type = ndarray.inc_ref();
                 scalar_type = scalar.inc_ref();
             })
        .def("as_class", as_class, nb::arg().none(), nb::arg())
        .def("type_code", type_code, nb::arg().none())
        .def("version_of", version_of)
        .def("is_contiguous", is_contiguous)
        .def("backdate", [](const Array& x) { x.storage->backdate(); })
        .def("is_in_transform", Scope::is_open)
        .def("update", update)
        .def("assign", [](const Array& x, const Array& values) { x.write(values.read()); })
        .def("is_same_view", is_same_view)
        .def("may_overlap", [](const Array& a, const Array& b) { return may_overlap(a, b); })
        .def("storage_id",
             [](const Array& x) { return std::bit_cast<std::uintptr_t>(x.storage.get()); })
        .def("is_written", [](const Array& x) { return x.storage->version() != 0; })
        .def("is_new", [](const Array& x) { return Scope::is_new(*x.storage); })
        .def("is_traced",
             [](const Array& x) {
                 Storage& storage = Scope::for_reading(x.storage);
                 return storage.shared_memory() == nullptr && detail::is_traced(x.read());
             })
        .def("is_weak", is_weak)
        .def("weak_array", weak_array, nb::arg(), nb::arg().none())
        .def("number_of", [](const Array& x) {
            const auto number = is_weak(x) ? detail::number_of(x.read()) : std::nullopt;
            return number ? to_number(*number) : nb::none();
        });
}

}  // namespace fusile::python
