// Transforms from graphs to graphs. Each exports a call of the C++ transform.

#include <algorithm>

#include <fusile/control_flow.hpp>
#include <fusile/grad.hpp>
#include <fusile/vmap.hpp>

#include "api/c/graphs.hpp"
#include "transforms/lists.hpp"

namespace fusile::capi {
namespace {

using detail::FlatFunction;
using detail::Tensors;
using transforms::head;
using transforms::joined;
using transforms::tail;

FlatFunction function_of(const Graph& graph) {
    return [&graph](const Tensors& inputs) { return graph(inputs, CallSite()); };
}

Graph exported(std::vector<Spec> inputs, const FlatFunction& f) {
    for (Spec& spec : inputs) spec.name.clear();
    return detail::export_flat(f, std::move(inputs), CallSite());
}

void require_output(const Graph& graph, const char* which) {
    if (graph.outputs().empty()) fail<ValueError>("{} has no output", which);
}

void add_first_axis(Spec& spec, const Dim& extent) {
    spec.shape.insert(spec.shape.begin(), extent);
}

/// Some of a graph's inputs, by their places.
class ChosenInputs {
public:
    ChosenInputs(const Graph& graph, const std::size_t* first, std::size_t count)
        : graph_(graph), places_(items_at(first, count, "the list of places")) {
        if (places_.empty()) throw ValueError("the list of places is empty; choose an input");
        for (const std::size_t place : places_) {
            if (place >= graph.inputs().size())
                fail<ValueError>("a graph with {} inputs has none at place {}",
                                 graph.inputs().size(), place);
            if (std::ranges::count(places_, place) > 1)
                fail<ValueError>("place {} is listed twice", place);
        }
    }

    std::span<const std::size_t> places() const { return places_; }

    template <class List>
    List among(const List& all) const {
        List chosen;
        for (const std::size_t place : places_) chosen.push_back(all[place]);
        return chosen;
    }

    /// The graph as a function of the chosen inputs alone. The others are taken from `all`.
    FlatFunction function_at(const Tensors& all) const {
        return [this, fixed = head(all, graph_.inputs().size())](const Tensors& chosen) {
            Tensors inputs = fixed;
            for (std::size_t i = 0; i < chosen.size(); ++i) inputs[places_[i]] = chosen[i];
            return graph_(inputs, CallSite());
        };
    }

private:
    const Graph& graph_;
    std::span<const std::size_t> places_;
};

Graph value_and_grad_of(const Graph& f, const ChosenInputs& by) {
    require_output(f, "the graph to differentiate");
    return exported(f.inputs(), [&](const Tensors& x) {
        const auto found = detail::value_and_grad(by.function_at(x), by.among(x), CallSite());
        return joined(found.results, found.derivatives);
    });
}

Graph vjp_of(const Graph& f, const ChosenInputs& by) {
    return exported(joined(f.inputs(), f.outputs()), [&](const Tensors& x) {
        const auto found = detail::vjp(by.function_at(x), by.among(x));
        return joined(found.results, found.pull_back(tail(x, f.inputs().size())));
    });
}

Graph jvp_of(const Graph& f, const ChosenInputs& by) {
    return exported(joined(f.inputs(), by.among(f.inputs())), [&](const Tensors& x) {
        const auto found =
            detail::jvp(by.function_at(x), by.among(x), tail(x, f.inputs().size()), CallSite());
        return joined(found.results, found.derivatives);
    });
}

Graph vmap_of(const Graph& f, const ChosenInputs& mapped, const Dim& batch) {
    std::vector<Spec> inputs = f.inputs();
    for (const std::size_t place : mapped.places()) add_first_axis(inputs[place], batch);
    const auto result_counts = [&] { return std::vector{f.outputs().size()}; };
    return exported(inputs, [&](const Tensors& x) {
        return detail::vmap(mapped.function_at(x), mapped.among(x), {mapped.places().size()},
                            result_counts, 0, 0, CallSite());
    });
}

Graph cond_of(const Graph& if_true, const Graph& if_false) {
    return exported(
        joined(std::vector<Spec>{{{}, bool_}}, if_true.inputs()), [&](const Tensors& x) {
            const auto branch = [&](const Graph& graph) {
                return [&x, &graph](const Tensors&) { return graph(tail(x, 1), CallSite()); };
            };
            return detail::cond(x[0], branch(if_true), branch(if_false));
        });
}

Graph while_of(const Graph& test, const Graph& body) {
    require_output(test, "the loop's test");
    return exported(body.inputs(), [&](const Tensors& state) {
        return detail::while_loop(function_of(test), function_of(body), state, CallSite());
    });
}

Graph scan_of(const Graph& body, std::size_t carried, const Dim& steps) {
    std::vector<Spec> inputs = body.inputs();
    if (carried > std::min(inputs.size(), body.outputs().size()))
        fail<ValueError>("scan: a body with {} inputs and {} outputs cannot carry {}",
                         inputs.size(), body.outputs().size(), carried);
    for (Spec& spec : std::span(inputs).subspan(carried)) add_first_axis(spec, steps);
    // The steps' numbers are scanned too, so that the body needs no input but its state.
    const auto pass = [&](const Tensors& x) { return body(head(x, x.size() - 1), CallSite()); };
    return exported(inputs, [&](const Tensors& x) {
        const Tensors numbers{detail::step_numbers(steps, x, CallSite())};
        return detail::scan(pass, head(x, carried), joined(tail(x, carried), numbers), {},
                            CallSite());
    });
}

fusile_status give_derivative(Graph (*transform)(const Graph&, const ChosenInputs&),
                              const fusile_graph* f, const std::size_t* by, std::size_t count,
                              fusile_graph** graph) {
    return guarded([&] { give_graph(graph, transform(graph_of(f), {graph_of(f), by, count})); });
}

}  // namespace
}  // namespace fusile::capi

