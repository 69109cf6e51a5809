// OpenBLAS, which the CPU's products and all factorisations call. It has no way to report a lack of
// memory, and tries again for ever. So it is called only when its memory is known to be there.
#pragma once

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/library.hpp"

namespace fusile::runtime {

/// Loads it. Throws DeviceError if it is not installed, and MemoryError if it has no room.
const os::Library& openblas();

/// While it lives, so many threads may call OpenBLAS. Throws MemoryError if it has no room for
/// their buffers.
class OpenBlasCalls {
public:
    explicit OpenBlasCalls(int threads);
    ~OpenBlasCalls();
    OpenBlasCalls(const OpenBlasCalls&) = delete;
    OpenBlasCalls& operator=(const OpenBlasCalls&) = delete;

private:
    os::ExitGuard exit_guard_{os::Teardown::on_unload, "OpenBLAS"};
    os::ForkGuard fork_guard_;
    int threads_;
};

}  // namespace fusile::runtime
