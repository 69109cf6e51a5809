// A model's folder, as Hugging Face has it: config.json, model.safetensors and tokenizer.json.
#pragma once

#include <filesystem>

#include "model.hpp"
#include "tokenizer.hpp"

namespace gpt2 {

struct Pretrained {
    Model model;
    Tokenizer tokenizer;
    std::int32_t end_of_text;
};

/// Onto the default device. Throws FileError if something is missing or is not GPT-2's.
Pretrained load(const std::filesystem::path& folder, fu::DType dtype);

}  // namespace gpt2
