#include "schedule/loop_watch.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "graph/ir/primitive.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::schedule {

void watch_loops(ir::Kernel& kernel, runtime::LaunchStep& launch, int status_slot,
                 std::span<const int> words, const Target& target) {
    const bool has_status = std::ranges::count(launch.slots, status_slot) != 0;
    if (!has_status) launch.slots.push_back(status_slot);
    launch.arguments.push_back(2);  // an argument, so that no compiler unrolls the loop
    if (std::ssize(launch.slots) > target.max_buffers ||
        std::ssize(launch.arguments) > target.max_arguments) {
        fail<ValueError>(
            "{}: the check of its loops takes one buffer and one number, and the device's limits "
            "are {} and {}; join some tensors",
            kernel.name, target.max_buffers, target.max_arguments);
    }

    ir::Kernel watched = lang::trace_kernel(kernel.name, kernel.group_size, [&] {
        ir::Kernel& fresh = lang::builder().kernel();
        fresh.arrays = kernel.arrays;
        fresh.arguments = kernel.arguments;
        lang::Copier(kernel).copy_block(kernel.body);
        lang::builder().set_site(0);

        if (!has_status) fresh.arrays.push_back({.dtype = int32, .space = ir::Space::output});
        // The status words are always a launch's last buffer.
        std::uint64_t last = fresh.arrays.size() - 1;
        while (!is_buffer(fresh.arrays[last].space)) --last;
        const lang::Array status = lang::Array::of(last);

        const lang::Expr passes = lang::argument(int32);
        const lang::Variable done(lang::constant(0, int32));
        lang::loop(0, passes, 1, [&](lang::Expr pass) { done.set(pass + 1); });
        for (const int word : words)
            status.atomic_exchange(word, graph::loops_cut_short, done.get() != passes);
    });
    watched.sites = std::move(kernel.sites);
    kernel = std::move(watched);
}

}  // namespace fusile::schedule
