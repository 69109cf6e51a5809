#include "schedule/plan_writer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "schedule/flops.hpp"

namespace fusile::schedule {

using graph::ValueId;

std::vector<std::string> names_of(const graph::Program& program, std::span<const int> operations) {
    std::vector<std::string> ops;
    for (const int number : operations) {
        const graph::Operation& operation = program.operations[number];
        if (operation.operands.empty() || graph::is_view(operation.primitive)) continue;
        const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
        ops.emplace_back(elementwise != nullptr ? ir::info(elementwise->op).name
                         : graph::is<graph::Copy>(operation.primitive) ? "copy"
                                                                       : operation.origin.op);
    }
    return ops;
}

KernelReport StepReport::at(sizes::Substitution& sizes) const {
    KernelReport report = kernel;
    report.layout = layout.text(sizes);
    report.transforms = transforms.text(sizes);
    report.bytes_read = example_of(sizes(bytes_read.truncated()));
    report.bytes_written = example_of(sizes(bytes_written.truncated()));
    report.shapes = shapes.text(sizes);
    report.flops = example_of(sizes(flops.truncated()));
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
    const bool is_temporary = value >= std::ssize(program_.values);
    const auto [entry, is_new] =
        slots_.try_emplace(is_temporary ? value : program_.owner_of(value));
    if (is_new) entry->second = new_slot(bytes);
    if (!is_temporary) values_[entry->second] = value;
    return entry->second;
}

int PlanWriter::slot_of_table(const std::string& name, const std::function<int()>& write) {
    const std::tuple key(name, float_mode_.flushes_subnormals, float_mode_.is_fast);
    if (!tables_.contains(key)) tables_.emplace(key, write());
    return tables_.at(key);
}

int PlanWriter::new_slot(const Dim& bytes) {
    draft_.plan.slot_bytes.push_back(bytes);
    return static_cast<int>(draft_.plan.slot_bytes.size()) - 1;
}

void PlanWriter::add(ir::Kernel kernel, runtime::LaunchStep launch, StepReport report) {
    kernel.name = as_identifier(kernel.name);  // it may come from a model's op
    kernel.float_mode = {kernel.float_mode.flushes_subnormals || float_mode_.flushes_subnormals,
                         float_mode_.is_fast};
    launch.kernel = static_cast<int>(draft_.kernels.size());
    for (const ir::Array& array : kernel.arrays) {
        if (is_buffer(array.space)) launch.writes.push_back(array.space == ir::Space::output);
    }
    draft_.kernels.push_back(std::move(kernel));
    add(std::move(launch), std::move(report));
}

void PlanWriter::add(runtime::Step call, StepReport report) {
    report.shapes = shapes_of(call);
    unattributed_.push_back(draft_.reports.size());
    draft_.plan.steps.push_back(std::move(call));
    draft_.reports.push_back(std::move(report));
}

SizedText PlanWriter::shapes_of(const runtime::Step& step) const {
    const std::vector<runtime::Access> accesses = accesses_of(step);
    const auto list = [&](bool written) {
        SizedText text;
        for (const auto [slot, writes] : accesses) {
            const auto value = values_.find(slot);
            if (writes != written || value == values_.end()) continue;
            const auto& [dtype, shape] = program_.type(value->second);
            if (!text.empty()) text += {", "};
            text += describe_shape(shape);
            text += {fmt::format(" {}", dtype)};
        }
        return text;
    };
    SizedText text = list(false);
    const SizedText written = list(true);
    if (!text.empty()) text += {" -> "};
    return text += written.empty() ? SizedText("temporaries") : written;
}

void PlanWriter::attribute_to(std::span<const int> operations) {
    if (unattributed_.empty()) return;
    CallSite site;
    for (const int number : operations) {
        if (const CallSite own = program_.operations[number].origin.site; own.line != 0) site = own;
    }
    for (const std::size_t place : unattributed_)
        draft_.reports[place].kernel.line = site.line != 0 ? to_string(site) : "";
    const std::vector<std::size_t> places = std::exchange(unattributed_, {});
    // A loop's kernels have counted the passes that each takes.
    if (graph::is<graph::Control>(program_.operations[operations.back()].primitive)) return;
    // Of several kernels, the one that reads the most does nearly all of the arithmetic.
    const auto bytes_read = [&](std::size_t place) {
        return example_of(draft_.reports[place].bytes_read.truncated());
    };
    draft_.reports[std::ranges::max(places, {}, bytes_read)].flops = flops_of(program_, operations);
}

runtime::Region PlanWriter::adopt(Draft inner, const std::vector<int>& slots) {
    for_each_step(inner.plan.steps, [&](runtime::Step& step) {
        rename_slots(step, slots);
        if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
            launch->kernel += static_cast<int>(draft_.kernels.size());
    });
    // A step that was made of others has no shapes yet.
    for (auto report = inner.reports.begin(); const ReportedStep step : inner.reported_steps()) {
        if (report->shapes.empty()) report->shapes = shapes_of(*step.step);
        ++report;
    }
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
