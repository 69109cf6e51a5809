// Writes a text a token at a time, and keeps it in the model's cache from one turn to the next.
#pragma once

#include "pretrained.hpp"

namespace llm {

struct Sampling {
    /// 0 always takes the likeliest token.
    double temperature = 0.8;
    /// It draws among so many of the likeliest tokens, or with 0 among all.
    std::int64_t top_k = 0;
    std::uint64_t seed = 0;
};

class Generator {
public:
    /// Without `keeps_logits`, `logits` stays empty.
    Generator(const Pretrained& pretrained, const Sampling& sampling, bool keeps_logits = false);

    void end_also_at(std::int32_t token) { end_tokens_.push_back(token); }

    /// Adds the prompt to the text, and then at most so many tokens, which it prints as they come.
    /// A token that ends the text is replaced by the next prompt. Throws ValueError if the prompt
    /// does not fit the context.
    void continue_after(std::string_view prompt, std::int64_t most);

    const std::vector<std::int32_t>& tokens() const { return tokens_; }
    /// Those from which each new token was drawn.
    const std::vector<fu::Tensor>& logits() const { return logits_; }
    /// The median time of a token after the first of a turn, which leaves out compiling.
    std::optional<double> seconds_per_token() const;

private:
    /// From logits and their position to a token and its position, each of shape {1}.
    using Draw =
        std::function<std::pair<fu::Tensor, fu::Tensor>(const fu::Tensor&, const fu::Tensor&)>;

    bool has_ended() const;
    fu::Tensor read_prompt(std::string_view prompt);

    const Pretrained& pretrained_;
    std::vector<std::int32_t> end_tokens_;
    Model model_;
    Draw draw_;
    bool keeps_logits_;
    Cache cache_;
    std::int64_t cached_ = 0;  // how many of the tokens are in the cache
    std::vector<std::int32_t> tokens_;
    std::vector<fu::Tensor> logits_;
    std::vector<double> seconds_;
};

}  // namespace llm
