#include "schedule/variant.hpp"

#include <map>

#include "base/types/counters.hpp"
#include "compile/device_context.hpp"

namespace fusile::schedule {

GuardedDraft::GuardedDraft(graph::Program program, const Setting& setting,
                           std::span<const Dim> all_symbols, sizes::Fit fit)
    : symbols(all_symbols.begin(), all_symbols.end()), size_guards(symbols) {
    runtime::Driver& driver = context_of(setting.device).driver();
    Target target = driver.target();
    if (setting.alignment == Alignment::of_elements) target.access_bytes = target.cache_bytes = 0;
    const auto has_library = [&](const runtime::BasicLibraryCall<Dim>& call) {
        if (driver.prepare(map_sizes(call, example_of))) return true;
        if (fit == sizes::Fit::exact && !symbols.empty()) declined_calls.push_back(call);
        return false;
    };
    const sizes::Assumptions assumptions(fit);
    program = run_passes(std::move(program), target, setting.options, scalar_guards);
    draft = draft_plan(program, target, setting.options, has_library);
    for (const sizes::Guard& guard : assumptions.guards()) size_guards.require(guard);
}

Variant::Variant(GuardedDraft guarded, Device device)
    : guarded_(std::move(guarded)), device_(context_of(device).unleased_device()) {
    ++counters().plans;
    Draft& draft = guarded_.draft;
    const auto compiled = context_of(device).kernels().get(std::exchange(draft.kernels, {}));
    std::map<const compile::CompiledKernel*, int> numbers;  // launches may share a kernel
    for (runtime::Step& step : draft.plan.steps) {
        auto* launch = std::get_if<runtime::LaunchStep>(&step);
        if (launch == nullptr) continue;
        const auto& kernel = compiled[launch->kernel];
        const auto [entry, is_new] = numbers.try_emplace(kernel.get(), std::ssize(kernels_));
        if (is_new) {
            draft.plan.kernels.push_back(kernel->binary);
            kernels_.emplace_back(kernel, kernel->loaded.get());
        }
        launch->kernel = entry->second;
    }
}

bool Variant::admits(std::span<const std::int64_t> symbols) const {
    std::vector<std::int64_t> registers;
    return guarded_.size_guards.run(symbols, registers);
}

std::shared_ptr<const runtime::Executable> Variant::at(
    std::span<const std::int64_t> symbols) const {
    const Draft& draft = guarded_.draft;
    auto& context = context_of(device_);
    sizes::Substitution sizes(guarded_.symbols, Dims(symbols.begin(), symbols.end()));
    const auto has_library = [&](const runtime::BasicLibraryCall<Dim>& call) {
        return context.driver().prepare(
                   map_sizes(call, [&](const Dim& x) { return sizes(x).value(); })) != nullptr;
    };
    if (std::ranges::any_of(guarded_.declined_calls, has_library)) return nullptr;
    for (const runtime::Step& step : draft.plan.steps) {
        const auto* library = std::get_if<runtime::LibraryStep>(&step);
        if (library != nullptr && !symbols.empty() && !has_library(library->call)) return nullptr;
    }

    std::map<int, runtime::StepLabel> labels;
    for (auto next = draft.reports.begin(); const int place : draft.reported_steps()) {
        KernelReport report = next++->at(sizes);
        labels.emplace(place,
                       runtime::StepLabel{std::move(report.name), std::move(report.layout), device_,
                                          report.bytes_read + report.bytes_written});
    }
    return std::make_shared<runtime::Executable>(with_sizes(draft.plan, sizes), context.allocator(),
                                                 kernels_, std::move(labels));
}

}  // namespace fusile::schedule
