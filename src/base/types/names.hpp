// Which of a user's names can stand in generated source as they are.
#pragma once

#include <string_view>

namespace fusile {

inline constexpr std::string_view word_characters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Of `word_characters`, and not starting with a digit.
bool is_identifier(std::string_view name);

/// A keyword of C or C++, a lower-case macro of their headers, or a name that they keep for
/// themselves.
bool is_reserved_in_c(std::string_view name);

/// `words` has a space before and after each.
bool is_among_words(std::string_view name, std::string_view words);

}  // namespace fusile
