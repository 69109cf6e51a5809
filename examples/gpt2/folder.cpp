#include "folder.hpp"

#include <fstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gpt2 {
namespace {

using Json = nlohmann::json;
namespace fs = std::filesystem;

template <class Read>
auto from_json_file(const fs::path& path, Read read) {
    std::ifstream file(path);
    if (!file) throw fu::FileError(fmt::format("{} cannot be opened", path.string()));
    try {
        return read(Json::parse(file));
    } catch (const Json::exception& error) {
        throw fu::FileError(fmt::format("{} is not GPT-2's: {}", path.string(), error.what()));
    }
}

Tokenizer tokenizer_in(const Json& document) {
    const Json& encoding = document.at("model");
    std::vector<std::pair<std::string, std::string>> merges;
    for (const Json& merge : encoding.at("merges")) {
        // Older files have a pair as one string.
        const std::string both = merge.is_string() ? merge.get<std::string>()
                                                   : merge.at(0).get<std::string>() + ' ' +
                                                         merge.at(1).get<std::string>();
        merges.emplace_back(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
    }
    return {encoding.at("vocab"), merges};
}

Weights load_weights(const fs::path& path, int blocks, fu::DType dtype) {
    const fu::NamedTensors file = fu::load_safetensors(path, fu::Device("cpu"));
    const auto find = [&](const std::string& name) {
        // A model that was saved with its head has a prefix.
        const auto found = file.find(file.contains(name) ? name : "transformer." + name);
        if (found == file.end())
            throw fu::FileError(fmt::format("{} has no tensor '{}'", path.string(), name));
        return found->second.astype(dtype);
    };
    const auto norm = [&](const std::string& name) {
        return Affine{find(name + ".weight"), find(name + ".bias")};
    };
    const auto linear = [&](const std::string& name) {
        return Affine{fu::transpose(find(name + ".weight")), find(name + ".bias")};
    };
    Weights weights{in_bindable_pieces(find("wte.weight")), find("wpe.weight"), norm("ln_f"), {}};
    for (int number = 0; number < blocks; ++number) {
        const std::string block = fmt::format("h.{}.", number);
        weights.blocks.push_back({norm(block + "ln_1"), linear(block + "attn.c_attn"),
                                  linear(block + "attn.c_proj"), norm(block + "ln_2"),
                                  linear(block + "mlp.c_fc"), linear(block + "mlp.c_proj")});
    }
    return fu::tree::map(
        [](const fu::Tensor& x) {
            fu::Tensor moved = x.to(fu::default_device());
            fu::eval(moved);
            return moved;
        },
        weights);
}

}  // namespace

Pretrained load(const fs::path& folder, fu::DType dtype) {
    const auto [sizes, blocks, end_of_text] =
        from_json_file(folder / "config.json", [](const Json& config) {
            return std::tuple<Sizes, int, std::int32_t>(
                {config.at("n_head"), config.at("layer_norm_epsilon")}, config.at("n_layer"),
                config.at("eos_token_id"));
        });
    if (sizes.heads < 1) throw fu::FileError(fmt::format("config.json has {} heads", sizes.heads));
    return {Model(load_weights(folder / "model.safetensors", blocks, dtype), sizes),
            from_json_file(folder / "tokenizer.json", tokenizer_in), end_of_text};
}

}  // namespace gpt2
