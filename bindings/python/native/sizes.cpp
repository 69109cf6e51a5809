// `Dim`, which stands for an integer wherever Python lets it.

#include <fusile/error.hpp>

#include "handle.hpp"

namespace fusile::python {
namespace {

[[noreturn]] void refuse(const std::string& what, const char* remedy) {
    const CallSite site = callers_site();
    throw ShapeError(std::string(site.file) + ':' + std::to_string(site.line) + ": " + what +
                     " known only when the graph is run; " + remedy);
}

std::int64_t as_integer(const Dim& size) {
    if (!size.is_symbolic()) return size.value();
    refuse("the size " + to_string(size) + " is read as a plain number, and is",
           "keep it a Dim, which ops take for sizes and operands (x.shape[0] for len(x), n ** 0.5 "
           "for math.sqrt(n)), loop with fori_loop or scan, or give that axis a fixed extent");
}

template <class Compare>
bool compared(const Dim& a, const char* relation, const Dim& b, Compare compare) {
    try {
        return compare(a, b);
    } catch (const ShapeError&) {
        refuse("whether " + to_string(a) + ' ' + relation + ' ' + to_string(b) +
                   " depends on sizes that are",
               "give the sizes one name or bounds that settle it, or use Dim.min, Dim.max or cond");
    }
}

bool is_negative(const Dim& x) { return x.bounds().max.value_or(0) < 0; }

// Python rounds down, and C++ toward zero.
Dim floor_quotient(const Dim& a, const Dim& b) {
    if (!b.is_symbolic() && b == 0) {
        PyErr_SetString(PyExc_ZeroDivisionError, "a size is divided by zero");
        throw nb::python_error();
    }
    if (is_negative(b)) return floor_quotient(-a, -b);
    if (b.bounds().min < 0)
        refuse("the sign of the divisor " + to_string(b) + " is", "give bounds that settle it");
    if (a.bounds().min >= 0) return a / b;
    if (is_negative(a - 1)) return -((b - 1 - a) / b);
    return (a - (a % b + b) % b) / b;
}

Dim floor_remainder(const Dim& a, const Dim& b) {
    return a.bounds().min >= 0 && b.bounds().min > 0 ? a % b : a - floor_quotient(a, b) * b;
}

// Beside anything but an integer, a size acts as a number does under `jit`.
nb::object as_operands(const char* op, nb::handle a, nb::handle b) {
    const auto is_operand = [](nb::handle x) { return PyNumber_Check(x.ptr()) != 0; };
    if (as_handle(a) || as_handle(b) || !is_operand(a) || !is_operand(b))
        return nb::borrow(Py_NotImplemented);
    return call_elementwise(op, nb::borrow<nb::args>(nb::make_tuple(a, b)));
}

using Arithmetic = std::optional<Dim> (*)(const Dim&, const Dim&);

void define_operator(nb::class_<Dim>& type, const std::string& name, const char* op,
                     Arithmetic on_sizes) {
    const auto apply = [=](nb::handle a, nb::handle b) {
        const std::optional<Dim> first = as_size(a);
        const std::optional<Dim> second = as_size(b);
        const std::optional<Dim> size = first && second ? on_sizes(*first, *second) : std::nullopt;
        return size ? to_size(*size) : as_operands(op, a, b);
    };
    type.def(("__" + name + "__").c_str(), apply, nb::arg().none());
    type.def(("__r" + name + "__").c_str(), [=](nb::handle b, nb::handle a) { return apply(a, b); },
             nb::arg().none());
}

template <class Compare>
void define_comparison(nb::class_<Dim>& type, const char* name, const char* relation,
                       const char* op, Compare compare) {
    const auto apply = [=](nb::handle a, nb::handle b) {
        const std::optional<Dim> other = as_size(b);
        return other ? nb::bool_(compared(*as_size(a), relation, *other, compare))
                     : as_operands(op, a, b);
    };
    type.def(name, apply, nb::arg().none());
}

std::optional<Dim> power(const Dim& base, const Dim& exponent) {
    if (exponent.is_symbolic() || exponent < 0 || exponent > 8) return std::nullopt;
    Dim product = 1;
    for (std::int64_t i = 0; i < exponent.value(); ++i) product *= base;
    return product;
}

Dim size_of(nb::handle object) {
    const std::optional<Dim> size = as_size(object);
    if (!size)
        throw TypeError(std::string("a size is needed, not a ") + nb::inst_name(object).c_str());
    return *size;
}

}  // namespace

std::optional<Dim> as_size(nb::handle object) {
    if (nb::isinstance<Dim>(object)) return nb::cast<Dim>(object);
    // NumPy's integers will do, but not an array, whose `__index__` would read it.
    const bool is_integer =
        PyLong_Check(object.ptr()) ||
        (nb::isinstance(object, package().numpy_scalar_type) && PyIndex_Check(object.ptr()) != 0);
    if (!is_integer) return std::nullopt;
    const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_OverflowError);
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    return value;
}

