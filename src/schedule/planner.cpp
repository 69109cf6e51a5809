#include "schedule/planner.hpp"

#include <fusile/interrupts.hpp>

#include "base/types/error.hpp"
#include "loops/factor.hpp"
#include "loops/lower/lower.hpp"
#include "schedule/contractions.hpp"
#include "schedule/control.hpp"
#include "schedule/cost/limits.hpp"
#include "schedule/epilogues.hpp"
#include "schedule/flops.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/fft_fusion.hpp"
#include "schedule/fusion/fusion.hpp"
#include "schedule/fusion/small_matrices.hpp"
#include "schedule/launch.hpp"
#include "schedule/loop_watch.hpp"
#include "schedule/paging.hpp"
#include "schedule/policy/policy.hpp"
#include "schedule/policy/short_axis.hpp"
#include "schedule/stencil/planning.hpp"
#include "schedule/templates/library_attention.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using graph::is;

// The scalars of the ops that passes made, in a program and all its bodies.
struct Literals {
    /// Returns the number of the first.
    int add(std::span<const Number> scalars) {
        const int number = first_number + static_cast<int>(bits.size());
        for (const Number scalar : scalars) bits.push_back(scalar.bits);
        return number;
    }

    int first_number = 0;
    std::vector<std::uint64_t> bits = {};
};

// cuSOLVER and cuDNN's attention are not known to work in the conditional nodes of a CUDA graph.
LibraryTest for_bodies(const LibraryTest& has_library) {
    return [&has_library](const runtime::BasicLibraryCall<Dim>& call) {
        return has_library && !std::holds_alternative<runtime::BasicEliminationCall<Dim>>(call) &&
               !std::holds_alternative<runtime::BasicAttentionCall<Dim>>(call) && has_library(call);
    };
}

class Planner {
public:
    Planner(const Program& program, const Target& target, FirstNumbers first, Literals& literals,
            const Rescheduler& reschedule)
        : program_(program),
          target_(target),
          first_(first),
          literals_(literals),
          reschedule_(reschedule),
          next_value_(static_cast<ValueId>(program.values.size())),
          writer_(program) {
        for (const Operation& x : program.operations) {
            numbering_.scalars.push_back(x.first_scalar ? first.scalar + *x.first_scalar
                                                        : literals.add(scalars_of(x.primitive)));
            numbering_.checks.push_back(first.check + x.first_check);
        }
    }

    Draft run(const Options& options, const LibraryTest& has_library) {
        runtime::Plan& plan = writer_.plan();
        plan.scalar_count = program_.scalar_count;
        if (program_.check_count > 0) {
            plan.status_slot =
                writer_.new_slot((first_.check + program_.check_count) * bytes_of(int32));
        }
        std::vector<FusedGroup> groups = fuse(program_, target_, options);
        if (options.fuse) groups = fuse_small_matrices(program_, std::move(groups), target_);
        if (options.fuse)
            groups = stencil::fuse_pipelines(std::move(groups), program_, target_,
                                             bool(reschedule_.pipelines));
        if (options.fuse) groups = fuse_into_ffts(program_, std::move(groups), target_);
        for (const FusedGroup& group : groups) {
            require_supported(program_, group.built, target_);
            InterruptScope::poll();
            writer_.set_float_mode(float_mode_of(group));
            const int number = group.fft ? group.fft->operation : group.built.operations.back();
            const Operation& last = program_.operations[number];
            if (is<graph::Launch>(last.primitive)) {
                plan_launch(program_, number, numbering_, target_, writer_);
            } else if (is<graph::Control>(last.primitive)) {
                const auto plan_body = [&](const Program& body, FirstNumbers first) {
                    return Planner(expand_contractions(body, target_, has_library), target_, first,
                                   literals_, reschedule_)
                        .run(options, for_bodies(has_library));
                };
                const auto number_body = [&](const Program& body, FirstNumbers first) {
                    return Planner(body, target_, first, literals_, reschedule_).numbering_;
                };
                const FirstNumbers first{numbering_.scalars[number], numbering_.checks[number]};
                if (group.pipeline) {
                    add_time_tiled_loop(last, *group.pipeline, first);
                } else {
                    plan_control(program_, last, first,
                                 {plan_body, number_body, reschedule_.sequential_loops}, target_,
                                 options, writer_);
                }
            } else if (group.pipeline) {
                launch_of(*group.pipeline, group, last).plan(writer_);
            } else if (is_opaque(last.primitive)) {
                TemplateOp(program_, group, last, numbering_, target_, has_library, writer_).plan();
            } else {
                add_group(group);
            }
            writer_.attribute_to(group.built.operations);
        }
        return std::move(writer_).finish();
    }

private:
    bool is_temporary(ValueId value) const { return value >= std::ssize(program_.values); }

    // The float mode that every op of the group allows. Ops differ only where a broadcast was
    // inlined.
    FloatMode float_mode_of(const FusedGroup& group) const {
        FloatMode mode{true, true};
        for (const int number : group.built.operations) {
            const Operation& operation = program_.operations[number];
            const bool computes =
                !operation.operands.empty() && !graph::is_view(operation.primitive);
            if (!computes && number != group.built.operations.back()) continue;
            mode.flushes_subnormals &= operation.origin.numerics.flush_subnormals;
            mode.is_fast &= operation.origin.numerics.fast_math;
        }
        return mode;
    }

