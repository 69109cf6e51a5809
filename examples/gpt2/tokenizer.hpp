// GPT-2's byte-level byte-pair encoding.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace gpt2 {

class Tokenizer {
public:
    /// As tokenizer.json spells them, with a printable character for each byte. The merges are in
    /// the order of their priority. Added tokens, such as "<|endoftext|>", are plain text.
    Tokenizer(const std::map<std::string, std::int32_t>& vocabulary,
              const std::vector<std::pair<std::string, std::string>>& merges,
              const std::map<std::string, std::int32_t>& added);

    /// Throws ValueError unless the text is UTF-8.
    std::vector<std::int32_t> encode(std::string_view text) const;
    /// They may end in the middle of a character.
    std::string_view bytes_of(std::int32_t token) const;

private:
    void encode_word(std::string_view word, std::vector<std::int32_t>& tokens) const;

    std::map<std::string, std::int32_t> tokens_;
    std::map<std::string, std::int32_t> added_;
    std::map<std::int32_t, std::string> bytes_;
    std::map<std::pair<std::string, std::string>, std::size_t> ranks_;
};

}  // namespace gpt2
