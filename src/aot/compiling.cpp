// From the graphs' definitions to a Model, by the same planner and compilers as just in time.

#include <algorithm>

#include "aot/specialising.hpp"
#include "aot/targets.hpp"
#include "aot/tracing.hpp"
#include "api/call.hpp"
#include "api/host_bytes.hpp"
#include "base/os/thread_pool.hpp"
#include "base/types/error.hpp"
#include "compile/kernel_cache.hpp"
#include "graph/passes/copies.hpp"
#include "graph/passes/pipeline.hpp"
#include "kernel/ir/encoding.hpp"
#include "kernel/passes/pipeline.hpp"
#include "schedule/planner.hpp"

namespace fusile::aot {
namespace {

class VariantCompiler {
public:
    VariantCompiler(const Toolchain& tools, Model& model)
        : tools_(tools),
          model_(model),
          blob_(tools.platform == Platform::web ? model.web : model.native) {
        variant_.platform = tools.platform;
        variant_.name = tools.name;
    }

    void add(const Definition& definition) {
        const Options before = options();  // the graph's body may set its own
        const TracedGraph traced = trace_graph(definition, tools_.target);
        const Options chosen = options();
        set_options(before);
        agree_on_signature(definition, traced.ports);

        graph::ScalarGuards unused;  // the scalars are final
        const graph::Program program = with_own_outputs(
            run_passes(traced.program, tools_.target, chosen, unused), traced.states);
        schedule::Draft draft = schedule::draft_plan(program, tools_.target, chosen);
        // A CPU runs the whole routine in one mode.
        const bool flushes_subnormals = std::ranges::all_of(
            draft.kernels, [](const ir::Kernel& x) { return x.float_mode.flushes_subnormals; });
        specialise(draft, traced.program.scalars());
        for (runtime::Step& step : draft.plan.steps) {
            if (std::holds_alternative<runtime::FactorStep>(step))
                throw ValueError("a factorisation needs LAPACK, which compiled graphs do not link");
            if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
                launch->kernel = number_of(std::move(draft.kernels[launch->kernel]));
        }
        Routine& routine = variant_.routines.emplace_back();
        routine.plan = std::move(draft.plan);
        routine.flushes_subnormals = flushes_subnormals;
        find_homes(traced, routine);
    }

    Variant finish() && {
        std::vector<std::vector<std::string>> codes(kernels_.size());
        os::parallel_for(std::ssize(kernels_), [&](std::int64_t i) {
            kernels_[i] = lower::lower(kernels_[i], tools_.target);
            kernels_[i].name = variant_.kernels[i].binary.entry;
            if (tools_.platform == Platform::cpu) return;
            for (const auto& compiler : tools_.compilers)
                codes[i].push_back(compiler->compile(kernels_[i]));
        });
        if (tools_.platform == Platform::cpu)
            variant_.object = tools_.compilers[0]->compile_object(kernels_);
        for (std::size_t i = 0; i < codes.size(); ++i) {
            for (const std::string& code : codes[i]) {
                if (tools_.platform == Platform::web) {
                    variant_.kernels[i].binary.code = code;
                } else {
                    variant_.kernels[i].images.push_back(blob_.add(code));
                }
            }
        }
        return std::move(variant_);
    }

private:
    void agree_on_signature(const Definition& definition, const std::vector<Port>& ports) {
        if (model_.variants.empty()) model_.graphs.push_back({definition.name, ports});
        if (model_.graphs[variant_.routines.size()].ports != ports)
            throw TypeError("its results' shapes or dtypes differ between the targets");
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
        variant_.kernels.push_back({compile::describe_kernel(kernel, std::move(entry)), {}});
        kernels_.push_back(std::move(kernel));
        return found->second;
    }

    int number_of(const Tensor& constant) {
        const HostBytes held(constant);
        const Piece piece =
            blob_.add({reinterpret_cast<const char*>(held.bytes().data()), held.bytes().size()});
        std::vector<Piece>& all = variant_.constants;
        const auto number = std::ranges::find(all, piece.offset, &Piece::offset) - all.begin();
        if (number == std::ssize(all)) all.push_back(piece);
        return static_cast<int>(number);
    }

    void find_homes(const TracedGraph& traced, Routine& routine) {
        const runtime::Plan& plan = routine.plan;
        for (const int port : traced.input_ports) routine.homes.push_back({Home::Kind::port, port});
        for (const Tensor& x : traced.constants)
            routine.homes.push_back({Home::Kind::constant, number_of(x)});
        routine.homes.resize(plan.slot_bytes.size());

        int port = static_cast<int>(traced.input_ports.size());
        for (int output = 0; const int slot : plan.outputs) {
            if (output >= traced.states) {
                routine.homes[slot] = {Home::Kind::port, port++};
            } else if (slot != output) {
                routine.new_states.push_back({output, slot});
            }
            ++output;
        }
        std::multimap<std::int64_t, Home*, std::greater<>> by_size;
        for (std::size_t slot = 0; slot < routine.homes.size(); ++slot) {
            if (routine.homes[slot].kind == Home::Kind::temporary)
                by_size.emplace(plan.slot_bytes[slot].value(), &routine.homes[slot]);
        }
        for (const auto& [bytes, home] : by_size) {
            home->number = static_cast<int>(routine.temporaries.size());
            routine.temporaries.push_back(bytes);
        }
    }

    const Toolchain& tools_;
    Model& model_;
    Blob& blob_;
    Variant variant_;
    std::vector<ir::Kernel> kernels_;
    std::map<Digest, int> numbers_;
};

}  // namespace

Model compile_model(std::string name, std::span<const std::string> targets, int threads) {
    const std::vector<Definition> definitions = checked_definitions();
    const DefaultsScope on_the_host({.device = Device("cpu")});
    Model model;
    model.name = std::move(name);
    for (const Toolchain& tools : toolchains_for(targets, threads)) {
        VariantCompiler compiler(tools, model);
        for (const Definition& definition : definitions) {
            try {
                compiler.add(definition);
            } catch (const std::exception& error) {
                refuse_graph(definition, Call::latest_site(), error.what());
            }
        }
        model.variants.push_back(std::move(compiler).finish());
    }
    return model;
}

}  // namespace fusile::aot
