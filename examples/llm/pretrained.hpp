// A model and its tokenizer, from a folder as Hugging Face has it or from a GGUF file.
#pragma once

#include <filesystem>

#include "model.hpp"
#include "tokenizer.hpp"

namespace llm {

struct Pretrained {
    Config config;
    Weights weights;
    Tokenizer tokenizer;
    /// The tokens that end a text. There is at least one.
    std::vector<std::int32_t> end_tokens;
    /// In Jinja, and empty if there is none.
    std::string chat_template;

    /// Throws FileError if the tokenizer gives a token that the model lacks.
    std::vector<std::int32_t> encode(std::string_view text) const;
};

struct Precision {
    /// Of the activations, and of the weights that are not quantised.
    fu::DType dtype = fu::float32;
    /// For the matrices that are not quantised already.
    std::optional<fu::nn::QuantizeOptions> quantize = {};
};

/// By the names that the programs' `--quantize` takes.
inline const std::map<std::string, fu::nn::QuantizeOptions> quantizations = {
    {"int8", {.bits = 8}}, {"int4", {.bits = 4}}, {"uint4", {.bits = 4, .offsets = true}}};

/// These load onto the default device. They throw FileError if something is missing or damaged, or
/// if a setting asks for what is not implemented.
///
/// The folder has config.json, tokenizer.json, and model.safetensors or the shards of
/// model.safetensors.index.json.
Pretrained load_folder(const std::filesystem::path& folder, const Precision& precision);
Pretrained load_gguf_file(const std::filesystem::path& path, const Precision& precision);
/// Whichever the path is.
Pretrained load(const std::filesystem::path& path, const Precision& precision);

/// Throws FileError if it cannot be read.
std::string text_of(const std::filesystem::path& path);

}  // namespace llm
