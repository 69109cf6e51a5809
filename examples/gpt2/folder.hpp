// A model's folder, as Hugging Face has it: config.json, tokenizer.json, and model.safetensors or
// the shards of model.safetensors.index.json.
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

/// Onto the default device. Throws FileError if something is missing, is not GPT-2's, or asks
/// for a variant that is not implemented.
Pretrained load(const std::filesystem::path& folder, fu::DType dtype);

}  // namespace gpt2
