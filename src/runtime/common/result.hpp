// The drivers in src/runtime/<api> are compiled both into the back ends and into each generated
// library. So they are headers that throw nothing, take no lock, and link no C++ library.
#pragma once

#include <fusile/status.h>

namespace fusile::runtime {

/// How a call to a driver ended. It converts to true if the call succeeded.
struct Result {
    fusile_status status = FUSILE_OK;
    int code = 0;             // the API's own, if it gave one
    const char* action = "";  // what failed, as in "launch a kernel"

    explicit operator bool() const noexcept { return status == FUSILE_OK; }
};

inline constexpr Result out_of_host_memory = {FUSILE_MEMORY_ERROR, 0, "allocate host memory"};

}  // namespace fusile::runtime
