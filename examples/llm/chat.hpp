// The text around each turn of a conversation, for models that were trained on ChatML.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace llm {

class ChatFormat {
public:
    static constexpr std::string_view end_of_turn = "<|im_end|>";

    /// No Jinja is run, so it throws ValueError unless the template is ChatML's usual one. That may
    /// have a system message, which `system` replaces.
    ChatFormat(std::string_view chat_template, const std::optional<std::string>& system);

    /// What comes before the model's next reply, from where its last one stopped.
    std::string prompt_for(std::string_view message);

private:
    std::string opening_;
};

}  // namespace llm
