#include "schedule/plan_writer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace fusile::schedule {

using graph::ValueId;

KernelReport StepReport::at(sizes::Substitution& sizes) const {
    KernelReport report = kernel;
    report.layout = layout.text(sizes);
    report.bytes_read = example_of(sizes(bytes_read.truncated()));
    report.bytes_written = example_of(sizes(bytes_written.truncated()));
    return report;
}

std::vector<ReportedStep> Draft::reported_steps() const {
    std::vector<ReportedStep> reported;
    int number = 0;
    for_each_step(plan.steps, [&](const runtime::Step& step) {
        if (std::holds_alternative<runtime::LaunchStep>(step) ||
            std::holds_alternative<runtime::LibraryStep>(step) ||
            std::holds_alternative<runtime::FactorStep>(step) ||
            std::holds_alternative<runtime::CollectiveStep>(step))
            reported.push_back({number, &step});
        ++number;
    });
    return reported;
}

PlanWriter::PlanWriter(const graph::Program& program) : program_(program) {
    for (const graph::Operation& operation : program.operations) {
        const auto* input = std::get_if<graph::Input>(&operation.primitive);
        if (input == nullptr) continue;
        slot_of(operation.first_result);
        draft_.plan.is_donated.push_back(input->is_donated);
    }
}

int PlanWriter::slot_of(ValueId value, const Dim& bytes) {
    const auto [entry, is_new] =
        slots_.try_emplace(value < std::ssize(program_.values) ? program_.owner_of(value) : value);
    if (is_new) entry->second = new_slot(bytes);
    return entry->second;
}

int PlanWriter::new_slot(const Dim& bytes) {
    draft_.plan.slot_bytes.push_back(bytes);
    return static_cast<int>(draft_.plan.slot_bytes.size()) - 1;
}

void PlanWriter::add(ir::Kernel kernel, runtime::LaunchStep launch, StepReport report) {
    kernel.float_mode = float_mode_;
    launch.kernel = static_cast<int>(draft_.kernels.size());
    for (const ir::Array& array : kernel.arrays) {
        if (is_buffer(array.space)) launch.writes.push_back(array.space == ir::Space::output);
    }
    draft_.plan.steps.emplace_back(std::move(launch));
    draft_.kernels.push_back(std::move(kernel));
    draft_.reports.push_back(std::move(report));
}

void PlanWriter::add(runtime::Step call, StepReport report) {
    draft_.plan.steps.push_back(std::move(call));
    draft_.reports.push_back(std::move(report));
}

runtime::Region PlanWriter::adopt(Draft inner, const std::vector<int>& slots) {
    for_each_step(inner.plan.steps, [&](runtime::Step& step) {
        rename_slots(step, slots);
        if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
            launch->kernel += static_cast<int>(draft_.kernels.size());
    });
    std::ranges::move(inner.kernels, std::back_inserter(draft_.kernels));
    std::ranges::move(inner.reports, std::back_inserter(draft_.reports));
    return std::move(inner.plan.steps);
}

Draft PlanWriter::finish() && {
    for (const ValueId output : program_.outputs)
        draft_.plan.outputs.push_back(slot_of(program_.before_reshapes(output)));
    return std::move(draft_);
}

}  // namespace fusile::schedule
