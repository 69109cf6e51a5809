// Prints text as it comes, though a token may end in the middle of a character.
#pragma once

#include <bit>
#include <cstdio>
#include <string>

#include <nlohmann/json.hpp>

namespace llm {

class TextStream {
public:
    /// An unfinished character waits for its other bytes. What cannot be UTF-8 becomes U+FFFD.
    void write(std::string_view bytes) {
        waiting_ += bytes;
        const std::size_t ready = waiting_.size() - unfinished_bytes();
        const std::string text = with_replacements(waiting_.substr(0, ready));
        waiting_.erase(0, ready);
        std::fwrite(text.data(), 1, text.size(), stdout);
        std::fflush(stdout);
    }

private:
    // The leading ones of a character's first byte count its bytes. Those that follow have one.
    std::size_t unfinished_bytes() const {
        for (std::size_t count = 1; count <= std::min<std::size_t>(waiting_.size(), 3); ++count) {
            const std::size_t ones =
                std::countl_one<unsigned char>(waiting_[waiting_.size() - count]);
            if (ones != 1) return ones > count ? count : 0;
        }
        return 0;
    }

    static std::string with_replacements(const std::string& bytes) {
        using nlohmann::json;
        return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace));
    }

    std::string waiting_;
};

}  // namespace llm
