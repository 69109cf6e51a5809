#include "base/types/names.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace fusile {

bool is_identifier(std::string_view name) {
    return !name.empty() && name.find_first_not_of(word_characters) == std::string_view::npos &&
           name[0] > '9';
}

std::string as_identifier(std::string name) {
    std::ranges::replace_if(
        name, [](char c) { return word_characters.find(c) == std::string_view::npos; }, '_');
    return name;
}

bool is_reserved_in_c(std::string_view name) {
    constexpr std::string_view words =
        " NULL alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char"
        " char16_t char32_t char8_t class co_await co_return co_yield compl concept const"
        " const_cast consteval constexpr constinit continue decltype default delete do double"
        " dynamic_cast else enum errno explicit export extern false float for friend goto if inline"
        " int linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq"
        " private protected public register reinterpret_cast requires restrict return short signed"
        " sizeof static static_assert static_cast struct switch template this thread_local throw"
        " true try typedef typeid typename typeof union unix unsigned using virtual void volatile"
        " wchar_t while xor xor_eq ";
    return name.starts_with('_') || is_among_words(name, words);
}

bool is_among_words(std::string_view name, std::string_view words) {
    return words.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

}  // namespace fusile
