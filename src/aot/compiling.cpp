// From the graphs' definitions to a Model. Variants share the kernels and constants that are equal.

#include <algorithm>

#include "aot/coverage.hpp"
#include "aot/planning.hpp"
#include "aot/specialising.hpp"
#include "api/call.hpp"
#include "api/host_bytes.hpp"
#include "base/os/thread_pool.hpp"
#include "base/types/error.hpp"
#include "compile/kernel_cache.hpp"
#include "kernel/ir/encoding.hpp"
#include "kernel/passes/pipeline.hpp"
#include "runtime/cuda/libraries.hpp"

namespace fusile::aot {
namespace {

class TargetCompiler {
public:
    TargetCompiler(const Toolchain& tools, Model& model, bool may_use_libraries)
        : tools_(tools),
          model_(model),
          may_use_libraries_(may_use_libraries),
          blob_(is_scripted(tools.platform) ? model.web : model.native) {
        code_.platform = tools.platform;
        code_.name = tools.name;
    }

    void add(const ExportedGraph& graph) {
        code_.graphs.emplace_back();
        cover(SizeBox(graph.graph.dims()), [&](const SizeBox& box, const Shape& example) {
            try {
                return add(plan_variant(graph, box, example, tools_, may_use_libraries_));
            } catch (const Error& error) {
                if (example.empty()) throw;
                fail<ValueError>("with {}: {}", box.describe(example), error.what());
            }
        });
    }

    TargetCode finish() && {
        std::vector<std::vector<std::string>> images(kernels_.size());
        os::parallel_for(std::ssize(kernels_), [&](std::int64_t i) {
            kernels_[i] = lower::lower(kernels_[i], tools_.target);
            kernels_[i].name = code_.kernels[i].binary.entry;
            if (has_object(tools_.platform)) return;
            for (const auto& compiler : tools_.compilers)
                images[i].push_back(compiler->compile(kernels_[i]));
        });
        if (tools_.platform == Platform::cpu)
            code_.object = tools_.compilers[0]->compile_object(kernels_);
        if (tools_.platform == Platform::wasm)
            code_.module = blob_.add(tools_.compilers[0]->compile_object(kernels_));
        for (std::size_t i = 0; i < images.size(); ++i) {
            for (const std::string& image : images[i]) {
                if (tools_.platform == Platform::web) {
                    code_.kernels[i].binary.code = image;
                } else {
                    code_.kernels[i].images.push_back(blob_.add(image));
                }
            }
        }
        return std::move(code_);
    }

private:
    std::vector<sizes::Guard> add(PlannedVariant planned) {
        CompiledGraph& graph = code_.graphs.back();
        Variant& variant = graph.variants.emplace_back(std::move(planned.variant));
        for_each_instruction(variant.plan.code, [&](runtime::code::Instruction& x) {
            auto* launch = std::get_if<runtime::code::Launch>(&x.action);
            if (launch == nullptr) return;
            ir::Kernel kernel = planned.kernels[launch->kernel];  // an unrolled loop has it twice
            // A CPU runs the whole graph in one mode.
            graph.flushes_subnormals &= kernel.float_mode.flushes_subnormals;
            specialise(*launch, kernel, variant.plan.sizes);
            launch->kernel = number_of(std::move(kernel));
        });
        for (Home& home : variant.homes) {
            if (home.kind == Home::Kind::constant)
                home.number = number_of(planned.constants[home.number]);
        }
        VendorLibraries& vendor = code_.vendor;
        for (const runtime::LibraryCall& call : planned.largest_calls) {
            (std::holds_alternative<runtime::MatmulCall>(call) ? vendor.multiplies
                                                               : vendor.convolves) = true;
            vendor.workspace_bytes = std::max(vendor.workspace_bytes, cuda::workspace_limit(call));
        }
        return std::move(planned.assumed);
    }

    int number_of(ir::Kernel kernel) {
        const auto [found, is_new] =
            numbers_.try_emplace(digest_of(ir::encode(kernel)), std::ssize(kernels_));
        if (!is_new) return found->second;
        std::string entry =
            fmt::format("{}_{}_{}_{}", model_.name, tools_.name, found->second, kernel.name);
        std::ranges::replace(entry, '-', '_');
        if (tools_.platform != Platform::cpu)
            entry = fmt::format("{}_{}", kernel.name, found->second);
        code_.kernels.push_back({compile::describe_kernel(kernel, std::move(entry)), {}});
        kernels_.push_back(std::move(kernel));
        return found->second;
    }

    int number_of(const Tensor& constant) {
        const auto [found, is_new] =
            constants_.try_emplace({node_of(constant), result_of(constant)});
        if (!is_new) return found->second;
        const HostBytes held(constant);
        const Piece piece =
            blob_.add({reinterpret_cast<const char*>(held.bytes().data()), held.bytes().size()});
        std::vector<Piece>& all = code_.constants;
        found->second =
            static_cast<int>(std::ranges::find(all, piece.offset, &Piece::offset) - all.begin());
        if (found->second == std::ssize(all)) all.push_back(piece);
        return found->second;
    }

    const Toolchain& tools_;
    Model& model_;
    bool may_use_libraries_;
    Blob& blob_;
    TargetCode code_;
    std::vector<ir::Kernel> kernels_;
    std::map<Digest, int> numbers_;                     // of those
    std::map<std::pair<NodePtr, int>, int> constants_;  // so that each is read once
};

void require_same_results(const Signature& first, const Signature& other) {
    const auto are_same = [](const Port& a, const Port& b) {
        return a.dtype == b.dtype && known_equal(a.shape, b.shape);
    };
    if (!std::ranges::equal(first.ports, other.ports, are_same))
        throw TypeError("its results' shapes or dtypes differ between the targets");
}

}  // namespace

Model compile_model(const detail::LibraryOptions& options) {
    const DefaultsScope on_the_host({.device = Device("cpu")});
    const std::vector<Definition> definitions = checked_definitions(options.models, options.dims);
    std::vector<std::optional<ExportedGraph>> graphs(definitions.size());
    Model model;
    model.name = options.name;
    for (const Toolchain& tools : toolchains_for(options.targets, options.threads)) {
        TargetCompiler compiler(tools, model, options.vendor_libraries);
        for (std::size_t i = 0; i < definitions.size(); ++i) {
            try {
                if (!graphs[i] || graphs[i]->is_for_one_target)
                    graphs[i] = export_definition(definitions[i], tools.target);
                if (model.targets.empty()) model.graphs.push_back(graphs[i]->signature);
                require_same_results(model.graphs[i], graphs[i]->signature);
                compiler.add(*graphs[i]);
            } catch (const std::exception& error) {
                refuse_graph(definitions[i], Call::latest_site(), error.what());
            }
        }
        model.targets.push_back(std::move(compiler).finish());
    }
    return model;
}

}  // namespace fusile::aot
