// Decides which of a user's names can appear unchanged in generated source.
#pragma once

#include <string>
#include <string_view>

namespace fusile {

inline constexpr std::string_view word_characters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Whether the name is made of `word_characters` and does not start with a digit.
bool is_identifier(std::string_view name);
/// With an underscore for each character that an identifier cannot have.
std::string as_identifier(std::string name);

/// Whether the name is a keyword of C or C++, a lower-case macro of their headers, or reserved by
/// them.
bool is_reserved_in_c(std::string_view name);

/// `words` must have a space before and after each word.
bool is_among_words(std::string_view name, std::string_view words);

}  // namespace fusile
