#include "schedule/plan_writer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "schedule/slots.hpp"

namespace fusile::schedule {

using graph::ValueId;

KernelReport StepReport::at(sizes::Substitution& sizes) const {
    KernelReport report = kernel;
    report.layout = layout.text(sizes);
    report.bytes_read = example_of(sizes(bytes_read.truncated()));
    report.bytes_written = example_of(sizes(bytes_written.truncated()));
    return report;
}

std::vector<int> Draft::reported_steps() const {
    std::vector<int> places;
    for (int place = 0; const runtime::Step& step : plan.steps) {
        if (std::holds_alternative<runtime::LaunchStep>(step) ||
            std::holds_alternative<runtime::LibraryStep>(step) ||
            std::holds_alternative<runtime::FactorStep>(step) ||
            std::holds_alternative<runtime::CollectiveStep>(step))
            places.push_back(place);
        ++place;
    }
    return places;
}

PlanWriter::PlanWriter(const graph::Program& program) : program_(program) {
    for (const graph::Operation& operation : program.operations) {
        const auto* input = std::get_if<graph::Input>(&operation.primitive);
        if (input == nullptr) continue;
        slot_of(operation.first_result);
        is_donated_.push_back(input->is_donated);
    }
    draft_.plan.input_count = static_cast<int>(slots_.size());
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
    draft_.plan.steps.emplace_back(std::move(launch));
    draft_.kernels.push_back(std::move(kernel));
    draft_.reports.push_back(std::move(report));
}

void PlanWriter::add(runtime::Step call, StepReport report) {
    draft_.plan.steps.push_back(std::move(call));
    draft_.reports.push_back(std::move(report));
}

void PlanWriter::splice(Draft inner, const std::vector<int>& slots) {
    for (runtime::Step& step : inner.plan.steps) {
        for (int* slot : slots_of(step)) *slot = slots[*slot];
        if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
            launch->kernel += static_cast<int>(draft_.kernels.size());
        draft_.plan.steps.push_back(std::move(step));
    }
    std::ranges::move(inner.kernels, std::back_inserter(draft_.kernels));
    std::ranges::move(inner.reports, std::back_inserter(draft_.reports));
}

Draft PlanWriter::finish() && {
    for (const ValueId output : program_.outputs)
        draft_.plan.outputs.push_back(slot_of(program_.before_reshapes(output)));
    share_slots(draft_.plan, is_donated_);
    return std::move(draft_);
}

}  // namespace fusile::schedule
