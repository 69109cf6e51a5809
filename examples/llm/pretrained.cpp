#include "pretrained.hpp"

#include <fstream>
#include <sstream>

#include <fmt/format.h>

namespace llm {

std::vector<std::int32_t> Pretrained::encode(std::string_view text) const {
    std::vector<std::int32_t> tokens = tokenizer.encode(text);
    const std::int64_t known = weights.words.outputs();
    for (const std::int32_t token : tokens) {
        if (token < 0 || token >= known) {
            throw fu::FileError(
                fmt::format("the tokenizer gives token {}, and the model has {}", token, known));
        }
    }
    return tokens;
}

Pretrained load(const std::filesystem::path& path, const Precision& precision) {
    return is_directory(path) ? load_folder(path, precision) : load_gguf_file(path, precision);
}

std::string text_of(const std::filesystem::path& path) {
    const std::ifstream file(path, std::ios::binary);
    if (!file) throw fu::FileError(fmt::format("{} cannot be opened", path.string()));
    return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace llm
