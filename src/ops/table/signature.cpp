#include "ops/table/signature.hpp"

#include <charconv>

#include "base/types/error.hpp"
#include "ops/table/reading.hpp"

namespace fusile::dynamic {
namespace {

// Removes the separator and what follows it from `text`, and gives what followed.
std::string_view take_suffix(std::string_view& text, std::string_view separator) {
    const std::size_t place = text.find(separator);
    if (place == std::string_view::npos) return {};
    return std::exchange(text, text.substr(0, place)).substr(place + separator.size());
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
    T value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

Any parse_literal(std::string_view text) {
    if (text == "None") return {};
    if (text == "()") return List();
    if (text == "True" || text == "False") return Scalar(text == "True");
    if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
    if (const auto integer = parse_number<std::int64_t>(text)) return Scalar(*integer);
    if (const auto real = parse_number<double>(text)) return Scalar(*real);
    internal_error(fmt::format("an op's signature cannot have the default {}", text));
}

}  // namespace

OpDescription parse_signature(std::string_view signature) {
    OpDescription parsed;
    parsed.result = take_suffix(signature, " -> ");
    Passing passing = Passing::either;
    for (std::string_view word : words_of(signature)) {
        if (word == "/") {
            for (Parameter& earlier : parsed.parameters) earlier.passing = Passing::by_position;
            continue;
        }
        const bool has_star = word.starts_with('*');
        if (has_star) {
            word.remove_prefix(1);
            passing = Passing::by_name;
        }
        if (word.empty()) continue;
        const std::string_view literal = take_suffix(word, "=");
        const std::string_view type = take_suffix(word, ": ");
        Parameter parameter{std::string(word), std::string(type)};
        if (!literal.empty()) parameter.default_value = parse_literal(literal);
        parameter.passing = has_star ? Passing::variadic : passing;
        parsed.parameters.push_back(std::move(parameter));
    }
    return parsed;
}

}  // namespace fusile::dynamic
