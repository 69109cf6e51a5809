// Memory that goes between Fusile and other libraries.

#include <bit>

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>

#include <fusile/creation.hpp>
#include <fusile/error.hpp>
#include <fusile/graph.hpp>
#include <fusile/interop.hpp>

#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {
namespace {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
    using Code = nb::dlpack::dtype_code;
    // DLPack has had these two codes since version 1.1.
    if (dtype == float8_e4m3fn) return {10, 8, 1};
    if (dtype == float8_e5m2) return {12, 8, 1};
    const Code code = dtype == bool_      ? Code::Bool
                      : dtype <= int64    ? Code::Int
                      : dtype <= uint64   ? Code::UInt
                      : dtype == bfloat16 ? Code::Bfloat
                      : dtype <= float64  ? Code::Float
                                          : Code::Complex;
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * itemsize(dtype)), 1};
}

DType dtype_from(nb::dlpack::dtype given) {
    for (int number = 0; number <= static_cast<int>(float8_e5m2); ++number) {
        if (dlpack_dtype(static_cast<DType>(number)) == given) return static_cast<DType>(number);
    }
    throw TypeError("from_dlpack: there is no dtype for DLPack's code " +
                    std::to_string(given.code) + " of " + std::to_string(given.bits) + " bits");
}

/// The start of DLPack's `DLManagedTensorVersioned`. nanobind neither shows nor sets its flags.
struct VersionedHeader {
    static constexpr std::uint64_t read_only = 1;
    static constexpr std::uint64_t is_copied = 2;

    std::uint32_t major, minor;
    void* manager;
    void (*deleter)(void*);
    std::uint64_t flags;
};

// Null for a capsule from before version 1.
VersionedHeader* header_of(nb::handle capsule) {
    constexpr const char* name = "dltensor_versioned";
    return PyCapsule_IsValid(capsule.ptr(), name) != 0
               ? static_cast<VersionedHeader*>(PyCapsule_GetPointer(capsule.ptr(), name))
               : nullptr;
}

void mark_copied(nb::handle capsule) {
    if (VersionedHeader* header = header_of(capsule)) header->flags |= VersionedHeader::is_copied;
}

nb::capsule owner_of(std::shared_ptr<const Tensor> shared) {
    using Held = std::shared_ptr<const Tensor>;
    return {new Held(std::move(shared)),
            [](void* held) noexcept { delete static_cast<Held*>(held); }};
}

/// An array's elements in shared memory.
struct Export {
    std::shared_ptr<const Tensor> owner;
    std::byte* first = nullptr;
    detail::Strided layout;
    bool is_read_only = false;
    bool is_foreign = false;
};

// The consumer's stream waits for the values. Its kernels may outlast the export, so Fusile's own
// memory is not used again before they are done.
void hand_to_stream(const Export& memory, std::optional<std::uintptr_t> stream) {
    if (!stream) return;
    const Inside inside;
    if (memory.is_foreign) {
        make_stream_wait(memory.owner->device(), std::bit_cast<void*>(*stream));
    } else {
        data_pointer(*memory.owner, std::bit_cast<void*>(*stream));
    }
}

// A view whose base is otherwise gone is all that is left to store.
void drop_unused_base(Handle& x) {
    if (!x.view || x.storage.use_count() > 1 || x.storage->shared_memory() != nullptr) return;
    const std::uint64_t version = x.storage->version();
    Tensor values = x.read();
    if (x.storage.use_count() == 1 && x.storage->version() == version)
        x = {std::make_shared<Storage>(std::move(values))};
}

// Nothing, where a write to the memory could not reach the array.
std::optional<Export> share(Handle& array) {
    if (Scope::is_open()) return std::nullopt;
    drop_unused_base(array);
    const Handle x = array;
    const View view = x.as_view();
    if (!view.is_strided()) return std::nullopt;
    std::shared_ptr<const Tensor> owner = x.storage->share();
    auto* data = static_cast<std::byte*>(x.storage->shared_memory()->data);
    return Export{std::move(owner), data + view.layout.offset * itemsize(x.dtype()), view.layout,
                  view.is_read_only, x.storage->is_foreign()};
}

