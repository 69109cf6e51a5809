#include "schedule/stencil/planning.hpp"

#include <algorithm>

#include "loops/stencil/lower.hpp"

namespace fusile::stencil {

PipelineLaunch::PipelineLaunch(const std::string& name, const ScheduledPipeline& scheduled,
                               const Target& target, const loops::Numbering& numbering)
    : pipeline(scheduled.pipeline), steps(scheduled.schedule.steps) {
    const Schedule& schedule = scheduled.schedule;
    auto lowered = lower_pipeline(name, pipeline, schedule, target, numbering, scheduled.work);
    kernel = std::move(lowered.kernel);
    launch = std::move(lowered.launch);
    report.kernel.name = kernel.name;
    report.kernel.schedule = pipeline.is_time_loop() ? "time-tiled stencil" : "stencil pipeline";
    for (const Dim& extent : pipeline.extents)
        report.layout += {&extent == &pipeline.extents.back() ? "{} points; " : "{} x ", {extent}};
    report.layout += loops::describe_groups(launch.groups, kernel.group_size);
    report.layout += {"; "};
    report.layout += schedule.text();
    report.bytes_read = pipeline.bytes_moved(false);
    report.bytes_written = pipeline.bytes_moved(true);
}

void PipelineLaunch::plan(schedule::PlanWriter& writer) && {
    for (const NestBuffer& buffer : pipeline.buffers)
        launch.slots.push_back(writer.slot_of(buffer.value));
    writer.add(std::move(kernel), std::move(launch), std::move(report));
}

// Tiles read their neighbours' state, so a launch cannot update it in place. Launches come in
// pairs, which take the state to a temporary and back.
void PipelineLaunch::plan_loop(const graph::Program& program, const graph::Operation& loop,
                               schedule::PlanWriter& writer) const {
    std::vector<int> there;
    for (const NestBuffer& buffer : pipeline.buffers) {
        there.push_back(buffer.is_written
                            ? writer.new_slot(buffer.bytes())
                            : writer.slot_of(program.before_reshapes(loop.operands[buffer.value])));
    }
    const auto states = std::ranges::count(pipeline.buffers, true, &NestBuffer::is_written);
    std::vector<int> back = there;
    std::swap_ranges(back.begin(), back.begin() + states, back.begin() + states);

    const auto add_pairs = [&](const Dim& pairs, const Dim& steps_in_pair) {
        if (known_equal(pairs, 0)) return;
        runtime::LoopStep repeated;
        repeated.count = pairs;
        for (const std::vector<int>* slots : {&there, &back}) {
            runtime::LaunchStep step = launch;
            step.slots = *slots;
            step.arguments.front() = (steps_in_pair + (slots == &there ? 1 : 0)) / 2;
            writer.add(kernel, std::move(step), report);
            repeated.body.push_back(std::move(writer.plan().steps.back()));
            writer.plan().steps.pop_back();
        }
        writer.plan().steps.emplace_back(std::move(repeated));
    };
    const Dim& count = std::get<graph::Control>(loop.primitive).count;
    const Dim rest = count % (2 * steps);
    add_pairs(count / (2 * steps), 2 * steps);
    add_pairs(Dim::min(rest, 1), rest);
}

}  // namespace fusile::stencil