    // The status words of the group's ops that watch their loops.
    std::vector<int> watched_words(const FusedGroup& group) const {
        std::vector<int> words;
        for (const int number : group.built.operations) {
            if (target_.limits_loops() && watches_loops(program_.operations[number].primitive))
                words.push_back(numbering_.checks[number]);
        }
        return words;
    }

    std::string reason_for(ValueId value, const FusedGroup& group) const {
        return describe(program_, value) + ": " + group.reasons.at(value);
    }

    stencil::PipelineLaunch launch_of(const stencil::ScheduledPipeline& pipeline,
                                      const FusedGroup& group, const Operation& last) const {
        stencil::ScheduledPipeline chosen = pipeline;
        if (reschedule_.pipelines)
            chosen.schedule = reschedule_.pipelines(chosen.pipeline, chosen.schedule, target_);
        stencil::PipelineLaunch launch(fmt::format("fused_{}", last.origin.op), std::move(chosen),
                                       target_, numbering_);
        launch.report.kernel.ops = names_of(program_, group.built.operations);
        for (const NestBuffer& buffer : group.built.nest.buffers) {
            if (buffer.is_written)
                launch.report.kernel.reasons.push_back(reason_for(buffer.value, group));
        }
        return launch;
    }

    void add_time_tiled_loop(const Operation& loop, const stencil::ScheduledPipeline& tiled,
                             FirstNumbers first) {
        const Program& step = *std::get<graph::Control>(loop.primitive).bodies[0];
        const Planner body(step, target_, first, literals_, reschedule_);
        require_supported(step, tiled.step.built, target_);
        writer_.set_float_mode(body.float_mode_of(tiled.step));
        stencil::PipelineLaunch launch = body.launch_of(tiled, tiled.step, loop);
        launch.report.flops = flops_of(step, tiled.step.built.operations);
        launch.plan_loop(program_, loop, writer_);
    }

    void add_group(const FusedGroup& group) {
        const std::vector<std::string> ops = names_of(program_, group.built.operations);
        const std::string name = program_.operations[group.built.operations.back()].origin.op;

        Nest nest = with_short_axis_unrolled(group.built.nest, target_);
        Schedule schedule = schedule_of(nest);
        const std::vector<ScheduledNest> kernels =
            factor_fully({std::move(nest), std::move(schedule)},
                         std::bind_front(&Planner::schedule_of, this), next_value_);
        for (const ScheduledNest& x : kernels)
            add_kernel(&x == &kernels.back() ? name : name + "_part", x.nest, x.schedule, ops,
                       group);
    }

    Schedule schedule_of(const Nest& nest) const {
        Schedule usual = choose_schedule(nest, target_);
        if (!reschedule_.nests) return usual;
        return reschedule_.nests(nest, std::move(usual), target_);
    }

    void add_kernel(const std::string& name, const Nest& nest, const Schedule& schedule,
                    const std::vector<std::string>& ops, const FusedGroup& group) {
        require_launchable(name, schedule.groups(), most_iterations(nest, schedule, target_),
                           target_);
        // The prefix keeps names such as "exp" and "max" apart from the device's own.
        auto [kernel, launch] = lower_nest("fused_" + name, nest, schedule, target_, numbering_);
        StepReport report{
            {}, describe_layout(nest, schedule), nest.bytes_moved(false), nest.bytes_moved(true)};
        report.kernel.name = kernel.name;
        report.kernel.schedule = schedule_name(nest, schedule);
        report.kernel.ops = ops;
        report.transforms = schedule.text();
        for (const NestBuffer& buffer : nest.buffers) {
            launch.slots.push_back(writer_.slot_of(buffer.value, buffer.bytes()));
            if (!buffer.is_written) continue;
            report.kernel.reasons.push_back(
                is_temporary(buffer.value)
                    ? fmt::format("{} partial results: a {} is too long for one group", buffer.size,
                                  nest.has_column_reduction() ? "column" : "row")
                    : reason_for(buffer.value, group));
        }
        if (const auto status = writer_.plan().status_slot; status && nest.checks_indices())
            launch.slots.push_back(*status);
        if (const std::vector<int> words = watched_words(group); !words.empty())
            watch_loops(kernel, launch, *writer_.plan().status_slot, words, target_);
        writer_.add(std::move(kernel), std::move(launch), std::move(report));
    }

    const graph::Program& program_;
    const Target& target_;
    FirstNumbers first_;
    Literals& literals_;
    const Rescheduler& reschedule_;
    Numbering numbering_;
    ValueId next_value_;
    PlanWriter writer_;
};

}  // namespace

Draft draft_plan(const graph::Program& program, const Target& target, const Options& options,
                 const LibraryTest& has_library, const Rescheduler& reschedule) {
    Literals literals{program.scalar_count};
    Program offered =
        offer_attention_vjps(expand_contractions(program, target, has_library), has_library);
    if (options.fuse) offered = offer_epilogues(std::move(offered), has_library);
    Draft draft = Planner(offered, target, {}, literals, reschedule).run(options, has_library);
    bind_pages(draft, target);
    draft.plan.literals = std::move(literals.bits);
    return draft;
}

}  // namespace fusile::schedule
