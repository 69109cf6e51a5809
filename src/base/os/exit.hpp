// Surviving `exit`. It tears libraries down while other threads run on, and while the program's
// handlers and static destructors may still call Fusile. Fusile's own state is never destroyed.
// Another library is called only inside an ExitGuard: the exit waits for those calls before it
// tears the library down, and later ones are refused.
#pragma once

#include <cstdint>
#include <functional>
#include <new>

namespace fusile::os {

/// When a library can no longer be called.
enum class Teardown : std::uint8_t {
    early,       // as the exit begins: compilers add exit handlers whenever they run
    by_handler,  // just before the handlers that `close_before_exit_handlers` was called after
    on_unload,   // after all of the program's handlers and static destructors
};

/// Holds back the teardown while it lives. Guards may nest.
class ExitGuard {
public:
    /// Throws DeviceError if it is too late. Any thread but the one that exits first sleeps for a
    /// few seconds, since the process is about to end and an uncaught error would abort it.
    ExitGuard(Teardown teardown, const char* library);
    /// For releasing a resource, which is skipped unless `is_held`.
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

/// Has the exit call `finish` after the last guarded call, to wait for work that a device has been
/// given. It may use guards, and may throw DeviceError.
void finish_before(Teardown teardown, std::function<void()> finish);

/// Whether this thread is inside `exit`, as far as is known.
bool is_exiting_thread();

/// In a forked child, `exit` flushes the standard streams and skips the handlers that have been
/// registered so far. For a library whose handlers join threads that the child does not have.
void skip_exit_handlers_in_children();

}  // namespace fusile::os
