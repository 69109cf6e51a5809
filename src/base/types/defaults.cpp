#include "base/types/defaults.hpp"

#include "base/os/per_thread.hpp"
#include "base/types/dtype.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

thread_local os::PerThread<Defaults> defaults_of_thread;

}  // namespace

DefaultsScope::DefaultsScope(const Defaults& defaults) : outer_(*defaults_of_thread) {
    if (const auto dtype = defaults.float_dtype) {
        if (dtype != float32 && dtype != float64)
            fail<TypeError>("the default float cannot be {}; use float32 or float64", *dtype);
        defaults_of_thread->float_dtype = dtype;
    }
    if (defaults.device) defaults_of_thread->device = defaults.device;
}

DefaultsScope::~DefaultsScope() { *defaults_of_thread = outer_; }

const Defaults& scoped_defaults() { return *defaults_of_thread; }

DType default_float() { return defaults_of_thread->float_dtype.value_or(float32); }

}  // namespace fusile
