#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include <fusile/call_site.hpp>
#include <fusile/error.hpp>

namespace fusile {

/// The message, and after it the user's line if this thread is in an op whose line it lacks.
std::string with_callers_line(std::string message);

/// An error about an op's arguments also names the line that passed them.
template <class Exception, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
    constexpr bool is_about_arguments = std::derived_from<Exception, ValueError> ||
                                        std::same_as<Exception, TypeError> ||
                                        std::same_as<Exception, IndexError>;
    std::string text = fmt::format(message, std::forward<Arguments>(arguments)...);
    throw Exception(is_about_arguments ? with_callers_line(std::move(text)) : std::move(text));
}

/// "file.cpp:12", without the folders.
std::string to_string(CallSite site);

[[noreturn]] void internal_error(std::string_view what, CallSite site = CallSite::current());

/// States an invariant of Fusile's own. No input should be able to break it.
inline void expect(bool holds, std::string_view what, CallSite site = CallSite::current()) {
    if (!holds) internal_error(what, site);
}

}  // namespace fusile
