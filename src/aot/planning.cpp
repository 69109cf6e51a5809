// One variant of a graph, by the same passes, planner and lowering as just in time.

#include "aot/planning.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "graph/passes/copies.hpp"
#include "graph/passes/pipeline.hpp"
#include "plan/run_length.hpp"
#include "runtime/cuda/libraries.hpp"
#include "runtime/driver.hpp"
#include "schedule/planner.hpp"

namespace fusile::aot {
namespace {

namespace code = runtime::code;

class VariantPlanning {
public:
    VariantPlanning(const SizeBox& box, const Toolchain& tools)
        : box_(box),
          tools_(tools),
          alignment_(has_object(tools.platform) || tools.platform == Platform::cuda
                         ? runtime::buffer_alignment(tools.target)
                         : 0) {}

    PlannedVariant run(const ExportedGraph& graph, const Shape& example, bool calls_libraries) && {
        const sizes::Assumptions assumptions(sizes::Fit::general);
        sizes::Substitution narrowing = box_.narrowing(example);
        const TracedGraph traced = trace_graph(graph, narrowing, tools_);
        if (!traced.program.outputs.empty()) {
            lower(draft(traced, graph.options, calls_libraries));
            find_homes(traced);
            if (tools_.platform == Platform::cuda) size_recording(example);
        }
        planned_.assumed = assumptions.guards();
        variant_.guards = sizes::SizeProgram(box_.symbols());
        for (const sizes::Guard& guard : box_.guards()) variant_.guards.require(guard);
        for (const sizes::Guard& guard : planned_.assumed) variant_.guards.require(guard);
        return std::move(planned_);
    }

private:
    std::int64_t upper_bound(const Dim& size) {
        const auto [entry, is_new] = bounds_.try_emplace(sizes::digest_of(size));
        if (is_new) entry->second = box_.upper_bound(size);
        return entry->second;
    }

    runtime::LibraryCall largest(const runtime::BasicLibraryCall<Dim>& call) {
        return map_sizes(call, [&](const Dim& size) { return upper_bound(size); });
    }

    runtime::Plan draft(const TracedGraph& traced, const Options& options, bool calls_libraries) {
        graph::ScalarGuards unused;  // the scalars are final
        const graph::Program program = with_own_outputs(
            run_passes(traced.program, tools_.target, options, unused), traced.states);
        // A library refuses a call only for its dtype, or for being too large.
        const auto has_library = [&](const runtime::BasicLibraryCall<Dim>& call) {
            return calls_libraries && cuda::has_library_for(largest(call));
        };
        schedule::Draft draft = schedule::draft_plan(program, tools_.target, options, has_library);
        planned_.kernels = std::move(draft.kernels);

        runtime::Plan& plan = draft.plan;
        std::vector<std::uint64_t> scalars;
        for (const Number scalar : traced.program.scalars()) scalars.push_back(scalar.bits);
        plan.literals.insert(plan.literals.begin(), scalars.begin(), scalars.end());
        plan.scalar_count = 0;
        return std::move(plan);
    }

    void lower(const runtime::Plan& plan) {
        for_each_step(plan.steps, [&](const runtime::Step& step) {
            if (std::holds_alternative<runtime::FactorStep>(step))
                throw ValueError("a factorisation needs LAPACK, which compiled graphs do not link");
            if (std::holds_alternative<runtime::CollectiveStep>(step))
                throw ValueError("a collective needs MPI, which compiled graphs do not link");
            if (const auto* library = std::get_if<runtime::LibraryStep>(&step))
                planned_.largest_calls.push_back(largest(library->call));
        });
        const auto room_for = [&](const Dim& bytes) {
            const std::int64_t room = upper_bound(bytes);
            if (bytes.is_symbolic() && room > tools_.target.max_buffer_bytes) {
                fail<MemoryError>(
                    "at its largest sizes a tensor takes {}, and {}'s limit for one is {}; lower a "
                    "size's max",
                    format_bytes(room), tools_.name, format_bytes(tools_.target.max_buffer_bytes));
            }
            return room;
        };
        variant_.plan =
            lower_plan(plan, box_.symbols(),
                       {.arena_alignment = alignment_,
                        .room_for = room_for,
                        .device_reads_conditions = tools_.target.features.reads_conditions});
        output_slots_ = plan.outputs;
    }

