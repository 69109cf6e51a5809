// The untyped calls under the kernel language. The package `fusile.lang` checks the types, as
// C++'s templates do.

#include "lang.hpp"

#include <map>

#include <nanobind/stl/map.h>

#include <fusile/error.hpp>
#include <fusile/kernel.hpp>

namespace fusile::python {
namespace {

using detail::ArrayId;
using detail::Id;
using detail::Location;

// The package hands these over, and they are never released.
nb::handle operand_type;
nb::handle apply_by_name;

ir::Op op_named(std::string_view name) {
#define FUSILE_ENTRY(op, ...) {#op, ir::Op::op},
    static const std::map<std::string_view, ir::Op> ops = {FUSILE_INTERNAL_OP_LIST(FUSILE_ENTRY)
                                                               FUSILE_SCALAR_OP_LIST(FUSILE_ENTRY)};
#undef FUSILE_ENTRY
    return ops.at(name);
}

std::map<std::string_view, std::string_view> typing_rules() {
#define FUSILE_ENTRY(op, arity, domain, rule, ...) {#op, #rule},
    return {FUSILE_SCALAR_OP_LIST(FUSILE_ENTRY)};
#undef FUSILE_ENTRY
}

detail::Subscript at_this_line(const Traced& index) { return {index.get(), callers_site()}; }

void define_values(nb::module_& lang) {
    nb::class_<Traced>(lang, "Traced")
        .def("copy", [](const Traced& x) { return Traced(x.get()); })
        .def("assign", &Traced::assign);
    lang.def("typing_rules", typing_rules)
        .def("constant",
             [](nb::handle number, DType dtype) {
                 return Traced(detail::constant(std::get<Scalar>(to_any(number)), dtype));
             })
        .def("apply",
             [](std::string_view op, const Scalars& operands, DType result) {
                 return Traced(detail::apply_traced(op_named(op), ids_of(operands), result));
             })
        .def("launch_width", detail::launch_width)
        .def("install", [](nb::handle type, nb::handle apply) {
            operand_type = type.inc_ref();
            apply_by_name = apply.inc_ref();
        });
}

void define_control(nb::module_& lang) {
    lang.def("when",
             [](const Traced& condition, nb::handle body) {
                 return static_cast<std::uint32_t>(
                     detail::trace_when(condition.get(), [&] { call_python(body); }));
             })
        .def("otherwise",
             [](std::uint32_t when, nb::handle body) {
                 detail::trace_otherwise(Id{when}, [&] { call_python(body); });
             })
        .def("loop",
             [](const Traced& begin, const Traced& end, const Traced& step, int unroll,
                nb::handle body) {
                 detail::trace_loop(begin.get(), end.get(), step.get(), unroll,
                                    [&](Id counter) { call_python(body, Traced(counter)); });
             })
        .def("loop_while",
             [](nb::handle condition, nb::handle body) {
                 detail::trace_while(
                     [&] { return nb::cast<const Traced&>(call_python(condition)).get(); },
                     [&] { call_python(body); });
             })
        .def("break_loop", break_loop)
        .def("continue_loop", continue_loop)
        .def("exit_kernel", exit_kernel);
}

void define_memory(nb::module_& lang) {
    using detail::Measure;
    nb::enum_<Measure>(lang, "Measure")
        .value("size", Measure::size)
        .value("extent", Measure::extent)
        .value("stride", Measure::stride);
    nb::class_<Location>(lang, "Location")
        .def("load", [](const Location& place) { return scalars_of(detail::load(place)); })
        .def("store",
             [](const Location& place, const Scalars& x) { detail::store(place, ids_of(x)); })
        .def("atomic", [](const Location& place, std::string_view op, const Scalars& operands) {
            return Traced(detail::atomic(place, op_named(op), ids_of(operands)));
        });
    nb::class_<ArrayId>(lang, "Memory")
        .def_prop_ro("ndim", detail::ndim_of)
        .def("measure",
             [](ArrayId array, Measure what, int axis, DType dtype) {
                 return Traced(detail::measure(array, what, axis, dtype));
             })
        .def("locate", [](ArrayId array, const Scalars& indices, bool is_flat) {
            std::vector<detail::Subscript> subscripts;
            for (const Traced& index : indices) subscripts.push_back(at_this_line(index));
            return detail::locate(array, subscripts, is_flat);
        });
    lang.def("declare_array",
             [](bool is_shared, DType dtype, int width, const std::vector<std::int64_t>& shape) {
                 return detail::declare_array(is_shared, dtype, width,
                                              Shape(shape.begin(), shape.end()));
             })
        .def("array_parameter", detail::array_parameter)
        .def("number_parameter", [](int place) { return Traced(detail::number_parameter(place)); })
        .def("copy_async",
             [](ArrayId to, const Traced& there, ArrayId from, const Traced& here, int count) {
                 detail::copy_async(to, at_this_line(there), from, at_this_line(here), count);
             })
        .def("commit_copies", commit_copies)
        .def("wait_for_copies", wait_for_copies);
}

void define_invocation(nb::module_& lang) {
    using detail::Coordinate;
    nb::enum_<Coordinate>(lang, "Coordinate")
        .value("global_id", Coordinate::global_id)
        .value("global_size", Coordinate::global_size)
        .value("group_id", Coordinate::group_id)
        .value("group_count", Coordinate::group_count);
    nb::class_<Capabilities>(lang, "Capabilities")
        .def_ro("is_cpu", &Capabilities::is_cpu)
        .def_ro("compute_units", &Capabilities::compute_units)
        .def_ro("subgroup_size", &Capabilities::subgroup_size)
        .def_ro("max_group_size", &Capabilities::max_group_size)
        .def_ro("shared_bytes", &Capabilities::shared_bytes)
        .def_ro("vector_bytes", &Capabilities::vector_bytes)
        .def_ro("has_float64", &Capabilities::has_float64)
        .def_ro("has_64_bit_atomics", &Capabilities::has_64_bit_atomics)
        .def_ro("has_native_subgroups", &Capabilities::has_native_subgroups)
        .def_ro("has_tensor_cores", &Capabilities::has_tensor_cores);
    lang.def("capabilities", [] { return capabilities(); })
        .def("capabilities", [](Device device) { return capabilities(device); })
        .def("coordinate",
             [](Coordinate which, int axis, DType dtype) {
                 return Traced(detail::coordinate(which, axis, dtype));
             })
        .def("local_id", [](int axis) { return Traced(local_id(axis).id()); })
        .def("local_index", [] { return Traced(local_index().id()); })
        .def("subgroup_id", [] { return Traced(subgroup_id().id()); })
        .def("lane_id", [] { return Traced(lane_id().id()); })
        .def("group_size", group_size)
        .def("subgroup_size", subgroup_size)
        .def("debug_print", [](std::string_view format, const Scalars& values) {
            detail::debug_print(format, ids_of(values));
        });
}

void define_collectives(nb::module_& lang) {
    using detail::Source, detail::Spread;
    nb::enum_<Spread>(lang, "Spread")
        .value("total", Spread::total)
        .value("inclusive", Spread::inclusive)
        .value("exclusive", Spread::exclusive);
    nb::enum_<Source>(lang, "Source")
        .value("lane", Source::lane)
        .value("by_xor", Source::by_xor)
        .value("below", Source::below)
        .value("above", Source::above);
    lang.def("barrier", [] { barrier(callers_site()); })
        .def(
            "combine_lanes",
            [](std::string_view op, Spread spread, const Traced& x) {
                return Traced(detail::combine_lanes(op_named(op), spread, x.get(), callers_site()));
            })
        .def("shuffle_lanes",
             [](Source source, const Traced& x, const Traced& which) {
                 return Traced(detail::shuffle_lanes(source, x.get(), which.get(), callers_site()));
             })
        .def("ballot", [](const Traced& condition) {
            return Traced(subgroup_ballot(Value<bool>(condition.get()), callers_site()).id());
        });
}

detail::Fragment as_fragment(const Scalars& values) {
    const std::vector<Id> ids = ids_of(values);
    return {ids.begin(), ids.end()};
}

Scalars from_fragment(const detail::Fragment& fragment) {
    Scalars values;
    for (const detail::Traced& x : fragment) values.emplace_back(x.get());
    return values;
}

void define_matrices(nb::module_& lang) {
    using detail::MatrixPlace, detail::MatrixUse;
    nb::enum_<MatrixUse>(lang, "MatrixUse")
        .value("left", MatrixUse::left)
        .value("right", MatrixUse::right)
        .value("sum", MatrixUse::sum);
    nb::class_<MatrixPlace>(lang, "MatrixPlace")
        .def("__init__", [](MatrixPlace* place, ArrayId array, const Traced& first,
                            const Traced& stride, bool is_column_major) {
            new (place)
                MatrixPlace{array, at_this_line(first), at_this_line(stride),
                            is_column_major ? MatrixOrder::column_major : MatrixOrder::row_major};
        });
    lang.attr("matrix_side") = matrix_side;
    lang.def("filled_matrix",
             [](MatrixUse use, const Traced& x) {
                 return from_fragment(detail::filled_matrix(use, x.get()));
             })
        .def("load_matrix",
             [](MatrixUse use, const MatrixPlace& place) {
                 return from_fragment(detail::load_matrix(use, place));
             })
        .def("store_matrix",
             [](const Scalars& sums, const MatrixPlace& place) {
                 detail::store_matrix(as_fragment(sums), place);
             })
        .def("add_product", [](const Scalars& given, const Scalars& left, const Scalars& right,
                               DType of) {
            detail::Fragment sums = as_fragment(given);
            detail::add_product(sums, as_fragment(left), as_fragment(right), of, callers_site());
            return from_fragment(sums);
        });
}

}  // namespace

std::vector<Id> ids_of(const Scalars& values) {
    std::vector<Id> ids;
    for (const Traced& value : values) ids.push_back(value.get());
    return ids;
}

Scalars scalars_of(const std::vector<Id>& ids) { return {ids.begin(), ids.end()}; }

bool has_traced_values(const nb::args& operands) {
    if (!detail::is_tracing()) return false;
    for (const nb::handle x : operands) {  // NOLINT(readability-use-anyofallof): it is no range
        if (nb::isinstance(x, operand_type)) return true;
    }
    return false;
}

nb::object call_on_traced_values(std::string_view op, const nb::args& operands,
                                 const nb::kwargs& options) {
    return apply_by_name(op, *operands, **options);
}

void define_lang() {
    auto lang = nb::borrow<nb::module_>(PyImport_AddModule("fusile._lang"));
    if (!lang.is_valid()) throw nb::python_error();
    define_values(lang);
    define_control(lang);
    define_memory(lang);
    define_invocation(lang);
    define_collectives(lang);
    define_matrices(lang);
    define_lambdas(lang);
    define_launches(lang);
}

}  // namespace fusile::python
