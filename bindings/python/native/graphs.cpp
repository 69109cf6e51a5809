// Graphs, on lists of arrays. Trees are Python's business.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <fusile/error.hpp>
#include <fusile/graph.hpp>
#include <fusile/onnx.hpp>

#include "handle.hpp"

namespace fusile::python {
namespace {

// A spec crosses as (shape, dtype, name).
nb::list to_tuples(const std::vector<Spec>& specs) {
    nb::list tuples;
    for (const auto& [shape, dtype, name] : specs)
        tuples.append(nb::make_tuple(to_shape(shape), dtype, name));
    return tuples;
}

Spec spec_of(nb::handle tuple) {
    Spec spec{{}, nb::cast<DType>(tuple[1]), nb::cast<std::string>(tuple[2])};
    for (const nb::handle extent : nb::object(tuple[0])) {
        const std::optional<Dim> size = as_size(extent);
        if (!size) throw ValueError("export: an extent does not fit 64 bits");
        spec.shape.push_back(*size);
    }
    return spec;
}

// `function` gives its results, and their names.
Graph export_function(nb::handle function, nb::handle specs) {
    std::vector<Spec> inputs;
    for (const nb::handle spec : specs) inputs.push_back(spec_of(spec));
    std::vector<std::string> names;
    const auto flat = [&](const detail::Tensors& stand_ins) {
        const WithGil locked;
        const nb::object found = call_python(function, stand_ins);
        names = nb::cast<std::vector<std::string>>(found[1]);
        return read_all(found[0]);
    };
    const CallSite site = callers_site();
    return inside([&] { return detail::export_flat(flat, std::move(inputs), site, names); });
}

using Bounds = std::pair<std::int64_t, std::optional<std::int64_t>>;

Graph load_onnx_file(nb::handle path, const std::map<std::string, Bounds>& dims,
                     std::optional<std::uint64_t> seed) {
    OnnxOptions options{.seed = seed};
    for (const auto& [name, bounds] : dims) options.dims[name] = {bounds.first, bounds.second};
    return inside([&, file = path_of(path)] { return load_onnx(file, options); });
}

}  // namespace

std::filesystem::path path_of(nb::handle given) {
    const dynamic::Any value = to_any(given);
    const auto* text = std::get_if<std::string>(&value);
    if (text == nullptr) throw TypeError("the file is given by its path");
    if (text->find('\0') != std::string::npos) throw ValueError("the path holds a null character");
    return *text;
}

void define_graphs(nb::module_& module) {
    nb::class_<Graph>(module, "Graph")
        .def("__call__",
             [](const Graph& graph, nb::handle arrays) {
                 const detail::Tensors inputs = read_all(arrays);
                 const CallSite site = callers_site();
                 return inside([&] { return graph(inputs, site); });
             })
        .def("explain",
             [](const Graph& graph, nb::handle arrays, bool source) {
                 const detail::Tensors inputs = read_all(arrays);
                 const CallSite site = callers_site();
                 return inside([&] { return to_string(explain(graph, inputs, site), {source}); });
             })
        .def("__str__", [](const Graph& graph) { return to_string(graph); })
        .def_prop_ro("inputs", [](const Graph& graph) { return to_tuples(graph.inputs()); })
        .def_prop_ro("outputs", [](const Graph& graph) { return to_tuples(graph.outputs()); })
        .def_prop_ro("dims", [](const Graph& graph) { return nb::list(to_shape(graph.dims())); })
        .def_prop_ro("weights", &Graph::weights)
        .def_prop_ro("metadata", &Graph::metadata)
        .def("with_metadata", &Graph::with_metadata)
        .def("save", [](const Graph& graph, nb::handle path) {
            inside([&, file = path_of(path)] { graph.save(file); });
        });
    module.def("load_onnx", load_onnx_file, nb::arg(), nb::arg(), nb::arg().none());
    module.def("export_graph", export_function).def("load_graph", [](nb::handle path) {
        return inside([file = path_of(path)] { return load_graph(file); });
    });
}

}  // namespace fusile::python
