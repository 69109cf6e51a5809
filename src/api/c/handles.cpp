// Devices, tensors and lists.

#include <algorithm>

#include <fusile/creation.hpp>
#include <fusile/interop.hpp>
#include <fusile/stats.hpp>
#include <fusile/version.hpp>

#include "api/c/boundary.hpp"
#include "api/unreadable.hpp"
#include "base/types/dtype.hpp"

namespace fusile::capi {
namespace {

static_assert(FUSILE_FLOAT8_E5M2 == static_cast<int>(all_dtypes.back()));

Shape shape_at(const std::int64_t* numbers, int ndim) {
    const auto items = per_axis(numbers, ndim);
    return {items.begin(), items.end()};
}

void give(fusile_tensor** result, Tensor tensor) {
    non_null(result, "the place for the tensor");
    *result = new fusile_tensor{std::move(tensor)};
}

}  // namespace

DType checked_dtype(int number) {
    if (fusile_dtype_name(number) == nullptr) fail<TypeError>("{} is no fusile_dtype", number);
    return static_cast<DType>(number);
}

}  // namespace fusile::capi

namespace fu = fusile;
namespace capi = fusile::capi;

const char* fusile_version() { return fu::version().data(); }

const char* fusile_dtype_name(int dtype) {
    const bool exists = dtype >= 0 && dtype < std::ssize(fu::all_dtypes);
    return exists ? fu::to_string(fu::all_dtypes[dtype]).data() : nullptr;
}

fusile_status fusile_device_open(const char* name, fusile_device** device) {
    return capi::guarded([&] {
        *capi::non_null(device, "the place for the device") =
            capi::handle_of(fu::Device(capi::non_null(name, "the name")));
    });
}

const char* fusile_device_name(const fusile_device* device) {
    const char* name = nullptr;
    capi::guarded([&] { name = capi::device_of(device).name().c_str(); });
    return name;
}

fusile_status fusile_devices(fusile_device** devices, size_t room, size_t* count) {
    return capi::guarded([&] {
        const auto places = capi::items_at(devices, room, "the room for the devices");
        const std::vector<fu::Device> all = fu::devices();
        *capi::non_null(count, "the place for the count") = all.size();
        std::ranges::transform(std::span(all).first(std::min(room, all.size())), places.begin(),
                               capi::handle_of);
    });
}

fusile_status fusile_from_bytes(const void* data, size_t bytes, fusile_dtype dtype,
                                const int64_t* shape, int ndim, const fusile_device* device,
                                fusile_tensor** tensor) {
    return capi::guarded([&] {
        capi::give(tensor, fu::from_bytes(capi::items_at(static_cast<const std::byte*>(data), bytes,
                                                         "the data"),
                                          capi::checked_dtype(dtype), capi::shape_at(shape, ndim),
                                          capi::device_of(device)));
    });
}

fusile_status fusile_borrow(const void* data, fusile_dtype dtype, const int64_t* shape,
                            const int64_t* strides, int ndim, const fusile_device* device,
                            void (*release)(void*), void* context, fusile_tensor** tensor) {
    return capi::guarded([&] {
        capi::non_null(tensor, "the place for the tensor");
        fu::BorrowOptions options;
        if (strides != nullptr) options.strides = capi::shape_at(strides, ndim);
        if (release != nullptr) options.release = [=] { release(context); };
        capi::give(tensor, fu::borrow(data, capi::checked_dtype(dtype), capi::shape_at(shape, ndim),
                                      capi::device_of(device), std::move(options)));
    });
}

fusile_status fusile_to_bytes(const fusile_tensor* tensor, void* data, size_t bytes) {
    return capi::guarded([&] {
        const fu::Tensor& x = capi::tensor_of(tensor);
        if (std::cmp_not_equal(bytes, x.nbytes()))
            fu::fail<fu::ShapeError>("the tensor has {} bytes, and the room {}", x.nbytes(), bytes);
        x.copy_to_host(capi::items_at(static_cast<std::byte*>(data), bytes, "the room").data());
    });
}

fusile_status fusile_data_pointer(const fusile_tensor* tensor, const void** data) {
    return capi::guarded([&] {
        *capi::non_null(data, "the place for the address") =
            fu::data_pointer(capi::tensor_of(tensor));
    });
}

fusile_status fusile_retain(const fusile_tensor* tensor, fusile_tensor** copy) {
    return capi::guarded([&] { capi::give(copy, capi::tensor_of(tensor)); });
}

void fusile_release(fusile_tensor* tensor) { delete tensor; }

int fusile_ndim(const fusile_tensor* tensor) {
    return tensor != nullptr ? tensor->value.ndim() : 0;
}

const int64_t* fusile_shape(const fusile_tensor* tensor) {
    const int64_t* shape = nullptr;
    if (tensor != nullptr) capi::guarded([&] { shape = tensor->value.shape().data(); });
    return shape;
}

size_t fusile_nbytes(const fusile_tensor* tensor) {
    size_t bytes = 0;
    if (tensor != nullptr) capi::guarded([&] { bytes = tensor->value.nbytes(); });
    return bytes;
}

fusile_dtype fusile_dtype_of(const fusile_tensor* tensor) {
    return tensor != nullptr ? static_cast<fusile_dtype>(tensor->value.dtype()) : FUSILE_BOOL;
}

fusile_device* fusile_device_of(const fusile_tensor* tensor) {
    return tensor != nullptr ? capi::handle_of(tensor->value.device()) : nullptr;
}

size_t fusile_live_bytes() { return fu::stats().live_bytes; }

size_t fusile_list_size(const fusile_list* list) {
    return list != nullptr ? list->tensors.size() : 0;
}

const fusile_tensor* fusile_list_tensor(const fusile_list* list, size_t index) {
    if (index >= fusile_list_size(list)) return nullptr;
    const fusile_tensor& tensor = list->tensors[index];
    return capi::guarded([&] { fu::require_readable(tensor.value); }) == FUSILE_OK ? &tensor
                                                                                   : nullptr;
}

const char* fusile_list_name(const fusile_list* list, size_t index) {
    return index < fusile_list_size(list) ? list->names[index].c_str() : nullptr;
}

void fusile_list_release(fusile_list* list) { delete list; }
