#include "base/types/options.hpp"

#include <atomic>

#include "base/os/fork.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

constexpr int outdated = -1;

Options process_options;
// Each thread keeps a copy of the options, and takes the lock only when this has changed.
std::atomic<int> options_version = 0;

struct ThreadOptions {
    OptionChanges scoped;  // the changes of all this thread's live scopes
    Options of_process;
    Options in_force;
    int copied_version = 0;
    int merged_version = 0;
};

thread_local ThreadOptions options_of_thread;

os::Mutex& options_mutex() {
    static os::Mutex mutex;
    return mutex;
}

void require_valid(const OptionChanges& changes) {
    if (changes.threads.value_or(0) < 0)
        fail<ValueError>("the option threads is {}; use 0 or more", *changes.threads);
    if (changes.memory_limit.value_or(0) < 0)
        fail<ValueError>("the option memory_limit is {}; use 0 or more", *changes.memory_limit);
}

// `target` is the options themselves, or earlier changes to them.
void apply_changes(auto& target, const OptionChanges& changes) {
    const auto change = [](auto& option, const auto& value) {
        if (value) option = *value;
    };
    change(target.fuse, changes.fuse);
    change(target.deterministic, changes.deterministic);
    change(target.vendor_libraries, changes.vendor_libraries);
    change(target.tf32, changes.tf32);
    change(target.fast_math, changes.fast_math);
    change(target.flush_subnormals, changes.flush_subnormals);
    change(target.threads, changes.threads);
    change(target.memory_limit, changes.memory_limit);
    change(target.search_schedules, changes.search_schedules);
}

void merge_options(ThreadOptions& own) {
    if (own.copied_version != options_version) {
        const std::lock_guard lock(options_mutex());
        own.of_process = process_options;
        own.copied_version = options_version;
    }
    own.in_force = own.of_process;
    apply_changes(own.in_force, own.scoped);
    own.merged_version = own.copied_version;
}

const Options& options_in_force() {
    ThreadOptions& own = options_of_thread;
    if (own.merged_version != options_version) merge_options(own);
    return own.in_force;
}

}  // namespace

OptionChanges detail::every_option(const Options& options) {
    const auto& [fuse, deterministic, libraries, tf32, fast_math, flush, threads, limit, search] =
        options;
    return {fuse, deterministic, libraries, tf32, fast_math, flush, threads, limit, search};
}

Options options() { return options_in_force(); }

Numerics numerics() {
    const Options& now = options_in_force();
    return {now.deterministic, now.vendor_libraries, now.tf32, now.fast_math, now.flush_subnormals};
}

void set_options(const OptionChanges& changes) {
    require_valid(changes);
    const std::lock_guard lock(options_mutex());
    apply_changes(process_options, changes);
    ++options_version;
}

OptionsScope::OptionsScope(const OptionChanges& changes) : outer_(options_of_thread.scoped) {
    require_valid(changes);
    apply_changes(options_of_thread.scoped, changes);
    options_of_thread.merged_version = outdated;
}

OptionsScope::~OptionsScope() {
    options_of_thread.scoped = outer_;
    options_of_thread.merged_version = outdated;
}

}  // namespace fusile
