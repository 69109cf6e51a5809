#pragma once

#include <optional>

#include <nanobind/nanobind.h>

namespace fusile::python {

namespace nb = nanobind;

/// Never returns to a daemon thread that the interpreter's shutdown has overtaken.
void stop_if_outlived();

/// Holds the GIL, for a call from the library back into Python.
class WithGil {
public:
    WithGil() {
        stop_if_outlived();
        acquired_.emplace();
    }

private:
    std::optional<nb::gil_scoped_acquire> acquired_;
};

/// Calls Python code, in which the shutdown may end this thread. It then stops here, before any
/// caller's objects are destroyed without the GIL.
template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
    struct Stop {
        ~Stop() { stop_if_outlived(); }
    };
    const Stop stop;
    return function(arguments...);
}

void define_shutdown();

}  // namespace fusile::python