nb::object to_size(const Dim& size) {
    return size.is_symbolic() ? nb::cast(size) : nb::int_(size.value());
}

nb::tuple to_shape(const std::vector<Dim>& extents) {
    auto shape = nb::steal<nb::tuple>(PyTuple_New(std::ssize(extents)));
    for (Py_ssize_t axis = 0; const Dim& extent : extents)
        PyTuple_SetItem(shape.ptr(), axis++, to_size(extent).release().ptr());
    return shape;
}

void define_sizes(nb::module_& module) {
    nb::class_<Dim> type(module, "Dim",
                         "A named size, or an expression of them, for `export`. What would read "
                         "it as a plain number raises ShapeError.");
    type.def(
            "__init__",
            [](Dim* self, std::string name, std::int64_t least, std::optional<std::int64_t> most) {
                new (self) Dim(std::move(name), {least, most});
            },
            nb::arg("name"), nb::kw_only(), nb::arg("min") = 1, nb::arg("max") = nb::none())
        .def_prop_ro("bounds",
                     [](const Dim& x) { return std::pair(x.bounds().min, x.bounds().max); })
        .def_static("min", [](nb::handle a,
                              nb::handle b) { return to_size(Dim::min(size_of(a), size_of(b))); })
        .def_static("max", [](nb::handle a,
                              nb::handle b) { return to_size(Dim::max(size_of(a), size_of(b))); })
        .def("__neg__", [](const Dim& x) { return to_size(-x); })
        .def("__pos__", to_size)
        .def("__abs__", [](const Dim& x) { return to_size(Dim::max(x, -x)); })
        .def("__divmod__",
             [](const Dim& a, nb::handle b) {
                 return to_shape({floor_quotient(a, size_of(b)), floor_remainder(a, size_of(b))});
             })
        .def("__index__", as_integer)
        .def("__bool__", [](const Dim& x) { return compared(x, "!=", 0, std::not_equal_to()); })
        .def("__hash__",
             [](const Dim& x) {
                 return nb::hash(x.is_symbolic() ? nb::cast(to_string(x)) : to_size(x));
             })
        .def("__repr__", [](const Dim& x) { return to_string(x); })
        .def("__copy__", to_size)
        .def("__deepcopy__", [](const Dim& x, nb::handle /*memo*/) { return to_size(x); });
    type.attr("__module__") = "fusile";
    type.attr("__array_ufunc__") = nb::none();  // so that NumPy's operators leave the work to these

    using Found = std::optional<Dim>;
    define_operator(type, "add", "add", [](auto& a, auto& b) { return Found(a + b); });
    define_operator(type, "sub", "subtract", [](auto& a, auto& b) { return Found(a - b); });
    define_operator(type, "mul", "multiply", [](auto& a, auto& b) { return Found(a * b); });
    define_operator(type, "truediv", "divide", [](auto&, auto&) { return Found(); });
    define_operator(type, "floordiv", "floor_divide",
                    [](auto& a, auto& b) { return Found(floor_quotient(a, b)); });
    define_operator(type, "mod", "remainder",
                    [](auto& a, auto& b) { return Found(floor_remainder(a, b)); });
    define_operator(type, "pow", "pow", power);
    define_comparison(type, "__eq__", "==", "equal", std::equal_to());
    define_comparison(type, "__ne__", "!=", "not_equal", std::not_equal_to());
    define_comparison(type, "__lt__", "<", "less", std::less());
    define_comparison(type, "__le__", "<=", "less_equal", std::less_equal());
    define_comparison(type, "__gt__", ">", "greater", std::greater());
    define_comparison(type, "__ge__", ">=", "greater_equal", std::greater_equal());
}

}  // namespace fusile::python