template <class... Access>
nb::object as_ndarray(const Export& memory, std::pair<int, int> place) {
    const detail::Strided& layout = memory.layout;
    const std::vector<std::size_t> shape(layout.shape.begin(), layout.shape.end());
    const std::vector<std::int64_t> strides =
        (layout.is_contiguous() ? detail::Strided::whole(layout.shape) : layout).strides;
    return nb::cast(nb::ndarray<nb::array_api, Access...>(
        memory.first, shape.size(), shape.data(), owner_of(memory.owner), strides.data(),
        dlpack_dtype(memory.owner->dtype()), place.first, place.second));
}

// Gives an object with `__dlpack__` and the buffer protocol, whether it is read-only, and its
// strides.
nb::object exported(nb::handle array, std::pair<int, int> place,
                    std::optional<std::uintptr_t> stream) {
    const std::optional<Export> memory = share(handle_of(array));
    if (!memory) return nb::none();
    hand_to_stream(*memory, stream);
    return nb::make_tuple(
        memory->is_read_only ? as_ndarray<nb::ro>(*memory, place) : as_ndarray<>(*memory, place),
        memory->is_read_only, memory->layout.strides);
}

// With the bytes of each element as a last axis, since the buffer protocol has no bfloat16.
nb::object viewed_on_host(nb::handle array) {
    const std::optional<Export> memory = share(handle_of(array));
    if (!memory) return nb::none();
    const detail::Strided& layout = memory->layout;
    const std::size_t width = itemsize(memory->owner->dtype());
    std::vector<std::size_t> shape(layout.shape.begin(), layout.shape.end());
    std::vector<std::int64_t> strides;
    for (const std::int64_t stride : layout.strides) strides.push_back(stride * width);
    shape.push_back(width);
    strides.push_back(1);
    const nb::ndarray<nb::numpy, std::uint8_t> bytes(memory->first, shape.size(), shape.data(),
                                                     owner_of(memory->owner), strides.data());
    return nb::make_tuple(bytes, memory->is_read_only);
}

// An export of new memory, which nothing else has.
nb::object exported_copy(nb::handle array, std::pair<int, int> place,
                         std::optional<std::uintptr_t> stream) {
    const Tensor values = handle_of(array).read();
    const Export memory = inside([&] {
        auto owner = std::make_shared<const Tensor>(detail::in_own_buffer(values));
        auto* data = static_cast<std::byte*>(detail::SharedMemory::of(*owner).data);
        return Export{std::move(owner), data, detail::Strided::whole(values.shape())};
    });
    hand_to_stream(memory, stream);
    return as_ndarray<>(memory, place);
}

detail::Strided layout_of(const nb::ndarray<nb::ro>& array) {
    detail::Strided layout{Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), {}};
    if (array.ndim() > 0)
        layout.strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
    return layout;
}

nb::object imported(nb::handle capsule, Device device) {
    const VersionedHeader* header = header_of(capsule);
    const bool is_marked = header != nullptr && (header->flags & VersionedHeader::read_only) != 0;
    nb::ndarray<nb::ro> array;
    if (!nb::try_cast(capsule, array)) throw TypeError("from_dlpack: this is no DLPack capsule");
    const DType dtype = dtype_from(array.dtype());
    detail::Strided layout = layout_of(array);
    Tensor owner = inside([&] {
        return borrow(array.data(), dtype, layout.shape, device, {layout.strides, [array] {}});
    });
    if (owner.size() == 0) return to_array(std::move(owner));

    // The base is all the memory between the first element and the last.
    const auto [first, last] = layout.span();
    layout.offset = -first;
    auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
    const bool is_read_only = is_marked || layout.may_repeat();
    const bool is_whole = layout.is_contiguous();
    detail::SharedMemory memory{data + first * static_cast<std::int64_t>(itemsize(dtype)), dtype,
                                is_whole ? layout.shape : Shape{last - first + 1}, device};
    return to_array({std::make_shared<Storage>(std::move(owner), std::move(memory)),
                     is_whole && !is_read_only
                         ? nullptr
                         : std::make_shared<const View>(View{layout, nullptr, is_read_only})});
}

