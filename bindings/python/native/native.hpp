// What the parts of the extension module share.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <fusile/dynamic.hpp>
#include <fusile/interrupts.hpp>
#include <fusile/options.hpp>

#include "shutdown.hpp"

namespace fusile::python {

namespace nb = nanobind;

/// What the package hands over once it has defined them. They are never released.
struct Package {
    nb::handle convert_foreign;  // to something that `to_any` knows
    nb::handle numpy_scalar_type;
    nb::handle folder;  // whose frames are not the caller's
};
Package& package();

nb::object to_array(Tensor tensor);
nb::object to_number(Scalar number);
dynamic::Any to_any(nb::handle object);

/// An attribute's name that is made once, for the lookups of every call. It is never released.
inline nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

std::filesystem::path path_of(nb::handle given);

/// Of a Dim or an integer.
std::optional<Dim> as_size(nb::handle object);
/// An int, unless it is symbolic.
nb::object to_size(const Dim& size);
nb::tuple to_shape(const std::vector<Dim>& extents);

nb::object call_elementwise(std::string_view op, const nb::args& operands);

/// An error's message, with its remedy as a Python program would write it.
std::string in_python_spelling(std::string message);

/// The innermost Python line outside the package.
CallSite callers_site();

/// A stay in the library: under the settings of Python's context, open to Ctrl-C, and without the
/// GIL.
class Inside {
public:
    Inside();

private:
    std::optional<DefaultsScope> defaults_;
    std::optional<OptionsScope> options_;
    InterruptScope interrupts_;
    std::optional<nb::gil_scoped_release> unlocked_;
};

template <class Work>
auto inside(const Work& work) {
    const Inside stay;
    return work();
}

/// A Python object that the library may copy and drop without the GIL.
std::shared_ptr<const nb::object> shared(nb::object object);

void define_calls(nb::module_& module);
void define_exchange(nb::module_& module);
void define_files(nb::module_& module);
void define_graphs(nb::module_& module);
void define_handle(nb::module_& module);
void define_jit(nb::module_& module);
void define_reports(nb::module_& module);
void define_settings(nb::module_& module);
void define_sizes(nb::module_& module);
void define_transforms(nb::module_& module);
void define_views(nb::module_& module);

}  // namespace fusile::python

/// Only results: reading an array can fail, which a caster cannot report.
template <>
struct nanobind::detail::type_caster<fusile::Tensor> {
    NB_TYPE_CASTER(fusile::Tensor, const_name("Array"))

    static handle from_cpp(const fusile::Tensor& tensor, rv_policy /*policy*/,
                           cleanup_list* /*cleanup*/) noexcept {
        return fusile::python::to_array(tensor).release();
    }
};
