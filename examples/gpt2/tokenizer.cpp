#include "tokenizer.hpp"

#include <memory>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <fusile/error.hpp>

namespace gpt2 {
namespace {

constexpr std::string_view word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// A byte that prints stands for itself. The others take the characters from U+0100 on, in order.
std::string unspelled(std::string_view spelling) {
    static const std::string unprintable = [] {
        std::string bytes;
        for (int byte = 0; byte < 256; ++byte) {
            if (byte <= ' ' || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad)
                bytes += static_cast<char>(byte);
        }
        return bytes;
    }();
    std::string bytes;
    for (std::size_t i = 0; i < spelling.size(); ++i) {
        unsigned code = static_cast<unsigned char>(spelling[i]);
        if (code >= 0x80) code = (code & 0x3f) << 6 | (spelling.at(++i) & 0x3f);
        if (code >= 256 + unprintable.size())
            throw fusile::FileError("the token '" + std::string(spelling) +
                                    "' is not one of a byte-level vocabulary");
        bytes += code < 256 ? static_cast<char>(code) : unprintable[code - 256];
    }
    return bytes;
}

std::vector<std::string_view> words_of(std::string_view text) {
    const auto units = [](std::string_view x) { return reinterpret_cast<PCRE2_SPTR>(x.data()); };
    int error = 0;
    PCRE2_SIZE where = 0;
    const std::shared_ptr<pcre2_code> pattern(
        pcre2_compile(units(word_pattern), word_pattern.size(), PCRE2_UTF | PCRE2_UCP, &error,
                      &where, nullptr),
        pcre2_code_free);
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                  pcre2_match_data_free);
    std::vector<std::string_view> words;
    for (std::size_t start = 0; start < text.size(); start += words.back().size()) {
        if (pcre2_match(pattern.get(), units(text), text.size(), start, 0, match.get(), nullptr) <
            0)
            throw fusile::ValueError("the prompt is not UTF-8");
        words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
    }
    return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::map<std::string, std::int32_t>& vocabulary,
                     const std::vector<std::pair<std::string, std::string>>& merges,
                     const std::map<std::string, std::int32_t>& added)
    : added_(added) {
    added_.erase("");
    for (const auto& [spelling, token] : vocabulary)
        tokens_[bytes_[token] = unspelled(spelling)] = token;
    for (const auto& [left, right] : merges)
        ranks_.try_emplace({unspelled(left), unspelled(right)}, ranks_.size());
    for (const auto& [text, token] : added) bytes_[token] = text;
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text) const {
    std::vector<std::int32_t> tokens;
    while (!text.empty()) {
        // The first added token, and of those that start there the longest, which sorts last.
        std::size_t start = text.size();
        auto first = added_.end();
        for (auto each = added_.begin(); each != added_.end(); ++each) {
            if (const std::size_t found = text.find(each->first); found <= start)
                std::tie(start, first) = std::pair(found, each);
        }
        for (const std::string_view word : words_of(text.substr(0, start)))
            encode_word(word, tokens);
        if (first == added_.end()) break;
        tokens.push_back(first->second);
        text.remove_prefix(start + first->first.size());
    }
    return tokens;
}

void Tokenizer::encode_word(std::string_view word, std::vector<std::int32_t>& tokens) const {
    std::vector<std::string> parts;
    for (const char byte : word) parts.emplace_back(1, byte);
    for (;;) {
        auto best = parts.end();
        std::size_t best_rank = ranks_.size();
        for (auto left = parts.begin(); left + 1 != parts.end(); ++left) {
            const auto merge = ranks_.find({left[0], left[1]});
            if (merge != ranks_.end() && merge->second < best_rank)
                std::tie(best, best_rank) = std::pair(left, merge->second);
        }
        if (best == parts.end()) break;
        best[0] += best[1];
        parts.erase(best + 1);
    }
    for (const std::string& part : parts) {
        if (!tokens_.contains(part))
            throw fusile::FileError("the vocabulary has no token for '" + part + "'");
        tokens.push_back(tokens_.at(part));
    }
}

std::string_view Tokenizer::bytes_of(std::int32_t token) const {
    const auto found = bytes_.find(token);
    return found != bytes_.end() ? found->second : std::string_view();
}

}  // namespace gpt2