/// The axes of some tensors in a new order, by their places in a list.
using Permutations = std::map<std::size_t, std::vector<int>>;

detail::Strided permuted(detail::Strided layout, const Permutations& all, std::size_t place) {
    const auto axes = all.find(place);
    if (axes == all.end()) return layout;
    if (axes->second.size() != layout.shape.size())
        throw ShapeError("a tensor has other axes than its graph");
    detail::Strided result;
    for (const int axis : axes->second) {
        result.shape.push_back(layout.shape.at(axis));
        result.strides.push_back(layout.strides.at(axis));
    }
    return result;
}

// For a library whose own work goes on the device's stream, so that nothing is copied. It gets the
// results' memory to keep. Unless it `waits` for the index checks, their status words follow the
// results.
nb::list run_on_capsules(const Graph& graph, nb::handle capsules, const Permutations& of_inputs,
                         const Permutations& of_results, Device device, std::pair<int, int> place,
                         bool waits) {
    std::vector<nb::ndarray<nb::ro>> arrays;
    for (const nb::handle capsule : capsules)
        arrays.push_back(nb::cast<nb::ndarray<nb::ro>>(capsule));
    std::vector<Tensor> results;
    std::vector<void*> addresses;
    {
        const Inside inside;
        const DefaultsScope without_inputs_too({.device = device});
        std::vector<Tensor> inputs;
        for (const nb::ndarray<nb::ro>& array : arrays) {
            detail::Strided layout = permuted(layout_of(array), of_inputs, inputs.size());
            inputs.push_back(borrow(array.data(), dtype_from(array.dtype()), layout.shape, device,
                                    {std::move(layout.strides)}));
        }
        for (const Tensor& x : graph(inputs)) results.push_back(detail::in_own_buffer(x));
        if (!waits)
            std::ranges::move(detail::open_status_words(results), std::back_inserter(results));
        for (const Tensor& x : results)
            addresses.push_back(waits ? detail::SharedMemory::of(x).data
                                      : detail::SharedMemory::address_of(x));
    }
    nb::list exports;
    for (std::size_t i = 0; i < results.size(); ++i) {
        const auto layout = permuted(detail::Strided::whole(results[i].shape()), of_results, i);
        const std::vector<std::size_t> shape(layout.shape.begin(), layout.shape.end());
        exports.append(nb::ndarray<>(addresses[i], shape.size(), shape.data(),
                                     owner_of(std::make_shared<const Tensor>(results[i])),
                                     layout.strides.data(), dlpack_dtype(results[i].dtype()),
                                     place.first, place.second));
    }
    return exports;
}

using Bytes =
    nb::ndarray<nb::numpy, const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Tensor uploaded(const Bytes& bytes, DType dtype, const Shape& shape, std::optional<Device> device) {
    const Inside inside;
    return from_bytes(std::as_bytes(std::span(bytes.data(), bytes.size())), dtype, shape,
                      device ? *device : default_device());
}

void download(nb::handle array,
              const nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& room) {
    detail::SharedReads reads;
    Tensor values = handle_of(array).read(&reads);
    if (std::cmp_not_equal(room.size(), values.nbytes())) throw ValueError("the sizes differ");
    const Inside inside;
    std::exchange(values, {}).copy_to_host(room.data());
    reads.settle({});
}

}  // namespace

void define_exchange(nb::module_& module) {
    module.def("export", exported, nb::arg(), nb::arg(), nb::arg().none())
        .def("export_copy", exported_copy, nb::arg(), nb::arg(), nb::arg().none())
        .def("view_on_host", viewed_on_host)
        .def("mark_copied", mark_copied)
        .def("borrow", imported)
        .def("run_on_capsules", run_on_capsules)
        .def("device_on_stream",
             [](std::string_view name, std::uintptr_t stream) {
                 const Inside inside;
                 return Device(name, {.stream = std::bit_cast<void*>(stream)});
             })
        .def("stream_of",
             [](Device device) {
                 return std::bit_cast<std::uintptr_t>(native_handles(device).stream);
             })
        .def("upload", uploaded, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
        .def("download", download);
}

}  // namespace fusile::python
