#include "tokenizer.hpp"

#include <memory>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <fusile/error.hpp>

namespace llm {
namespace {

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

std::vector<std::string_view> cut_by(std::string_view pattern,
                                     const std::vector<std::string_view>& texts) {
    const auto units = [](std::string_view x) { return reinterpret_cast<PCRE2_SPTR>(x.data()); };
    int error = 0;
    PCRE2_SIZE where = 0;
    const std::shared_ptr<pcre2_code> code(
        pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &error, &where,
                      nullptr),
        pcre2_code_free);
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                  pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    for (const std::string_view text : texts) {
        for (std::size_t start = 0; start < text.size(); start += pieces.back().size()) {
            // The first match checks the whole text.
            const std::uint32_t options = start == 0 ? 0 : PCRE2_NO_UTF_CHECK;
            if (pcre2_match(code.get(), units(text), text.size(), start, options, match.get(),
                            nullptr) < 0)
                throw fusile::ValueError("the text is not UTF-8");
            pieces.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
        }
    }
    return pieces;
}

}  // namespace

Tokenizer::Tokenizer(const std::map<std::string, std::int32_t>& vocabulary,
                     const std::vector<std::string>& merges,
                     const std::map<std::string, std::int32_t>& added,
                     std::vector<std::string_view> patterns)
    : added_(added), patterns_(std::move(patterns)) {
    added_.erase("");
    for (const auto& [spelling, token] : vocabulary)
        tokens_[bytes_[token] = unspelled(spelling)] = token;
    for (const std::string_view merge : merges) {
        const std::size_t space = merge.find(' ');
        ranks_.try_emplace({unspelled(merge.substr(0, space)), unspelled(merge.substr(space + 1))},
                           ranks_.size());
    }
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
        std::vector words = {text.substr(0, start)};
        for (const std::string_view pattern : patterns_) words = cut_by(pattern, words);
        for (const std::string_view word : words) encode_word(word, tokens);
        if (first == added_.end()) break;
        tokens.push_back(first->second);
        text.remove_prefix(start + first->first.size());
    }
    return tokens;
}

void Tokenizer::encode_word(std::string_view word, std::vector<std::int32_t>& tokens) const {
    std::vector<std::string> parts;
    for (const char byte : word) {
        // As in Hugging Face's tokenizers, a byte that the vocabulary lacks is left out.
        if (const std::string part(1, byte); tokens_.contains(part)) parts.push_back(part);
    }
    while (parts.size() > 1) {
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

std::int32_t Tokenizer::added_token(std::string_view text) const {
    const auto found = added_.find(std::string(text));
    if (found == added_.end())
        throw fusile::ValueError("the tokenizer has no token '" + std::string(text) + "'");
    return found->second;
}

std::string_view Tokenizer::bytes_of(std::int32_t token) const {
    const auto found = bytes_.find(token);
    return found != bytes_.end() ? found->second : std::string_view();
}

}  // namespace llm
