// Loads OpenBLAS, which the CPU's GEMMs and all factorisations call. It cannot report a lack of
// memory, and retries for ever instead. So it is called only when its memory is known to be there.
#pragma once

#include <string>

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/library.hpp"

namespace fusile::runtime {

/// Loads the library if need be. Throws DeviceError if it is not installed, and MemoryError if it
/// has no room.
os::Library::Function openblas_function(const std::string& name);

/// While it lives, `callers` threads may call OpenBLAS, and each call uses at most `threads_each`
/// threads. Throws MemoryError if there is no room for their buffers.
class OpenBlasCalls {
public:
    OpenBlasCalls(int callers, int threads_each);
    ~OpenBlasCalls();
    OpenBlasCalls(const OpenBlasCalls&) = delete;
    OpenBlasCalls& operator=(const OpenBlasCalls&) = delete;

private:
    os::ExitGuard exit_guard_{os::Teardown::on_unload, "OpenBLAS"};
    os::ForkGuard fork_guard_;
    int callers_;
    int threads_each_;
};

}  // namespace fusile::runtime
