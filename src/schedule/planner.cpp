#include "schedule/planner.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "schedule/emit.hpp"
#include "schedule/fusion.hpp"
#include "schedule/limits.hpp"
#include "schedule/slots.hpp"
#include "schedule/split.hpp"

namespace fusile::schedule {
namespace {

using graph::is;
using graph::ValueId;

class Planner {
public:
    Planner(const graph::Program& program, const Target& target)
        : program_(program),
          target_(target),
          numbering_{program.number_each<graph::Constant>(),
                     program.number_each<graph::Gather, graph::ScatterAdd>()},
          next_value_(static_cast<ValueId>(program.values.size())) {}

    Draft run(const Options& options) {
        runtime::Plan& plan = draft_.plan;
        plan.architecture = target_.architecture;
        plan.scalar_count = numbering_.scalars.back();
        for (const graph::Operation& operation : program_.operations) {
            if (is<graph::Input>(operation.primitive))
                slot_of(operation.first_result, program_.type(operation.first_result).bytes());
        }
        plan.input_count = static_cast<int>(plan.slot_bytes.size());
        if (const int checks = numbering_.checks.back(); checks > 0) {
            plan.status_slot = slot_of(next_value_++, checks * bytes_of(int32));
            plan.steps.emplace_back(runtime::ClearStep{*plan.status_slot});
        }
        for (const FusedGroup& group : fuse(program_, target_, options)) add_group(group);
        for (const ValueId output : program_.outputs)
            plan.outputs.push_back(slots_.at(owner_of(program_.before_reshapes(output))));
        share_slots(plan);
        return std::move(draft_);
    }

private:
    bool is_temporary(ValueId value) const { return value >= std::ssize(program_.values); }

    // A scatter's result lives in its base's buffer.
    ValueId owner_of(ValueId value) const {
        while (!is_temporary(value) && is<graph::ScatterAdd>(program_.producer(value).primitive)) {
            value = program_.producer(value).operands[0];
        }
        return value;
    }

    int slot_of(ValueId value, std::int64_t bytes) {
        const auto [entry, is_new] =
            slots_.try_emplace(owner_of(value), std::ssize(draft_.plan.slot_bytes));
        if (is_new) draft_.plan.slot_bytes.push_back(bytes);
        return entry->second;
    }

    void add_group(const FusedGroup& group) {
        std::vector<std::string> ops;
        for (const int number : group.built.operations) {
            const graph::Operation& operation = program_.operations[number];
            if (operation.operands.empty() || graph::is_view(operation.primitive)) continue;
            const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
            ops.emplace_back(elementwise != nullptr                 ? ir::info(elementwise->op).name
                             : is<graph::Copy>(operation.primitive) ? "copy"
                                                                    : operation.origin.op);
        }
        require_supported(program_, group.built, target_);
        const std::string name = program_.operations[group.built.operations.back()].origin.op;

        Nest nest = group.built.nest;
        Tiling tiling = choose_tiling(nest, target_);
        while (tiling.splits() > 1) {
            auto [partial, rest] = split_rows(nest, tiling, next_value_);
            add_kernel(name + "_part", partial, tiling, ops, group);
            nest = std::move(rest);
            tiling = choose_tiling(nest, target_);
        }
        add_kernel(name, nest, tiling, ops, group);
    }

    void add_kernel(const std::string& name, const Nest& nest, const Tiling& tiling,
                    const std::vector<std::string>& ops, const FusedGroup& group) {
        require_launchable(name, nest, tiling, target_);
        // The prefix keeps names such as "exp" and "max" apart from the device's own.
        auto [kernel, launch] = emit_kernel("fused_" + name, nest, tiling, target_, numbering_);
        KernelReport report{.name = kernel.name,
                            .schedule = schedule_name(nest, tiling),
                            .layout = describe_layout(nest, tiling),
                            .ops = ops,
                            .reasons = {},
                            .bytes_read = nest.bytes_moved(false),
                            .bytes_written = nest.bytes_moved(true),
                            .source = {}};
        for (const NestBuffer& buffer : nest.buffers) {
            launch.slots.push_back(slot_of(buffer.value, buffer.size * bytes_of(buffer.dtype)));
            if (!buffer.is_written) continue;
            report.reasons.push_back(
                is_temporary(buffer.value)
                    ? fmt::format("{} partial results: a row is too long for one group",
                                  buffer.size)
                    : describe(program_, buffer.value) + ": " + group.reasons.at(buffer.value));
        }
        if (const auto status = draft_.plan.status_slot; status && nest.has(Term::Kind::position)) {
            launch.slots.push_back(*status);
        }
        launch.kernel = static_cast<int>(draft_.kernels.size());
        draft_.plan.steps.emplace_back(std::move(launch));
        draft_.kernels.push_back(std::move(kernel));
        draft_.reports.push_back(std::move(report));
    }

    const graph::Program& program_;
    const Target& target_;
    Numbering numbering_;
    ValueId next_value_;
    std::map<ValueId, int> slots_;
    Draft draft_;
};

}  // namespace

Draft draft_plan(const graph::Program& program, const Target& target, const Options& options) {
    return Planner(program, target).run(options);
}

}  // namespace fusile::schedule
