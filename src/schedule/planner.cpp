#include "schedule/planner.hpp"

#include <fusile/interrupts.hpp>

#include "base/types/error.hpp"
#include "loops/factor.hpp"
#include "loops/lower/lower.hpp"
#include "schedule/control.hpp"
#include "schedule/cost/limits.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/fusion.hpp"
#include "schedule/launch.hpp"
#include "schedule/loop_watch.hpp"
#include "schedule/policy/policy.hpp"
#include "schedule/policy/short_axis.hpp"
#include "schedule/stencil/planning.hpp"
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
        const auto template_op = [&](const Operation& operation) {
            return TemplateOp(program_, operation, numbering_, target_, has_library, writer_);
        };
        std::vector<FusedGroup> groups = fuse(program_, target_, options);
        if (options.fuse) groups = stencil::fuse_pipelines(std::move(groups), program_, target_);
        const auto readers =
            options.fuse ? sole_readers(groups) : std::map<ValueId, const FusedGroup*>();
        // A GEMM is delayed until the group that is its epilogue, which may also read later
        // results.
        std::map<const FusedGroup*, std::pair<const Operation*, Epilogue>> waiting;
        const auto finds_epilogue = [&](const Operation& gemm) {
            const auto reader = readers.find(gemm.first_result);
            if (!is<graph::Matmul>(gemm.primitive) || reader == readers.end()) return false;
            if (reader->second->pipeline || !can_wait_for(gemm, *reader->second)) return false;
            if (!watched_words(*reader->second).empty()) return false;
            const runtime::BasicMatmulCall<Dim> call = matmul_call(template_op(gemm));
            auto epilogue = Epilogue::of(reader->second->built.nest, gemm.first_result,
                                         call.columns, target_, numbering_);
            return epilogue && !template_op(gemm).has_library(call) &&
                   waiting.try_emplace(reader->second, &gemm, std::move(*epilogue)).second;
        };
        for (const FusedGroup& group : groups) {
            require_supported(program_, group.built, target_);
            InterruptScope::poll();
            writer_.set_float_mode(float_mode_of(group));
            const int number = group.built.operations.back();
            const Operation& last = program_.operations[number];
            std::vector<int> computed = group.built.operations;
            if (is<graph::Launch>(last.primitive)) {
                plan_launch(program_, number, numbering_, target_, writer_);
            } else if (is<graph::Control>(last.primitive)) {
                const auto plan_body = [&](const Program& body, FirstNumbers first) {
                    return Planner(body, target_, first, literals_, reschedule_)
                        .run(options, has_library);
                };
                const auto number_body = [&](const Program& body, FirstNumbers first) {
                    return Planner(body, target_, first, literals_, reschedule_).numbering_;
                };
                const FirstNumbers first{numbering_.scalars[number], numbering_.checks[number]};
                if (group.pipeline) {
                    add_time_tiled_loop(last, *group.pipeline, first);
                } else {
                    plan_control(program_, last, first, {plan_body, number_body}, target_, options,
                                 writer_);
                }
            } else if (group.pipeline) {
                launch_of(*group.pipeline, group, last).plan(writer_);
            } else if (is_opaque(last.primitive)) {
                if (!finds_epilogue(last)) template_op(last).plan();
            } else if (const auto found = waiting.find(&group); found != waiting.end()) {
                const auto& [gemm, epilogue] = found->second;
                template_op(*gemm).plan(&epilogue);
                add_to_report(writer_.last_report(), group, epilogue.buffers());
                computed.insert(computed.begin(), program_.values[gemm->first_result].operation);
            } else {
                add_group(group);
            }
            writer_.attribute_to(computed);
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

    // A GEMM cannot be delayed if an update in between may overwrite one of its operands.
    bool can_wait_for(const Operation& gemm, const FusedGroup& epilogue) const {
        for (int operand = 0; operand < 2; ++operand) {
            if (program_.overwriter_of(place_of_operand(program_, gemm, operand).value))
                return false;
        }
        return std::ranges::all_of(epilogue.built.operations, [&](int number) {
            return program_.operations[number].origin.numerics.rounds_like(gemm.origin.numerics);
        });
    }

    // Maps each value that is not an output to the group that alone reads it, unless that group is
    // an update.
    std::map<ValueId, const FusedGroup*> sole_readers(const std::vector<FusedGroup>& groups) const {
        std::map<ValueId, const FusedGroup*> readers;
        for (const FusedGroup& group : groups) {
            const bool updates =
                is_update(program_.operations[group.built.operations.back()].primitive);
            for (const NestBuffer& buffer : group.built.nest.buffers) {
                if (!buffer.is_written)
                    readers[buffer.value] =
                        updates || readers.contains(buffer.value) ? nullptr : &group;
            }
        }
        for (const ValueId output : program_.outputs)
            readers.erase(program_.before_reshapes(output));
        std::erase_if(readers, [](const auto& entry) { return entry.second == nullptr; });
        return readers;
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

    void add_to_report(StepReport& report, const FusedGroup& group,
                       const std::vector<NestBuffer>& buffers) const {
        std::ranges::move(names_of(program_, group.built.operations),
                          std::back_inserter(report.kernel.ops));
        for (const NestBuffer& buffer : buffers) {
            (buffer.is_written ? report.bytes_written : report.bytes_read) += buffer.bytes();
            if (buffer.is_written) report.kernel.reasons.push_back(reason_for(buffer.value, group));
        }
    }

    std::string reason_for(ValueId value, const FusedGroup& group) const {
        return describe(program_, value) + ": " + group.reasons.at(value);
    }

    stencil::PipelineLaunch launch_of(const stencil::ScheduledPipeline& pipeline,
                                      const FusedGroup& group, const Operation& last) const {
        stencil::PipelineLaunch launch(fmt::format("fused_{}", last.origin.op), pipeline, target_,
                                       numbering_);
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
        body.launch_of(tiled, tiled.step, loop).plan_loop(program_, loop, writer_);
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
        if (!reschedule_) return usual;
        return reschedule_(nest, std::move(usual), target_);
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
    Draft draft = Planner(program, target, {}, literals, reschedule).run(options, has_library);
    draft.plan.literals = std::move(literals.bits);
    return draft;
}

}  // namespace fusile::schedule
