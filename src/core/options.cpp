#include <fusile/options.hpp>

#include <atomic>
#include <utility>

#include "core/error.hpp"
#include "core/fork.hpp"

namespace fusile {
namespace {

Options process_options;
// Each thread keeps a copy, and takes the lock only when this has changed.
std::atomic<int> options_version = 0;
thread_local const Options* scoped_options = nullptr;

os::Mutex& options_mutex() {
    static os::Mutex mutex;
    return mutex;
}

const Options& validated(const Options& options) {
    if (options.threads < 0)
        fail<ValueError>("the option threads is {}; use 0 or more", options.threads);
    if (options.memory_limit < 0)
        fail<ValueError>("the option memory_limit is {}; use 0 or more", options.memory_limit);
    return options;
}

}  // namespace

Options options() {
    if (scoped_options != nullptr) return *scoped_options;
    thread_local Options copy;
    thread_local int copied_version = 0;
    if (copied_version != options_version) {
        const std::lock_guard lock(options_mutex());
        copy = process_options;
        copied_version = options_version;
    }
    return copy;
}

void set_options(const Options& options) {
    const std::lock_guard lock(options_mutex());
    process_options = validated(options);
    ++options_version;
}

OptionsScope::OptionsScope(const Options& options)
    : options_(validated(options)), outer_(std::exchange(scoped_options, &options_)) {}

OptionsScope::~OptionsScope() { scoped_options = outer_; }

}  // namespace fusile
