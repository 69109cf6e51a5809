#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include <fusile/call_site.hpp>
#include <fusile/error.hpp>

namespace fusile {

template <class Exception, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
    throw Exception(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// "file.cpp:12", without the folders.
std::string to_string(CallSite site);

[[noreturn]] void internal_error(std::string_view what, CallSite site = CallSite::current());

/// States an invariant of Fusile's own. No input should be able to break it.
inline void expect(bool holds, std::string_view what, CallSite site = CallSite::current()) {
    if (!holds) internal_error(what, site);
}

}  // namespace fusile
