#include "schedule/plan_cache.hpp"

#include <map>

#include "base/types/counters.hpp"
#include "base/types/lru_cache.hpp"
#include "compile/device_context.hpp"

namespace fusile::schedule {
namespace {

constexpr std::size_t plans_in_memory = 1024;
// A longer plan counts as several, so that the cache stays within some tens of megabytes.
constexpr std::size_t steps_per_plan = 32;

runtime::Executable compile_plan(Draft draft, Device device) {
    std::map<int, runtime::StepLabel> labels;
    for (auto report = draft.reports.begin(); const int place : draft.reported_steps()) {
        labels.emplace(place, runtime::StepLabel{report->name, report->layout,
                                                 context_of(device).unleased_device(),
                                                 report->bytes_read + report->bytes_written});
        ++report;
    }
    const auto compiled = context_of(device).kernels().get(draft.kernels);
    runtime::Executable::Kernels loaded;
    std::map<const compile::CompiledKernel*, int> numbers;  // launches may share a kernel
    for (runtime::Step& step : draft.plan.steps) {
        auto* launch = std::get_if<runtime::LaunchStep>(&step);
        if (launch == nullptr) continue;
        const auto& kernel = compiled[launch->kernel];
        const auto [entry, is_new] = numbers.try_emplace(kernel.get(), std::ssize(loaded));
        if (is_new) {
            draft.plan.kernels.push_back(kernel->binary);
            loaded.emplace_back(kernel, kernel->loaded.get());
        }
        launch->kernel = entry->second;
    }
    return {std::move(draft.plan), context_of(device).allocator(), std::move(loaded),
            std::move(labels)};
}

}  // namespace

Draft draft_for(const graph::Program& program, Device device, const Options& options,
                Alignment alignment) {
    runtime::Driver& driver = context_of(device).driver();
    Target target = driver.target();
    if (alignment == Alignment::of_elements) target.access_bytes = target.cache_bytes = 0;
    return draft_plan(program, target, options, [&](const runtime::LibraryCall& call) {
        return driver.prepare(call) != nullptr;
    });
}

std::shared_ptr<const runtime::Executable> executable_for(const graph::Program& program,
                                                          Device device, const Options& options,
                                                          Alignment alignment) {
    // Never destroyed: at exit the drivers behind its kernels may be gone.
    static auto& cache = *new LruCache<runtime::Executable>(plans_in_memory);
    ByteWriter key;
    key.write(program.signature(), device.name(), alignment, options.fuse);
    if (auto cached = cache.find(key.digest())) return cached;
    ++counters().plans;
    runtime::Executable executable =
        compile_plan(draft_for(program, device, options, alignment), device);
    const std::size_t weight = 1 + executable.plan().steps.size() / steps_per_plan;
    return cache.insert(key.digest(), std::move(executable), weight);
}

}  // namespace fusile::schedule
