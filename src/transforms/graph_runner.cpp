#include "transforms/graph_runner.hpp"

#include "api/tracing.hpp"
#include "base/os/interrupts.hpp"
#include "compile/device_context.hpp"
#include "graph/shapes/size_classes.hpp"
#include "transforms/folded_weights.hpp"

namespace fusile::transforms {
namespace {

template <class... Parts>
Digest key_on(Device device, const Parts&... parts) {
    ByteWriter key;
    key.write(std::bit_cast<std::uintptr_t>(&context_of(device)), parts...);
    return key.digest();
}

}  // namespace

template <class Use>
auto GraphRunner::with_replayer(const Call& call, const detail::GraphParts& graph,
                                const Shape& sizes, Device device, const Use& use) {
    const auto replayer_for = [&](bool is_general, const Shape& sizes_or_class, const auto& make) {
        const Digest key = key_on(device, planning_options(options()), is_general, sizes_or_class);
        const auto found = replayers_.find(key);
        return found ? found : replayers_.insert(key, make());
    };

    const graph::SizeClass size_class(graph.input_sizes.symbols(), sizes);
    if (!size_class.values().empty()) {
        // The class's example may be past a limit that these sizes are not.
        const auto general = replayer_for(true, size_class.key(), [&] {
            std::unique_ptr<Replayer> replayer;
            succeeds([&] {
                replayer = trace(call, graph, size_class.sizes(), size_class.symbols(), device);
            });
            return replayer;
        });
        if (auto outcome = *general ? use(**general, size_class.values()) : std::nullopt)
            return std::move(*outcome);
    }
    const auto fixed =
        replayer_for(false, sizes, [&] { return trace(call, graph, sizes, {}, device); });
    return *use(**fixed, Shape());
}

Tensors GraphRunner::run(const Call& call, const detail::GraphParts& graph, const Tensors& inputs,
                         const Shape& sizes, Device device) {
    evaluate_inputs(inputs);
    return with_replayer(call, graph, sizes, device,
                         [&](const Replayer& replayer, const Shape& symbols) {
                             return replayer.try_run(call, inputs, symbols);
                         });
}

Explanation GraphRunner::explain(const Call& call, const detail::GraphParts& graph,
                                 const Tensors& inputs, const Shape& sizes, Device device) {
    return with_replayer(call, graph, sizes, device,
                         [&](const Replayer& replayer, const Shape& symbols) {
                             return replayer.explain(inputs, symbols);
                         });
}

std::shared_ptr<const detail::GraphParts> GraphRunner::folded_on(const detail::GraphParts& graph,
                                                                 Device device) {
    const auto found = folded_.find(key_on(device));
    return found ? found : folded_.insert(key_on(device), fold_weights(graph, device));
}

std::shared_ptr<const detail::GraphParts> GraphRunner::packed_for(const detail::GraphParts& graph,
                                                                  Device device,
                                                                  const Target& target) {
    const Digest key = key_on(device, target.processor, target.features.dot_bytes);
    const auto found = folded_.find(key);
    return found ? found : folded_.insert(key, pack_weights(graph, device, target));
}

std::unique_ptr<Replayer> GraphRunner::trace(const Call& call, const detail::GraphParts& graph,
                                             const Dims& sizes, const std::vector<Dim>& symbols,
                                             Device device) {
    const auto unpacked = folded_on(graph, device);
    const auto folded = unpacked->runner->packed_for(*unpacked, device, target_for(device));
    const sizes::Assumptions assumptions(sizes::Fit::general);
    sizes::Substitution substitution(graph.input_sizes.symbols(), sizes);
    Tensors examples;
    for (const Spec& spec : graph.inputs)
        examples.push_back(call.empty({spec.dtype, substitution(spec.shape)}, device));
    const Sieve arguments(types_of(examples));
    Types result_types;
    const auto of_kept = [&](const Tensors& kept) {
        const Tensors results = folded->replay(
            substitution, joined(arguments.restore(call, kept, device), folded->weights), device);
        result_types = types_of(results);
        return Sieve(result_types).keep(results);
    };
    Closure closure =
        trace_functions(call, arguments.keep(examples), {of_kept}, Tracing::for_a_plan);
    return std::make_unique<Replayer>(call, std::move(closure), Sieve(result_types),
                                      context_of(device).unleased_device(), symbols,
                                      assumptions.guards());
}

}  // namespace fusile::transforms
