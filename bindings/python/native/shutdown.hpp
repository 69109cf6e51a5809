#pragma once

#include <optional>

#include <nanobind/nanobind.h>

namespace fusile::python {

namespace nb = nanobind;

/// Holds the GIL, for a call from the library back into Python. A daemon thread that the
/// interpreter's shutdown overtakes goes no further.
class WithGil {
public:
    WithGil();
    ~WithGil();
    WithGil(const WithGil&) = delete;
    WithGil& operator=(const WithGil&) = delete;

private:
    std::optional<nb::gil_scoped_acquire> acquired_;
};

void define_shutdown();

}  // namespace fusile::python