namespace capi = fusile::capi;

fusile_status fusile_graph_value_and_grad(const fusile_graph* f, const size_t* by, size_t count,
                                          fusile_graph** graph) {
    return capi::give_derivative(capi::value_and_grad_of, f, by, count, graph);
}

fusile_status fusile_graph_vjp(const fusile_graph* f, const size_t* by, size_t count,
                               fusile_graph** graph) {
    return capi::give_derivative(capi::vjp_of, f, by, count, graph);
}

fusile_status fusile_graph_jvp(const fusile_graph* f, const size_t* by, size_t count,
                               fusile_graph** graph) {
    return capi::give_derivative(capi::jvp_of, f, by, count, graph);
}

fusile_status fusile_graph_vmap(const fusile_graph* f, const size_t* mapped, size_t count,
                                const fusile_dim* batch, fusile_graph** graph) {
    return capi::guarded([&] {
        const fusile::Graph& one = capi::graph_of(f);
        capi::give_graph(graph, capi::vmap_of(one, {one, mapped, count}, capi::dim_of(batch)));
    });
}

fusile_status fusile_graph_cond(const fusile_graph* if_true, const fusile_graph* if_false,
                                fusile_graph** graph) {
    return capi::guarded([&] {
        capi::give_graph(graph, capi::cond_of(capi::graph_of(if_true), capi::graph_of(if_false)));
    });
}

fusile_status fusile_graph_while(const fusile_graph* test, const fusile_graph* body,
                                 fusile_graph** graph) {
    return capi::guarded([&] {
        capi::give_graph(graph, capi::while_of(capi::graph_of(test), capi::graph_of(body)));
    });
}

fusile_status fusile_graph_scan(const fusile_graph* body, size_t carried, const fusile_dim* steps,
                                fusile_graph** graph) {
    return capi::guarded([&] {
        capi::give_graph(graph, capi::scan_of(capi::graph_of(body), carried, capi::dim_of(steps)));
    });
}
