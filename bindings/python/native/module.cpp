// The types of `fusile._core`.

#include <fusile/device.hpp>
#include <fusile/error.hpp>

#include "handle.hpp"
#include "lang.hpp"

namespace fusile::python {
namespace {

template <class Exception>
void raise_as(PyObject* type) {
    nb::register_exception_translator(
        [](const std::exception_ptr& thrown, void* python_type) {
            try {
                std::rethrow_exception(thrown);
            } catch (const Exception& error) {
                // A message may quote a file's name or its bytes.
                PyErr_Format(static_cast<PyObject*>(python_type), "%s",
                             in_python_spelling(error.what()).c_str());
            }
        },
        type);
}

template <class Exception>
void define_error(nb::module_& module, const char* name, const nb::tuple& bases) {
    PyObject* type =
        PyErr_NewException((std::string("fusile.") + name).c_str(), bases.ptr(), nullptr);
    module.attr(name) = nb::handle(type);
    raise_as<Exception>(type);
}

// The last that is registered is tried first.
void define_errors(nb::module_& module) {
    const nb::handle value_error = PyExc_ValueError;
    raise_as<ValueError>(PyExc_ValueError);
    raise_as<TypeError>(PyExc_TypeError);
    raise_as<IndexError>(PyExc_IndexError);
    raise_as<MemoryError>(PyExc_MemoryError);
    define_error<ShapeError>(module, "ShapeError", nb::make_tuple(value_error));
    define_error<DeviceError>(module, "DeviceError", nb::make_tuple(value_error));
    define_error<CollectiveError>(module, "CollectiveError",
                                  nb::make_tuple(module.attr("DeviceError")));
    define_error<FileError>(module, "FileError",
                            nb::make_tuple(nb::handle(PyExc_OSError), value_error));
}

void define_dtypes(nb::module_& module) {
    nb::enum_<DType> dtypes(module, "DType");
    for (int number = 0; number <= static_cast<int>(float8_e5m2); ++number)
        dtypes.value(to_string(static_cast<DType>(number)).data(), static_cast<DType>(number));
    dtypes.def("__repr__", [](DType dtype) { return "fusile." + std::string(to_string(dtype)); })
        .def("__str__", [](DType dtype) { return to_string(dtype); })
        .def_prop_ro("itemsize", itemsize);
    module.def("promote", result_type).def("can_cast", can_cast);
}

void define_devices(nb::module_& module) {
    nb::class_<Device>(module, "Device")
        .def(nb::init_implicit<std::string_view>())
        .def_prop_ro("name", &Device::name)
        .def_prop_ro("description", &Device::description)
        .def("supports", &Device::supports)
        .def(
            "__eq__", [](Device a, Device b) { return a == b; }, nb::is_operator(),
            nb::arg().noconvert())
        .def("__hash__", [](Device device) { return std::hash<std::string>()(device.name()); })
        .def("__str__", &Device::name)
        .def("__repr__", [](Device device) { return "fusile.Device('" + device.name() + "')"; })
        .def("__reduce__", [](Device device) {
            return nb::make_tuple(nb::type<Device>(), nb::make_tuple(device.name()));
        });
    module.def("devices", devices, nb::call_guard<Inside>())
        .def("default_device", default_device, nb::call_guard<Inside>())
        .def("set_default_device", set_default_device);
}

}  // namespace

Package& package() {
    static Package handed_over;
    return handed_over;
}

std::shared_ptr<const nb::object> shared(nb::object object) {
    const auto drop = [](const nb::object* held) {
        if (!nb::is_alive()) return;
        const WithGil locked;
        delete held;
    };
    return {new nb::object(std::move(object)), drop};
}

}  // namespace fusile::python

NB_MODULE(_core, module) {
    using namespace fusile::python;
    nb::set_leak_warnings(false);  // the package's types stay to the end
    define_shutdown();
    define_errors(module);
    define_dtypes(module);
    define_devices(module);
    define_sizes(module);
    define_handle(module);
    define_settings(module);
    define_reports(module);
    define_calls(module);
    define_views(module);
    define_exchange(module);
    define_files(module);
    define_jit(module);
    define_transforms(module);
    define_graphs(module);
    define_lang();
    module.def("install",
               [](nb::handle convert, nb::handle numpy_scalar_type, const nb::str& folder) {
                   package() = {convert.inc_ref(), numpy_scalar_type.inc_ref(), folder.inc_ref()};
               });
}
