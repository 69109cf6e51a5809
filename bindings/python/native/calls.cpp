// Ops by name, on Python's values.

#include <algorithm>
#include <array>

#include <fusile/creation.hpp>
#include <fusile/error.hpp>
#include <fusile/transforms/flat.hpp>

#include "handle.hpp"
#include "lang.hpp"

namespace fusile::python {
namespace {

using dynamic::Any;

class Reader {
public:
    /// Without `reads`, it copies shared memory at once.
    explicit Reader(detail::SharedReads* reads = nullptr) : reads_(reads) {}

    Any read(nb::handle object, int depth = 0) {
        if (depth > max_nesting) throw ValueError("an argument nests too deeply");
        PyObject* x = object.ptr();
        if (const Handle* array = as_handle(object)) {
            has_floats_ |= array->dtype() >= float16;
            family_ = std::max(family_, family_of(object));
            return array->read(reads_);
        }
        if (object.is_none()) return {};
        if (PyBool_Check(x)) return Scalar(x == Py_True);
        if (PyLong_Check(x)) return integer(object);
        if (PyFloat_Check(x)) return Scalar(PyFloat_AsDouble(x));
        if (PyTuple_Check(x) || PyList_Check(x)) {
            dynamic::List list;
            for (const nb::handle item : object) list.push_back(read(item, depth + 1));
            return list;
        }
        if (PySlice_Check(x)) {
            static const std::array names = {interned("start"), interned("stop"), interned("step")};
            dynamic::List bounds;
            bounds.reserve(names.size());
            for (const nb::handle name : names) bounds.push_back(bound(object.attr(name).ptr()));
            return bounds;
        }
        if (x == Py_Ellipsis) return std::string("...");
        if (PyUnicode_Check(x)) return text(object);
        if (PyDict_Check(x)) return named(nb::borrow<nb::dict>(object), depth + 1);
        if (PyComplex_Check(x))
            return Scalar(std::complex(PyComplex_RealAsDouble(x), PyComplex_ImagAsDouble(x)));
        if (DType dtype{}; nb::try_cast(object, dtype, false)) {
            has_floats_ |= dtype >= float16;
            return dtype;
        }
        if (nb::isinstance<Dim>(object)) return dynamic::from_size(nb::cast<const Dim&>(object));
        if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
        return read(call_python(package().convert_foreign, object), depth + 1);
    }

    dynamic::Named named(const nb::dict& items, int depth = 0) {
        dynamic::Named all;
        for (const auto [name, item] : items) {
            if (!PyUnicode_Check(name.ptr())) throw TypeError("a name is not a string");
            all.emplace_back(text(name), read(item, depth));
        }
        return all;
    }

    Family family() const { return family_; }

    /// Only beside floats can an integer of more than 64 bits stand as one.
    void require_fit() const {
        if (has_huge_integer_ && !has_floats_) throw ValueError("an integer does not fit 64 bits");
    }

private:
    static constexpr int max_nesting = 8;

    Scalar integer(nb::handle object) {
        if (std::int64_t value = 0; nb::try_cast(object, value)) return value;
        if (std::uint64_t value = 0; nb::try_cast(object, value)) return value;
        has_huge_integer_ = true;
        const double value = PyLong_AsDouble(object.ptr());
        if (PyErr_Occurred() == nullptr) return value;
        PyErr_Clear();
        throw ValueError("an integer is too large for any dtype");
    }

    // Any size will do, as for a list.
    static Any bound(PyObject* object) {
        if (object == Py_None) return {};
        if (!PyLong_Check(object)) {
            if (nb::isinstance<Dim>(object))
                return dynamic::from_size(nb::cast<const Dim&>(nb::handle(object)));
            if (const Handle* array = as_handle(object)) {
                if (Tensor position = array->read(); detail::is_traced(position)) return position;
            }
        }
        const Py_ssize_t value = PyNumber_AsSsize_t(object, nullptr);
        if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
        return Scalar(value);
    }

