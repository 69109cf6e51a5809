#include "chat.hpp"

#include <utility>

#include <fmt/format.h>

#include <fusile/error.hpp>

namespace llm {
namespace {

// The template, in the pieces between which a system message may stand.
constexpr std::string_view loop_start = "{% for message in messages %}";
constexpr std::string_view system_start =
    "{% if loop.first and messages[0]['role'] != 'system' %}{{ '<|im_start|>system\n";
constexpr std::string_view system_end = "<|im_end|>\n' }}{% endif %}";
constexpr std::string_view loop_end =
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

std::string_view between(std::string_view start, std::string_view text, std::string_view end) {
    if (!text.starts_with(start) || !text.substr(start.size()).ends_with(end))
        throw fusile::ValueError("'chat_template' is not ChatML's, and only that is implemented");
    return text.substr(start.size(), text.size() - start.size() - end.size());
}

std::string turn(std::string_view role, std::string_view message) {
    return fmt::format("<|im_start|>{}\n{}{}\n", role, message, ChatFormat::end_of_turn);
}

}  // namespace

ChatFormat::ChatFormat(std::string_view chat_template, const std::optional<std::string>& system) {
    if (chat_template.empty())
        throw fusile::ValueError(
            "the model has no 'chat_template', so it can only continue a text");
    if (const std::string_view first = between(loop_start, chat_template, loop_end);
        !first.empty()) {
        const std::string_view message = between(system_start, first, system_end);
        if (message.find_first_of("'\\") != std::string_view::npos)
            throw fusile::ValueError("the system message in 'chat_template' is not plain text");
        opening_ = turn("system", message);
    }
    if (system) opening_ = turn("system", *system);
}

std::string ChatFormat::prompt_for(std::string_view message) {
    const std::string opening = std::exchange(opening_, fmt::format("{}\n", end_of_turn));
    return opening + turn("user", message) + "<|im_start|>assistant\n";
}

}  // namespace llm
