// Daemon threads at the interpreter's shutdown. Before 3.14, CPython ends one that wants the GIL
// with `pthread_exit`. That unwinds C++ frames without the GIL, and aborts at the first that is
// `noexcept`. So such a thread is stopped for good instead, as later versions do themselves.

#include "shutdown.hpp"

#include <unistd.h>

#include <atomic>
#include <exception>
#include <thread>

namespace fusile::python {
namespace {

std::atomic<std::thread::id> finalizing_thread;
std::terminate_handler earlier_terminate_handler = nullptr;

bool is_outlived() {
    const std::thread::id finalizing = finalizing_thread;
    return finalizing != std::thread::id() && finalizing != std::this_thread::get_id();
}

[[noreturn]] void sleep_to_the_end() {
    while (true) ::pause();
}

void begin_shutdown() {
    finalizing_thread = std::this_thread::get_id();
    earlier_terminate_handler = std::set_terminate([] {
        if (is_outlived() && !std::current_exception()) sleep_to_the_end();
        earlier_terminate_handler();
    });
}

}  // namespace

void stop_if_outlived() {
    if (is_outlived() && Py_IsInitialized() == 0) sleep_to_the_end();
}

void define_shutdown() {
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_shutdown));
}

}  // namespace fusile::python