    static std::string text(nb::handle object) {
        // A path may hold bytes that are no UTF-8.
        const auto bytes = nb::steal<nb::bytes>(
            PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape"));
        if (!bytes.is_valid()) throw nb::python_error();
        return {bytes.c_str(), bytes.size()};
    }

    detail::SharedReads* reads_;
    bool has_huge_integer_ = false;
    bool has_floats_ = false;
    Family family_ = Family::ordinary;
};

nb::object to_text(const std::string& text) {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

nb::object to_python(const Any& value, Family family = Family::ordinary) {
    if (const auto* tensor = std::get_if<Tensor>(&value))
        return to_array({std::make_shared<Storage>(*tensor)}, family);
    if (const auto* text = std::get_if<std::string>(&value)) return to_text(*text);
    if (const auto* number = std::get_if<Scalar>(&value)) return to_number(*number);
    if (const auto* size = std::get_if<Dim>(&value)) return to_size(*size);
    if (const auto* items = std::get_if<dynamic::List>(&value)) {
        nb::list list;
        for (const Any& item : *items) list.append(to_python(item, family));
        return list;
    }
    if (const auto* items = std::get_if<dynamic::Named>(&value)) {
        nb::dict dict;
        for (const auto& [name, item] : *items) dict[to_text(name)] = to_python(item, family);
        return dict;
    }
    return nb::none();
}

void collect_tensors(Any& value, std::vector<Tensor*>& tensors) {
    if (auto* tensor = std::get_if<Tensor>(&value)) {
        tensors.push_back(tensor);
    } else if (auto* items = std::get_if<dynamic::List>(&value)) {
        for (Any& item : *items) collect_tensors(item, tensors);
    }
}

nb::object call_by_name(std::string_view op, const nb::args& given, const nb::kwargs& options) {
    if (has_traced_values(given)) return call_on_traced_values(op, given, options);
    detail::SharedReads reads;
    Reader reader(&reads);
    dynamic::List arguments;
    arguments.reserve(given.size());
    for (const nb::handle argument : given) arguments.push_back(reader.read(argument));
    dynamic::Named keywords = reader.named(options);
    reader.require_fit();
    const CallSite site = callers_site();
    const Any outcome = inside([&] {
        Any result = dynamic::call(op, arguments, keywords, site);
        if (!reads.empty()) {
            arguments.clear();
            keywords.clear();
            std::vector<Tensor*> results;
            collect_tensors(result, results);
            reads.settle(results);
        }
        return result;
    });
    return to_python(outcome, reader.family());
}

// For generate_ops.py.
void define_descriptions(nb::module_& module) {
    using dynamic::OpDescription, dynamic::Parameter;
    static constexpr std::array passings = {"by_position", "either", "by_name", "variadic"};
    static constexpr std::array kinds = {"plain", "elementwise", "view", "read_only_view"};
    nb::class_<Parameter>(module, "Parameter")
        .def_ro("name", &Parameter::name)
        .def_ro("type", &Parameter::type)
        .def_ro("is_keyword", &Parameter::is_keyword)
        .def_prop_ro("has_default", [](const Parameter& x) { return x.default_value.has_value(); })
        .def_prop_ro("default",
                     [](const Parameter& x) { return to_python(x.default_value.value()); })
        .def_prop_ro("passing",
                     [](const Parameter& x) { return passings.at(static_cast<int>(x.passing)); });
    nb::class_<OpDescription>(module, "OpDescription")
        .def_ro("parameters", &OpDescription::parameters)
        .def_ro("result", &OpDescription::result)
        .def_ro("summary", &OpDescription::summary)
        .def_prop_ro("kind",
                     [](const OpDescription& x) { return kinds.at(static_cast<int>(x.kind)); });
    module.def("op_names", dynamic::op_names).def("describe", dynamic::describe);
}

}  // namespace

// Among the operands of arithmetic, a NumPy scalar keeps its dtype, where the device has that.
nb::object call_elementwise(std::string_view op, const nb::args& operands) {
    if (has_traced_values(operands)) return call_on_traced_values(op, operands, {});
    const auto is_typed = [](nb::handle x) {
        return PyObject_TypeCheck(x.ptr(), reinterpret_cast<PyTypeObject*>(
                                               package().numpy_scalar_type.ptr())) != 0;
    };
    bool has_typed = false;
    std::optional<Device> device;
    for (const nb::handle x : operands) {
        has_typed |= is_typed(x);
        if (const Handle* array = as_handle(x); array != nullptr && !device)
            device = array->storage->device();
    }
    if (!has_typed) return call_by_name(op, operands, {});
    if (!device) device = inside(default_device);
    nb::list typed;
    for (const nb::handle x : operands) {
        const auto dtype =
            is_typed(x) ? std::optional(std::get<DType>(to_any(x.attr("dtype")))) : std::nullopt;
        if (!dtype || !device->supports(*dtype)) {
            typed.append(x);
        } else {
            const auto value = std::get<Scalar>(to_any(x));
            typed.append(inside([&] { return full({}, value, *dtype, *device); }));
        }
    }
    return call_by_name(op, nb::borrow<nb::args>(nb::tuple(typed)), {});
}

nb::object to_number(Scalar number) {
    const auto real = std::bit_cast<double>(number.bits());
    if (number.dtype() == bool_) return nb::bool_(number.bits() != 0);
    if (number.dtype() == int64) return nb::int_(static_cast<std::int64_t>(number.bits()));
    if (number.dtype() == uint64) return nb::int_(number.bits());
    if (number.dtype() == float64) return nb::float_(real);
    return nb::steal(PyComplex_FromDoubles(real, number.imaginary()));
}

Any to_any(nb::handle object) {
    Reader reader;
    Any value = reader.read(object);
    reader.require_fit();
    return value;
}

void define_calls(nb::module_& module) {
    module.def("call", call_by_name).def("elementwise", call_elementwise);
    define_descriptions(module);
    // Only their stubs differ.
    module.attr("call_many") = module.attr("call");
    module.attr("call_any") = module.attr("call");
}

}  // namespace fusile::python