    void find_homes(const TracedGraph& traced) {
        runtime::LoweredPlan& plan = variant_.plan;
        std::vector<Home>& homes = variant_.homes;
        for (const int port : traced.input_ports) homes.push_back({Home::Kind::port, port});
        planned_.constants = traced.constants;
        for (int constant = 0; constant < std::ssize(traced.constants); ++constant)
            homes.push_back({Home::Kind::constant, constant});
        homes.resize(plan.buffer_bytes.size());

        for (int output = traced.states; const int port : traced.result_ports)
            homes[plan.outputs[output++]] = {Home::Kind::port, port};
        for (int state = 0; state < traced.states; ++state) {
            const int next = output_slots_[state];
            if (next != state)
                plan.code.push_back({-1, code::Copy{state, next, plan.places[state].bytes}});
        }
        place_temporaries();
    }

    // The status words and the states' next values are among them.
    void place_temporaries() {
        const runtime::LoweredPlan& plan = variant_.plan;
        std::multimap<std::int64_t, Home*, std::greater<>> by_size;
        for (std::size_t buffer = 0; Home & home : variant_.homes) {
            const code::Register bytes = plan.buffer_bytes[buffer++];
            if (home.kind == Home::Kind::temporary)
                by_size.emplace(*plan.sizes.constant_in(bytes), &home);
        }
        std::vector<std::int64_t>& temporaries = variant_.temporaries;
        for (const auto& [bytes, home] : by_size) {
            if (alignment_ == 0 || temporaries.empty()) temporaries.push_back(0);
            home->number = static_cast<int>(temporaries.size()) - 1;
            home->offset = temporaries.back();
            temporaries.back() += round_up(bytes, std::max<std::int64_t>(alignment_, 1));
        }
    }

    // A run that outgrows it only starts its commands one by one.
    void size_recording(const Shape& example) {
        const runtime::LoweredPlan& plan = variant_.plan;
        Shape registers;
        if (!plan.sizes.run(box_.top(), registers) && !plan.sizes.run(example, registers)) return;
        const runtime::RunLength length = measure_run(plan, registers);
        if (!length.is_recordable()) return;
        std::size_t buffers = 2;
        std::size_t arguments = 0;
        for_each_instruction(plan.code, [&](const code::Instruction& x) {
            if (const auto* call = std::get_if<code::Call>(&x.action))
                buffers = std::max(buffers, call->slots.size());
            const auto* launch = std::get_if<code::Launch>(&x.action);
            if (launch == nullptr) return;
            const std::size_t variable = std::ranges::count_if(
                launch->arguments, [&](code::Register r) { return !plan.sizes.constant_in(r); });
            buffers = std::max(buffers, launch->slots.size());
            arguments = std::max(arguments, variable);
        });
        variant_.has_regions = length.has_regions;
        variant_.is_recorded_in_parts = length.needs_parts();
        const auto commands = static_cast<std::size_t>(
            std::min(length.commands, runtime::RunLength::max_recorded_commands));
        variant_.recording_size = {commands, commands * buffers, commands * arguments,
                                   plan.calls.empty() ? 0 : commands};
    }

    const SizeBox& box_;
    const Toolchain& tools_;
    std::int64_t alignment_;  // 0 if the API has no addresses
    std::map<Digest, std::int64_t> bounds_;
    std::vector<int> output_slots_;
    PlannedVariant planned_;
    Variant& variant_ = planned_.variant;
};

}  // namespace

PlannedVariant plan_variant(const ExportedGraph& graph, const SizeBox& box, const Shape& example,
                            const Toolchain& tools, bool may_use_libraries) {
    return VariantPlanning(box, tools)
        .run(graph, example, may_use_libraries && tools.platform == Platform::cuda);
}

}  // namespace fusile::aot
