// A function that was traced once, for every device and for sizes that come later.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <fusile/defaults.hpp>
#include <fusile/dim.hpp>
#include <fusile/explain.hpp>
#include <fusile/io.hpp>
#include <fusile/transforms/flat.hpp>

namespace fusile {

/// The type of a graph's input or output: `fu::Spec{{batch, 784}, fu::float32}`.
struct Spec {
    Dims shape = {};
    DType dtype = default_float();
    /// By default "input_1", "output_1" and so on.
    std::string name = {};
};

namespace detail {
struct GraphParts;
}

/// Immutable. Copies share their weights and their plans, and any number of threads may call them.
class Graph {
public:
    /// Runs on the inputs' device, to which the weights are copied once. Each named size is read
    /// from the inputs, and must be within its bounds. It works under every transform.
    std::vector<Tensor> operator()(const std::vector<Tensor>& inputs,
                                   CallSite site = CallSite::current()) const;

    const std::vector<Spec>& inputs() const;
    const std::vector<Spec>& outputs() const;
    /// The named sizes, in the order in which the inputs have them.
    const std::vector<Dim>& dims() const;
    /// The tensors that the function captured.
    const std::vector<Tensor>& weights() const;

    /// Text that is saved with the graph.
    const Metadata& metadata() const;
    Graph with_metadata(Metadata metadata) const;

    /// As a `.fusile` file, which every later release opens.
    void save(const std::filesystem::path& path) const;

private:
    friend struct detail::GraphParts;
    Graph() = default;

    std::shared_ptr<const detail::GraphParts> parts_;
    Metadata metadata_;
};

/// Verifies the file and runs nothing of it. Throws FileError if it is damaged or newer. A path
/// that ends in `.onnx` goes to `load_onnx`.
Graph load_graph(const std::filesystem::path& path);

/// The kernels that `graph(inputs)` would launch. Only the inputs' types and device matter.
Explanation explain(const Graph& graph, const std::vector<Tensor>& inputs,
                    CallSite site = CallSite::current());

/// One line for each op.
std::string to_string(const Graph& graph);
std::ostream& operator<<(std::ostream& stream, const Graph& graph);

namespace detail {

/// `output_names` is read after `f` has run. It may be short.
Graph export_flat(const FlatFunction& f, std::vector<Spec> inputs, CallSite site,
                  const std::vector<std::string>& output_names = {});

inline void add_specs(std::vector<Spec>& all, const Spec& one) { all.push_back(one); }
inline void add_specs(std::vector<Spec>& all, const std::vector<Spec>& list) {
    all.insert(all.end(), list.begin(), list.end());
}
inline void add_specs(std::vector<Spec>& all, const std::map<std::string, Spec>& named) {
    for (const auto& [name, spec] : named)
        all.push_back({spec.shape, spec.dtype, spec.name.empty() ? name : spec.name});
}

inline Tensor tensors_like(const Spec& /*one*/, Tensors::const_iterator& next) { return *next++; }
inline Tensors tensors_like(const std::vector<Spec>& list, Tensors::const_iterator& next) {
    next += std::ssize(list);
    return {next - std::ssize(list), next};
}
inline NamedTensors tensors_like(const std::map<std::string, Spec>& named,
                                 Tensors::const_iterator& next) {
    NamedTensors tensors;
    for (const auto& entry : named) tensors[entry.first] = *next++;
    return tensors;
}

}  // namespace detail

/// Traces `f`, which gets a tensor for each Spec: alone, in a vector or in a map, as they are
/// given. It returns any tree, whose tensors become the outputs. What it captures become weights.
template <class F, class... Specs>
Graph export_graph(const F& f, const Specs&... specs) {
    std::vector<Spec> inputs;
    (detail::add_specs(inputs, specs), ...);
    const auto flat = [&](const detail::Tensors& leaves) {
        [[maybe_unused]] auto next = leaves.begin();
        return tree::leaves(
            std::apply(f, std::tuple<decltype(detail::tensors_like(specs, next))...>{
                              detail::tensors_like(specs, next)...}));
    };
    return detail::export_flat(flat, std::move(inputs), CallSite());
}

}  // namespace fusile
