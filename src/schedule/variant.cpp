#include "schedule/variant.hpp"

#include <algorithm>
#include <map>

#include "base/types/counters.hpp"
#include "compile/device_context.hpp"
#include "schedule/search.hpp"

namespace fusile::schedule {
namespace {

bool is_left_to_library(const runtime::LibraryCall& call, runtime::Driver& driver) {
    return !driver.prefers_kernels(call) && driver.prepare(call) != nullptr;
}

// Launches that have the same kernel get the same number.
void load_kernels(Draft& draft, Device device, runtime::LoadedPlan& plan) {
    const auto compiled = context_of(device).kernels().get(std::exchange(draft.kernels, {}));
    std::map<const compile::CompiledKernel*, int> numbers;
    for_each_step(draft.plan.steps, [&](runtime::Step& step) {
        auto* launch = std::get_if<runtime::LaunchStep>(&step);
        if (launch == nullptr) return;
        const auto& kernel = compiled[launch->kernel];
        const auto [entry, is_new] = numbers.try_emplace(kernel.get(), std::ssize(plan.kernels));
        if (is_new) plan.kernels.emplace_back(kernel, kernel->loaded.get());
        launch->kernel = entry->second;
    });
}

// Only a profile needs the labels, so they are written when it asks.
auto labeller(Draft& draft, std::vector<Dim> symbols, Device device) {
    std::map<int, StepReport> reports;  // by step
    for (auto report = draft.reports.begin(); const ReportedStep step : draft.reported_steps()) {
        report->kernel.ops = report->kernel.reasons = std::vector<std::string>();
        reports.emplace(step.number, std::move(*report++));
    }
    return [reports = std::move(reports), symbols = std::move(symbols), device](
               int step, std::span<const std::int64_t> values) {
        sizes::Substitution sizes(symbols,
                                  Dims(values.begin(), values.begin() + std::ssize(symbols)));
        KernelReport report = reports.at(step).at(sizes);
        return runtime::StepLabel{std::move(report.name),
                                  std::move(report.layout),
                                  device,
                                  report.bytes_read + report.bytes_written,
                                  report.flops,
                                  std::move(report.line),
                                  std::move(report.shapes)};
    };
}

// An arena is one buffer, so it cannot be used if it would exceed the device's limit for one.
runtime::LoweredPlan lower_for(const runtime::Driver& driver, const GuardedDraft& guarded) {
    runtime::LoweringOptions options{
        .sizes_repeat = guarded.fit == sizes::Fit::exact,
        .device_reads_conditions = driver.target().features.reads_conditions,
        .may_pad_calls = guarded.fit == sizes::Fit::general && driver.has_recordings()};
    if (driver.has_addresses()) {
        options.arena_alignment = runtime::buffer_alignment(driver.target());
        runtime::LoweredPlan plan = lower_plan(guarded.draft.plan, guarded.symbols, options);
        Shape examples;
        for (const Dim& symbol : guarded.symbols) examples.push_back(example_of(symbol));
        std::vector<std::int64_t> registers;
        if (plan.sizes.run(examples, registers) &&
            std::ranges::all_of(plan.buffer_bytes, [&](int bytes) {
                return registers[bytes] <= driver.target().max_buffer_bytes;
            }))
            return plan;
        options.arena_alignment = 0;
    }
    return lower_plan(guarded.draft.plan, guarded.symbols, options);
}

}  // namespace

GuardedDraft::GuardedDraft(graph::Program program, const Setting& setting,
                           std::span<const Dim> all_symbols, sizes::Fit wanted_fit)
    : symbols(all_symbols.begin(), all_symbols.end()),
      fit(wanted_fit),
      guards{sizes::SizeProgram(symbols)} {
    runtime::Driver& driver = context_of(setting.device).driver();
    Target target = driver.target();
    if (setting.alignment == Alignment::of_elements) target.access_bytes = target.cache_bytes = 0;
    const auto has_library = [&](const runtime::BasicLibraryCall<Dim>& call) {
        const bool is_taken = is_left_to_library(map_sizes(call, example_of), driver);
        if (fit != sizes::Fit::exact || symbols.empty()) return is_taken;
        const Guards::LibraryAnswer answer{
            map_sizes(call, [&](const Dim& size) { return guards.sizes.add(size); }), is_taken};
        if (std::ranges::count(guards.libraries, answer) == 0) guards.libraries.push_back(answer);
        return is_taken;
    };
    const sizes::Assumptions assumptions(fit);
    program = run_passes(std::move(program), target, setting.options, guards.scalars);
    const auto search = [&](const Nest& nest, Schedule usual, const Target& on) {
        return search_schedule(nest, std::move(usual), on, setting.device);
    };
    draft = draft_plan(program, target, setting.options, has_library,
                       setting.options.search_schedules ? Rescheduler{search} : setting.reschedule);
    for (const sizes::Guard& guard : assumptions.guards()) guards.sizes.require(guard);
}

Variant::Variant(GuardedDraft guarded, Device device)
    : guards_(std::move(guarded.guards)), fit_(guarded.fit) {
    ++counters().plans;
    auto& context = context_of(device);
    auto plan = std::make_shared<runtime::LoadedPlan>();
    plan->allocator = &context.allocator();
    load_kernels(guarded.draft, device, *plan);
    plan->lowered = lower_for(context.driver(), guarded);
    plan->label_of = labeller(guarded.draft, guarded.symbols, context.unleased_device());
    plan_ = std::move(plan);
}

bool Variant::admits(std::span<const std::int64_t> symbols) const {
    std::vector<std::int64_t> registers;
    const auto is_the_same = [&](const Guards::LibraryAnswer& answer) {
        const auto call = map_sizes(answer.call, [&](int size) { return registers[size]; });
        return is_left_to_library(call, plan_->allocator->driver()) == answer.is_taken;
    };
    return guards_.sizes.run(symbols, registers) &&
           std::ranges::all_of(guards_.libraries, is_the_same);
}

std::shared_ptr<const runtime::Executable> Variant::at(
    std::span<const std::int64_t> symbols) const {
    auto sized = std::make_shared<runtime::Executable>(executable());
    return sized->set_sizes(symbols) ? sized : nullptr;
}

}  // namespace fusile::schedule
