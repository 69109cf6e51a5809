// Loads OpenBLAS, which the CPU's GEMMs and all factorisations call. It cannot report a lack of
// memory, and retries for ever instead. So it is called only when its memory is known to be there.
#pragma once

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/library.hpp"

namespace fusile::runtime {

/// Loads the library. Throws DeviceError if it is not installed, and MemoryError if it has no room.
const os::Library& openblas();

/// While it lives, `threads` threads may call OpenBLAS. Throws MemoryError if there is no room for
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
