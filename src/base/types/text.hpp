#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace fusile {

/// Works like `fmt::join`, whose header would double the compile time of most files.
template <class Range>
std::string join(const Range& items, std::string_view separator) {
    std::string text;
    std::string_view before;
    for (const auto& item : items) {
        text += fmt::format("{}{}", before, item);
        before = separator;
    }
    return text;
}

/// Returns text such as "512 B" or "1.5 MiB".
std::string format_bytes(std::int64_t bytes);

/// Builds indented text, one line at a time.
class LineWriter {
public:
    template <class... Arguments>
    void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        text_.append(indent_, ' ');
        text_ += fmt::format(format, std::forward<Arguments>(arguments)...);
        text_ += '\n';
    }

    /// Another's lines, at this one's indentation.
    void append(const LineWriter& other) {
        for (std::string_view rest = other.text_; !rest.empty();) {
            const std::size_t end = rest.find('\n');
            line("{}", rest.substr(0, end));
            rest.remove_prefix(end + 1);
        }
    }

    template <class Body>
    void indented(Body&& body) {
        indent_ += 4;
        body();
        indent_ -= 4;
    }

    const std::string& text() const { return text_; }

private:
    std::string text_;
    std::size_t indent_ = 0;
};

}  // namespace fusile
