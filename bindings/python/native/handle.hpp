// What Python's Array is: a storage, or a view of one.

#pragma once

#include <vector>

#include "native.hpp"
#include "storage.hpp"

namespace fusile::python {

struct Handle {
    StoragePtr storage;
    std::shared_ptr<const View> view = nullptr;  // null for the whole

    Dims shape() const { return view ? view->shape() : storage->shape(); }
    std::size_t ndim() const {
        if (!view) return storage->shape().size();
        return view->chain ? view->chain->shape().size() : view->layout.shape.size();
    }
    DType dtype() const { return view && view->lens ? view->lens->dtype : storage->dtype(); }
    /// The view, or one of the whole.
    View as_view() const { return view ? *view : View::whole(storage->shape()); }

    /// Its values at this moment.
    Tensor read(detail::SharedReads* reads = nullptr) const;
    /// The values have its shape, dtype and device. Throws ValueError if it is read-only.
    void write(Tensor values) const;
    void require_writable() const;
};

/// False only if no write to one can change the other.
bool may_overlap(const Handle& a, const Handle& b);

/// Null if it is no array.
Handle* as_handle(nb::handle object);
/// Throws TypeError if it is no array.
Handle& handle_of(nb::handle object);
std::vector<Tensor> read_all(nb::handle arrays);

/// `fusile.numpy` has subclasses of Array. If an op is given one of those, so are its results.
enum class Family : std::uint8_t { ordinary, numpy };
Family family_of(nb::handle array);

nb::object to_array(Handle handle, Family family = Family::ordinary);
/// Of a number or a Dim. On the default device, if none is given.
nb::object weak_array(nb::handle number, std::optional<Device> device);

}  // namespace fusile::python
