// Keeps Fusile safe during `exit`, which tears libraries down while other threads run on, and while
// the program's handlers and static destructors may still call Fusile. Fusile's own state is never
// destroyed. Another library is called only inside an ExitGuard: the exit waits for those calls
// before it tears the library down, and later calls are refused.
#pragma once

#include <cstdint>
#include <functional>
#include <new>

namespace fusile::os {

/// When a library can no longer be called.
enum class Teardown : std::uint8_t {
    early,       // as the exit begins: compilers add exit handlers whenever they run
    by_handler,  // before the handlers registered up to `close_before_exit_handlers`
    on_unload,   // after all of the program's handlers and static destructors
};

/// Delays the teardown while it lives. Guards may nest.
class ExitGuard {
public:
    /// Throws DeviceError if it is too late. A thread other than the exiting one first sleeps for a
    /// few seconds, since the process is about to end and an uncaught error would abort it.
    ExitGuard(Teardown teardown, const char* library);
    /// This form never throws. Use it to release a resource, and skip the release unless `is_held`.
    ExitGuard(Teardown teardown, std::nothrow_t) noexcept;
    ~ExitGuard();
    ExitGuard(const ExitGuard&) = delete;
    ExitGuard& operator=(const ExitGuard&) = delete;

    bool is_held() const { return is_held_; }

private:
    Teardown teardown_;
    bool is_held_;
};

/// Call it once a library has registered exit handlers of its own.
void close_before_exit_handlers(Teardown teardown);

/// Makes the exit call `finish` after the last guarded call, to wait for a device's queued work.
/// `finish` may use guards, and may throw DeviceError.
void finish_before(Teardown teardown, std::function<void()> finish);

/// Whether this thread is inside `exit`, as far as is known.
bool is_exiting_thread();

/// Makes `exit` in a forked child flush the standard streams and skip the handlers registered so
/// far. Call it for a library whose handlers join threads that the child does not have.
void skip_exit_handlers_in_children();

}  // namespace fusile::os
