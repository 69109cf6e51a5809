// Makes a Graph of a model: by one trace with symbolic sizes if it can, and else by interpreting.

#include <algorithm>
#include <random>

#include "api/tracing.hpp"
#include "base/os/float_mode.hpp"
#include "base/types/text.hpp"
#include "compile/device_context.hpp"
#include "import/onnx/interpreter.hpp"
#include "import/onnx/signature.hpp"
#include "import/onnx/survey.hpp"
#include "transforms/graph.hpp"

namespace fusile::onnx {
namespace {

using detail::GraphParts;
using detail::Tensors;

class Import {
public:
    Import(Model model, const OnnxOptions& options)
        : model_(std::move(model)), signature_(model_.graph, options), seed_(options.seed) {}

    const Model& model() const { return model_; }
    const Signature& signature() const { return signature_; }

    Graph trace(bool trusts_slices) const {
        for (const Port& input : model_.graph.inputs) {
            if (!input.shape) fail<Untraceable>("the input '{:.100}' has no shape", input.name);
        }
        std::vector<std::string> names;
        for (const Spec& output : signature_.outputs())
            names.push_back(std::ranges::count(names, output.name) == 0 ? output.name : "");
        const auto traced = [&](const Tensors& inputs) {
            return outputs_of({model_, model_.weights, seed_, true, trusts_slices}, inputs);
        };
        return detail::export_flat(traced, signature_.inputs(), {}, names);
    }

    Tensors interpret(const Tensors& inputs, Device device) {
        signature_.check(inputs);
        const DefaultsScope scope({.device = device});
        const auto weights = weights_on(device);
        return outputs_of({model_, *weights, seed_ ? *seed_ : std::random_device()()}, inputs);
    }

private:
    static Tensors outputs_of(Run run, const Tensors& tensors) {
        Values inputs;
        for (const Port& port : run.model.graph.inputs)
            inputs.push_back(
                Value(tensors[inputs.size()]).with_type(ElementType::numbered(port.type)));
        return tensors_of(Scope(run).call(run.model.graph, inputs));
    }

    std::shared_ptr<const Tensors> weights_on(Device device) {
        ByteWriter key;
        key.write(std::bit_cast<std::uintptr_t>(&context_of(device)));
        if (auto found = copies_.find(key.digest())) return found;
        const OutsideTraces outside;
        Tensors copies;
        for (const Tensor& weight : model_.weights) copies.push_back(weight.to(device));
        return copies_.insert(key.digest(), std::move(copies));
    }

    static constexpr std::size_t max_devices = 64;

    Model model_;
    Signature signature_;
    std::optional<std::uint64_t> seed_;
    LruCache<Tensors> copies_{max_devices};
};

// Returns the reason if it cannot be traced. With fixed sizes, a ShapeError is the model's fault.
std::variant<Graph, std::string> traced(const Import& import) {
    const auto is_symbolic = [](const Spec& input) { return input.shape.is_symbolic(); };
    // An exact slice to a symbolic end has a length such as min(length, 512), which fits no other.
    for (const bool trusts_slices : {false, true}) {
        try {
            return import.trace(trusts_slices);
        } catch (const Untraceable& error) {
            return error.what();
        } catch (const ShapeError& error) {
            if (std::ranges::none_of(import.signature().inputs(), is_symbolic)) throw;
            if (trusts_slices) return error.what();
        }
    }
    return "";
}

Model supported_model(const std::filesystem::path& path) {
    Model model = read_model(path);
    std::vector<std::string> lacking;
    try {
        lacking = find_unsupported(model);
    } catch (const FileError& error) {
        fail<FileError>("cannot load '{}': {}", path.string(), error.what());
    }
    if (!lacking.empty())
        fail<ValueError>("cannot load '{}', because Fusile lacks:\n  {}", path.string(),
                         join(lacking, "\n  "));
    return model;
}

Graph load(const std::filesystem::path& path, const OnnxOptions& options) {
    const OutsideTraces outside;
    const os::StandardFloatMode mode;
    const auto import = std::make_shared<Import>(supported_model(path), options);
    const auto interpret = [import](const Tensors& inputs, Device device) {
        return import->interpret(inputs, device);
    };
    Metadata metadata = import->model().metadata;
    const std::variant<Graph, std::string> outcome = traced(*import);
    if (const auto* graph = std::get_if<Graph>(&outcome))
        return GraphParts::with_interpreter(*graph, interpret).with_metadata(metadata);

    const std::string& reason = metadata["interpreted"] = std::get<std::string>(outcome);
    const Signature& signature = import->signature();
    return GraphParts::interpreted(signature.inputs(), signature.outputs(), import->model().weights,
                                   interpret, reason)
        .with_metadata(metadata);
}

}  // namespace
}  // namespace fusile::onnx

extern "C" [[gnu::visibility("default")]] void fusile_load_onnx(
    const std::filesystem::path& path, const fusile::OnnxOptions& options,
    std::optional<fusile::Graph>& graph) {
    graph = fusile::onnx::load(path, options);
}
