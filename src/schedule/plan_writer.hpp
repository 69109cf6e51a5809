#pragma once

#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include <fusile/explain.hpp>

#include "base/sizes/estimate.hpp"
#include "base/sizes/sized_text.hpp"
#include "base/sizes/substitution.hpp"
#include "graph/ir/program.hpp"
#include "kernel/ir/kernel.hpp"
#include "plan/plan.hpp"

namespace fusile::schedule {

/// What `explain` and a profile say of a step. The fields that hold sizes are filled from the rest.
struct StepReport {
    KernelReport kernel;  // without its source
    SizedText layout;
    Estimate bytes_read = 0;
    Estimate bytes_written = 0;
    // The PlanWriter fills these.
    SizedText shapes = {};
    Estimate flops = 0;
    /// The text of its Schedule, if it has one.
    SizedText transforms = {};

    KernelReport at(sizes::Substitution& sizes) const;
};

/// The names of those of the ops that compute, for a report.
std::vector<std::string> names_of(const graph::Program& program, std::span<const int> operations);

struct ReportedStep {
    int number = 0;
    const runtime::Step* step = nullptr;
};

/// A Plan whose kernels are still IR.
struct Draft {
    runtime::Plan plan;
    std::vector<ir::Kernel> kernels;  // one for each launch
    std::vector<StepReport> reports;  // one for each launch or library call

    /// The step of each report.
    std::vector<ReportedStep> reported_steps() const;
};

/// Appends steps to a draft, and gives each value of the program a slot of its own.
class PlanWriter {
public:
    /// The inputs take the first slots.
    explicit PlanWriter(const graph::Program& program);

    /// Values past the program's own are temporaries.
    int slot_of(graph::ValueId value, const Dim& bytes);
    int slot_of(graph::ValueId value) { return slot_of(value, program_.type(value).bytes()); }
    int new_slot(const Dim& bytes);
    /// The slot of a table that follows from its name alone. `write` adds the steps that fill a
    /// slot with it, and is called only the first time.
    int slot_of_table(const std::string& name, const std::function<int()>& write);

    /// Sets the float mode of the kernels that are added afterwards.
    void set_float_mode(FloatMode mode) { float_mode_ = mode; }
    void add(ir::Kernel kernel, runtime::LaunchStep launch, StepReport report);
    void add(runtime::Step call, StepReport report);
    /// Gives the steps that were added since the last call the line and the FLOPs of these ops.
    void attribute_to(std::span<const int> operations);
    /// Turns another draft's steps into a region for the next step to own. Its slots are mapped to
    /// these.
    runtime::Region adopt(Draft inner, const std::vector<int>& slots);

    runtime::Plan& plan() { return draft_.plan; }
    StepReport& last_report() { return draft_.reports.back(); }
    Draft finish() &&;

private:
    SizedText shapes_of(const runtime::Step& step) const;

    const graph::Program& program_;
    std::map<graph::ValueId, int> slots_;
    std::map<int, graph::ValueId> values_;                       // by slot, apart from temporaries
    std::map<std::tuple<std::string, bool, bool>, int> tables_;  // by name and float mode
    std::vector<std::size_t> unattributed_;                      // reports
    FloatMode float_mode_;
    Draft draft_;
};

}  // namespace fusile::schedule
