#include "kernel/frontend/tracer.hpp"

#include <atomic>
#include <utility>

#include "base/types/error.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::frontend {
namespace {

thread_local Tracer* current_tracer = nullptr;

// Returns a number that is unique to one block in the whole process.
std::uint64_t new_serial() {
    static std::atomic<std::uint64_t> last = 0;
    return ++last;
}

}  // namespace

Tracer::Tracer(KernelTracer* kernel)
    : kernel_(kernel),
      outer_(std::exchange(current_tracer, this)),
      serials_{new_serial()},
      first_serial_(serials_[0]) {}

Tracer::~Tracer() { current_tracer = outer_; }

bool Tracer::exists() { return current_tracer != nullptr; }

Tracer& Tracer::current() {
    if (!exists()) {
        throw ValueError(
            "a traced value or op is used outside its kernel; pass results out through a fu::Out, "
            "and "
            "run a lambda on the host with fu::evaluate");
    }
    if (current_tracer->has_failed_)
        throw ValueError(
            "tracing goes on after an error inside a branch or a loop; catch it there, or around "
            "the whole call");
    return *current_tracer;
}

KernelTracer& Tracer::kernel(std::string_view what) const {
    if (kernel_ == nullptr)
        fail<ValueError>("a scalar lambda cannot have {}; write it with fu::kernel", what);
    return *kernel_;
}

void Tracer::run_block(detail::Callback<void()> body) {
    serials_.push_back(new_serial());
    try {
        body();
    } catch (...) {
        has_failed_ = true;
        throw;
    }
    current();  // throws if the body has caught an inner block's error
    serials_.pop_back();
}

detail::BlockId Tracer::block() const { return {serials_.back(), lang::builder().depth()}; }

void Tracer::require_open(detail::BlockId home) const {
    if (home.depth < std::ssize(serials_) && serials_[home.depth] == home.serial) return;
    if (home.serial < first_serial_)
        throw ValueError(
            "a traced value escapes its kernel into another; pass it through a tensor or a "
            "parameter");
    throw ValueError(
        "a traced value escapes the branch or the loop that made it; declare it before that, and "
        "assign to it inside");
}

void require_room() {
    constexpr int max_instructions = 250'000;
    if (std::ssize(lang::builder().kernel().instructions) <= max_instructions) return;
    fail<ValueError>(
        "a kernel or a lambda has more than {} instructions; C++'s own loops are unrolled, so use "
        "fu::loop",
        max_instructions);
}

ir::Kernel finish_trace(ir::Kernel traced) {
    traced = lower::remove_jumps(traced);
    lower::forward_variables(traced);
    return lower::remove_dead_code(traced);
}

}  // namespace fusile::frontend
