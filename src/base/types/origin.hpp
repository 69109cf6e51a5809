#pragma once

#include <fusile/call_site.hpp>

#include "base/types/options.hpp"

namespace fusile {

/// The op that the user called, where, and under which options.
struct Origin {
    const char* op = "";
    CallSite site = {};
    Numerics numerics = {};
};

/// The origin of the op that this thread is in. It is null in the user's own code.
extern constinit thread_local const Origin* current_origin;
/// The last line of the user's code that this thread is known to have reached.
extern constinit thread_local CallSite latest_site;

}  // namespace fusile
