#include "schedule/plan_writer.hpp"

#include <utility>

#include "schedule/slots.hpp"

namespace fusile::schedule {

using graph::ValueId;

PlanWriter::PlanWriter(const graph::Program& program) : program_(program) {
    for (const graph::Operation& operation : program.operations) {
        if (graph::is<graph::Input>(operation.primitive)) slot_of(operation.first_result);
    }
    draft_.plan.input_count = static_cast<int>(slots_.size());
}

// An update's result lives in its base's buffer.
ValueId PlanWriter::owner_of(ValueId value) const {
    while (value < std::ssize(program_.values)) {
        const graph::Operation& producer = program_.producer(value);
        const auto base = overwritten_operand(producer.primitive, value - producer.first_result);
        if (!base) break;
        value = producer.operands[*base];
    }
    return value;
}

int PlanWriter::slot_of(ValueId value, std::int64_t bytes) {
    const auto [entry, is_new] = slots_.try_emplace(owner_of(value));
    if (is_new) entry->second = new_slot(bytes);
    return entry->second;
}

int PlanWriter::new_slot(std::int64_t bytes) {
    draft_.plan.slot_bytes.push_back(bytes);
    return static_cast<int>(draft_.plan.slot_bytes.size()) - 1;
}

void PlanWriter::add(ir::Kernel kernel, runtime::LaunchStep launch, KernelReport report) {
    launch.kernel = static_cast<int>(draft_.kernels.size());
    draft_.plan.steps.emplace_back(std::move(launch));
    draft_.kernels.push_back(std::move(kernel));
    draft_.reports.push_back(std::move(report));
}

void PlanWriter::add(runtime::LibraryStep call, KernelReport report) {
    draft_.plan.steps.emplace_back(call);
    draft_.reports.push_back(std::move(report));
}

Draft PlanWriter::finish() && {
    for (const ValueId output : program_.outputs)
        draft_.plan.outputs.push_back(slot_of(program_.before_reshapes(output)));
    share_slots(draft_.plan);
    return std::move(draft_);
}

}  // namespace fusile::schedule
