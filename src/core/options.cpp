#include <fusile/options.hpp>

#include <atomic>
#include <utility>

namespace fusile {
namespace {

std::atomic<Options> process_options;
thread_local const Options* scoped_options = nullptr;

}  // namespace

Options options() { return scoped_options != nullptr ? *scoped_options : process_options.load(); }

void set_options(const Options& options) { process_options = options; }

OptionScope::OptionScope(const Options& options)
    : options_(options), outer_(std::exchange(scoped_options, &options_)) {}

OptionScope::~OptionScope() { scoped_options = outer_; }

}  // namespace fusile
