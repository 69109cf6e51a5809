#include "schedule/stencil/planning.hpp"

#include <algorithm>

#include "loops/stencil/lower.hpp"

namespace fusile::stencil {

PipelineLaunch::PipelineLaunch(const std::string& name, ScheduledPipeline given,
                               const Target& target, const loops::Numbering& numbering)
    : scheduled(std::move(given)) {
    const Pipeline& pipeline = scheduled.pipeline;
    const Schedule& schedule = scheduled.schedule;
    auto lowered = lower_pipeline(name, pipeline, schedule, target, numbering, scheduled.work);
    kernel = std::move(lowered.kernel);
    launch = std::move(lowered.launch);
    report.kernel.name = kernel.name;
    report.kernel.schedule = pipeline.is_time_loop() ? "time-tiled stencil" : "stencil pipeline";
    for (const Dim& extent : pipeline.extents)
        report.layout += {&extent == &pipeline.extents.back() ? "{} points; " : "{} x ", {extent}};
    report.layout += loops::describe_groups(launch.groups, kernel.group_size);
    report.transforms = schedule.text();
    report.bytes_read = pipeline.bytes_moved(false);
    report.bytes_written = pipeline.bytes_moved(true);
}

void PipelineLaunch::plan(schedule::PlanWriter& writer) && {
    for (const NestBuffer& buffer : scheduled.pipeline.buffers)
        launch.slots.push_back(writer.slot_of(buffer.value));
    writer.add(std::move(kernel), std::move(launch), std::move(report));
}

// Tiles read their neighbours' state, so a launch cannot update it in place. Launches come in
// pairs, which take the state to a temporary and back.
void PipelineLaunch::plan_loop(const graph::Program& program, const graph::Operation& loop,
                               schedule::PlanWriter& writer) const {
    const std::vector<NestBuffer>& buffers = scheduled.pipeline.buffers;
    const auto states = std::ranges::count(buffers, true, &NestBuffer::is_written);
    std::vector<int> first;
    std::vector<int> there;
    for (const NestBuffer& buffer : buffers) {
        const auto slot_among = [&](const std::vector<graph::ValueId>& operands) {
            return writer.slot_of(program.before_reshapes(operands[buffer.value]));
        };
        there.push_back(buffer.is_written ? writer.new_slot(buffer.bytes())
                                          : slot_among(loop.operands));
        first.push_back(buffer.is_written ? there.back() : slot_among(scheduled.initial));
    }
    std::vector<int> back = there;
    std::swap_ranges(back.begin(), back.begin() + states, back.begin() + states);
    const auto add_launch = [&](const std::vector<int>& slots, const Dim& steps) {
        runtime::LaunchStep step = launch;
        step.slots = slots;
        step.arguments.front() = steps;
        schedule::StepReport of_steps = report;
        of_steps.flops *= steps;
        writer.add(kernel, std::move(step), std::move(of_steps));
    };

    // The first pair takes the steps that would not fill a pair.
    const int steps = scheduled.schedule.steps;
    const Dim& count = std::get<graph::Control>(loop.primitive).count;
    runtime::LoopStep later;
    later.count = Dim::max(count - 1, 0) / (2 * steps);
    const Dim rest = count - later.count * (2 * steps);
    add_launch(first, rest - rest / 2);
    add_launch(back, rest / 2);
    if (known_equal(later.count, 0)) return;
    for (const std::vector<int>* slots : {&there, &back}) {
        add_launch(*slots, steps);
        later.body.push_back(std::move(writer.plan().steps.back()));
        writer.plan().steps.pop_back();
    }
    writer.plan().steps.emplace_back(std::move(later));
}

}  // namespace fusile::stencil
