#include "folder.hpp"

#include <fstream>
#include <map>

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
    } catch (const fu::ValueError& error) {
        throw fu::FileError(fmt::format("{}: {}", path.string(), error.what()));
    }
}

// For a key that changes the results in a way that is not implemented. It may be absent or null.
void require_usual(const Json& object, const char* key, const Json& usual) {
    const Json given = object.value(key, Json());
    if (given.is_null() || given == usual) return;
    throw fu::ValueError(
        fmt::format("'{}' is {}, and only {} is implemented", key, given.dump(), usual.dump()));
}

Activation activation_named(const std::string& name) {
    const std::map<std::string, Activation> known = {{"gelu_new", Activation::gelu_tanh},
                                                     {"gelu_fast", Activation::gelu_tanh},
                                                     {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                                     {"gelu", Activation::gelu},
                                                     {"relu", Activation::relu},
                                                     {"silu", Activation::silu},
                                                     {"swish", Activation::silu}};
    if (const auto found = known.find(name); found != known.end()) return found->second;
    throw fu::ValueError(fmt::format(
        "'activation_function' is '{}', and only gelu_new, gelu, relu and silu are implemented",
        name));
}

struct Description {
    Config config;
    int blocks = 0;
    bool is_tied = true;
    std::int32_t end_of_text = 0;
};

Description description_in(const Json& document) {
    require_usual(document, "model_type", "gpt2");
    require_usual(document, "add_cross_attention", false);
    require_usual(document, "pruned_heads", Json::object());
    require_usual(document, "quantization_config", nullptr);
    const Config config{
        .heads = document.at("n_head"),
        .epsilon = document.value("layer_norm_epsilon", 1e-5),
        .activation = activation_named(document.value("activation_function", "gelu_new")),
        .scales_by_width = document.value("scale_attn_weights", true),
        .scales_by_depth = document.value("scale_attn_by_inverse_layer_idx", false)};
    if (config.heads < 1) throw fu::ValueError(fmt::format("'n_head' is {}", config.heads));
    return {config, document.at("n_layer"), document.value("tie_word_embeddings", true),
            document.at("eos_token_id")};
}

Tokenizer tokenizer_in(const Json& document) {
    require_usual(document, "normalizer", nullptr);
    const Json& splitting = document.at("pre_tokenizer");
    require_usual(splitting, "type", "ByteLevel");
    require_usual(splitting, "add_prefix_space", false);
    require_usual(splitting, "use_regex", true);
    const Json& encoding = document.at("model");
    require_usual(encoding, "type", "BPE");
    require_usual(encoding, "ignore_merges", false);
    std::map<std::string, std::int32_t> added;
    for (const Json& token : document.value("added_tokens", Json::array()))
        added[token.at("content")] = token.at("id");
    std::vector<std::pair<std::string, std::string>> merges;
    for (const Json& merge : encoding.at("merges")) {
        // Older files have a pair as one string.
        const std::string both = merge.is_string() ? merge.get<std::string>()
                                                   : merge.at(0).get<std::string>() + ' ' +
                                                         merge.at(1).get<std::string>();
        merges.emplace_back(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
    }
    return {encoding.at("vocab"), merges, added};
}

Weights load_weights(const fs::path& folder, const Description& description, fu::DType dtype) {
    const fs::path index = folder / "model.safetensors.index.json";
    const fs::path whole = folder / "model.safetensors";
    const fs::path path = !fs::exists(whole) && fs::exists(index) ? index : whole;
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
    if (!description.is_tied) weights.head = in_bindable_pieces(find("lm_head.weight"));
    for (int number = 0; number < description.blocks; ++number) {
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
    const Description description = from_json_file(folder / "config.json", description_in);
    return {Model(load_weights(folder, description, dtype), description.config),
            from_json_file(folder / "tokenizer.json", tokenizer_in), description.end_of_text};
}

}  // namespace gpt2
