#include "schedule/paging.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/passes/pages.hpp"

namespace fusile::schedule {
namespace {

// The comparisons become guards, so that other sizes with as many pages share the plan.
int guarded_pages(const Dim& bytes, const Target& target) {
    int pages = 1;
    while (pages < target.max_pages && bytes > pages * target.max_buffer_bytes) ++pages;
    return pages;
}

void bind_pages_of(runtime::LaunchStep& launch, ir::Kernel& kernel, const runtime::Plan& plan,
                   const Target& target) {
    std::vector<int> counts;
    for (const int slot : launch.slots)
        counts.push_back(guarded_pages(plan.slot_bytes[slot], target));
    if (std::ranges::count(counts, 1) == std::ssize(counts)) return;

    launch.pages.resize(counts.size());
    for (std::size_t buffer = 0; buffer < counts.size(); ++buffer) {
        for (int page = 1; page < counts[buffer]; ++page) {
            launch.slots.push_back(launch.slots[buffer]);
            launch.writes.push_back(launch.writes[buffer]);
            launch.pages.push_back(page);
        }
    }
    if (std::ssize(launch.slots) > target.max_buffers) {
        fail<MemoryError>(
            "{}: its tensors fill {} buffers of up to {}, and the device's limit for one kernel is "
            "{}; work on smaller pieces",
            kernel.name, launch.slots.size(), format_bytes(target.max_buffer_bytes),
            target.max_buffers);
    }
    kernel = lower::split_into_pages(std::move(kernel), counts, target.max_buffer_bytes);
}

}  // namespace

int example_pages(const Dim& bytes, const Target& target) {
    if (target.max_pages == 1) return 1;
    return static_cast<int>(std::clamp<std::int64_t>(
        ceil_div(example_of(bytes), target.max_buffer_bytes), 1, target.max_pages));
}

int extra_pages(std::span<const loops::NestBuffer> buffers, const Target& target) {
    if (target.max_pages == 1) return 0;
    int extra = 0;
    for (const loops::NestBuffer& buffer : buffers)
        extra += example_pages(buffer.bytes(), target) - 1;
    return extra;
}

bool has_pages(const graph::Program& program, const Target& target) {
    if (target.max_pages == 1) return false;
    const auto is_large = [&](graph::ValueId value) {
        return example_pages(program.type(value).bytes(), target) > 1;
    };
    return std::ranges::any_of(program.outputs, is_large) ||
           std::ranges::any_of(program.operations, [&](const graph::Operation& x) {
               return (graph::is<graph::Input>(x.primitive) || is_opaque(x.primitive)) &&
                      x.result_count > 0 && is_large(x.first_result);
           });
}

void bind_pages(Draft& draft, const Target& target) {
    if (target.max_pages == 1) return;
    for_each_step(draft.plan.steps, [&](runtime::Step& step) {
        if (auto* launch = std::get_if<runtime::LaunchStep>(&step))
            bind_pages_of(*launch, draft.kernels[launch->kernel], draft.plan, target);
    });
}

}  // namespace fusile::schedule
