// Memory that goes between Fusile and other libraries.

#include <bit>

#include <nanobind/ndarray.h>

#include <fusile/creation.hpp>
#include <fusile/error.hpp>
#include <fusile/interop.hpp>
#include <fusile/transforms/flat.hpp>

#include "native.hpp"

namespace fusile::python {
namespace {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
    using Code = nb::dlpack::dtype_code;
    const Code code = dtype == bool_      ? Code::Bool
                      : dtype <= int64    ? Code::Int
                      : dtype <= uint64   ? Code::UInt
                      : dtype == bfloat16 ? Code::Bfloat
                      : dtype <= float64  ? Code::Float
                                          : Code::Complex;
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * itemsize(dtype)), 1};
}

DType dtype_from(nb::dlpack::dtype given) {
    for (int number = 0; number <= static_cast<int>(complex128); ++number) {
        if (dlpack_dtype(static_cast<DType>(number)) == given) return static_cast<DType>(number);
    }
    throw TypeError("from_dlpack: there is no dtype for DLPack's code " +
                    std::to_string(given.code) + " of " + std::to_string(given.bits) + " bits");
}

nb::capsule owner_of(const Tensor& tensor) {
    return {new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); }};
}

const void* address_for(const Tensor& tensor, std::optional<std::uintptr_t> stream) {
    const Inside inside;
    return stream ? data_pointer(tensor, std::bit_cast<void*>(*stream)) : data_pointer(tensor);
}

template <class... Access>
nb::ndarray<nb::array_api, Access...> exported(const Tensor& tensor, std::pair<int, int> place,
                                               std::optional<std::uintptr_t> stream) {
    const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
    return {const_cast<void*>(address_for(tensor, stream)),
            shape.size(),
            shape.data(),
            owner_of(tensor),
            nullptr,
            dlpack_dtype(tensor.dtype()),
            place.first,
            place.second};
}

Tensor imported(const nb::ndarray<nb::ro>& array, Device device) {
    const Inside inside;
    BorrowOptions options{.release = [array] {}};
    if (array.ndim() > 0)
        options.strides.emplace(array.stride_ptr(), array.stride_ptr() + array.ndim());
    return borrow(array.data(), dtype_from(array.dtype()),
                  Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), device,
                  std::move(options));
}

using Bytes =
    nb::ndarray<nb::numpy, const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Tensor uploaded(const Bytes& bytes, DType dtype, const Shape& shape, std::optional<Device> device) {
    const Inside inside;
    return from_bytes(std::as_bytes(std::span(bytes.data(), bytes.size())), dtype, shape,
                      device ? *device : default_device());
}

void download(const Tensor& tensor,
              const nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& room) {
    if (std::cmp_not_equal(room.size(), tensor.nbytes())) throw ValueError("the sizes differ");
    const Inside inside;
    tensor.copy_to_host(room.data());
}

// Nothing, if the tensor is traced or its memory is not the host's.
std::optional<Bytes> viewed(const Tensor& tensor) {
    if (tensor.size() == 0 || tensor.device() != Device("cpu") || detail::is_traced(tensor))
        return std::nullopt;
    return Bytes(address_for(tensor, {}), {static_cast<std::size_t>(tensor.nbytes())},
                 owner_of(tensor));
}

}  // namespace

void define_exchange(nb::module_& module) {
    module.def("export_read_only", exported<nb::ro>, nb::arg(), nb::arg(), nb::arg().none())
        .def("export_writable", exported<>, nb::arg(), nb::arg(), nb::arg().none())
        .def("borrow", imported)
        .def("stream_of",
             [](Device device) {
                 return std::bit_cast<std::uintptr_t>(native_handles(device).stream);
             })
        .def("upload", uploaded, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
        .def("download", download)
        .def("view_on_host", viewed)
        .def("is_traced", detail::is_traced);
}

}  // namespace fusile::python
