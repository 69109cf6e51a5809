#include "generator.hpp"

#include <chrono>

#include <fmt/format.h>

#include "text_stream.hpp"

namespace llm {
namespace {

using Clock = std::chrono::steady_clock;

fu::Tensor sample(const fu::Tensor& logits, const fu::Tensor& key, const Sampling& sampling) {
    if (sampling.temperature == 0) return fu::argmax(logits);
    if (sampling.top_k == 0 || sampling.top_k >= logits.size())
        return fu::random::categorical(key, logits / sampling.temperature);
    const auto [likeliest, tokens] = fu::top_k(logits, sampling.top_k);
    return fu::take(tokens, fu::random::categorical(key, likeliest / sampling.temperature), 0);
}

}  // namespace

Generator::Generator(const Pretrained& pretrained, const Sampling& sampling, bool keeps_logits)
    : pretrained_(pretrained),
      end_tokens_(pretrained.end_tokens),
      model_(pretrained.weights, pretrained.config),
      draw_(fu::jit([sampling](const fu::Tensor& logits, const fu::Tensor& position) {
          const fu::Tensor key =
              fu::random::fold_in(fu::random::key(sampling.seed), fu::reshape(position, {}));
          const fu::Tensor token = sample(logits.astype(fu::float32), key, sampling);
          return std::pair(fu::reshape(token.astype(fu::int32), {1}), position + 1);
      })),
      keeps_logits_(keeps_logits) {}

bool Generator::has_ended() const {
    return !tokens_.empty() && std::ranges::count(end_tokens_, tokens_.back()) != 0;
}

fu::Tensor Generator::read_prompt(std::string_view prompt) {
    if (has_ended()) tokens_.pop_back();
    std::ranges::copy(pretrained_.encode(prompt), back_inserter(tokens_));
    if (tokens_.empty()) tokens_ = {end_tokens_.front()};
    const std::int64_t length = std::ssize(tokens_);
    if (length > pretrained_.config.context) {
        throw fu::ValueError(fmt::format("the text has {} tokens, and the model takes {}", length,
                                         pretrained_.config.context));
    }
    model_.reserve(cache_, length);
    const std::int64_t first = std::exchange(cached_, length);
    const fu::Tensor fresh =
        fu::tensor(std::vector(tokens_.begin() + first, tokens_.end()), {length - first});
    return first == 0 ? model_.prefill(cache_, fresh)
                      : model_.decode(cache_, fresh, fu::arange(first, length, 1, fu::int32));
}

void Generator::continue_after(std::string_view prompt, std::int64_t most) {
    fu::Tensor logits = read_prompt(prompt);
    const std::int64_t end = std::min(cached_ + most, pretrained_.config.context + 1);
    // The token and its position stay on the device, so a step uploads nothing.
    fu::Tensor token;
    fu::Tensor position = fu::tensor<std::int32_t>({static_cast<std::int32_t>(cached_ - 1)}, {1});
    TextStream stream;
    for (std::optional<Clock::time_point> start;;) {
        if (keeps_logits_) logits_.push_back(logits);
        std::tie(token, position) = draw_(logits, position);
        tokens_.push_back(token.item<std::int32_t>());
        if (start) seconds_.push_back(std::chrono::duration<double>(Clock::now() - *start).count());
        if (has_ended()) break;
        stream.write(pretrained_.tokenizer.bytes_of(tokens_.back()));
        if (std::ssize(tokens_) == end) break;
        start = Clock::now();
        model_.reserve(cache_, ++cached_);
        logits = model_.decode(cache_, token, position);
    }
    stream.write("\n");
}

std::optional<double> Generator::seconds_per_token() const {
    if (seconds_.empty()) return std::nullopt;
    std::vector<double> sorted = seconds_;
    std::ranges::sort(sorted);
    return sorted[(sorted.size() - 1) / 2];
}

}  // namespace llm
