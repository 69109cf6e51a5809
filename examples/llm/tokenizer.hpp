// Byte-level byte-pair encoding, as GPT-2 has it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace llm {

/// Patterns that cut a text into pieces, which no token crosses. Each matches any character.
inline constexpr std::string_view word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view digit_pattern = R"(\p{N}|\P{N}+)";

class Tokenizer {
public:
    /// As tokenizer.json spells them, with a printable character for each byte. A merge is two
    /// tokens with a space between them, and the first has priority. Added tokens, such as
    /// "<|endoftext|>", are plain text. Each pattern cuts the pieces that the one before it gave.
    Tokenizer(const std::map<std::string, std::int32_t>& vocabulary,
              const std::vector<std::string>& merges,
              const std::map<std::string, std::int32_t>& added,
              std::vector<std::string_view> patterns);

    /// Throws ValueError unless the text is UTF-8.
    std::vector<std::int32_t> encode(std::string_view text) const;
    /// Throws ValueError unless the text is one of the added tokens.
    std::int32_t added_token(std::string_view text) const;
    /// They may end in the middle of a character.
    std::string_view bytes_of(std::int32_t token) const;

private:
    void encode_word(std::string_view word, std::vector<std::int32_t>& tokens) const;

    std::map<std::string, std::int32_t> tokens_;
    std::map<std::string, std::int32_t> added_;
    std::map<std::int32_t, std::string> bytes_;
    std::map<std::pair<std::string, std::string>, std::size_t> ranks_;
    std::vector<std::string_view> patterns_;
};

}  // namespace llm
