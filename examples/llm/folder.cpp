// A model's folder, as Hugging Face has it.

#include "checkpoint.hpp"
#include "settings.hpp"

namespace llm {
namespace {

namespace fs = std::filesystem;

template <class Read>
auto from_json_file(const fs::path& path, Read read) {
    return reading(path, [&] { return read(Json::parse(text_of(path))); });
}

Activation activation_in(const Json& document, const std::string& key, const char* usual) {
    const std::map<Json, Activation> known = {{"gelu_new", Activation::gelu_tanh},
                                              {"gelu_fast", Activation::gelu_tanh},
                                              {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                              {"gelu", Activation::gelu},
                                              {"relu", Activation::relu},
                                              {"silu", Activation::silu},
                                              {"swish", Activation::silu}};
    const Json name = setting(document, key, usual);
    if (!known.contains(name)) refuse(key, name, "gelu_new, gelu, relu and silu");
    return known.at(name);
}

struct Description {
    Config config;
    std::int64_t blocks = 0;
    bool is_tied = true;
    std::vector<std::int32_t> end_tokens = {};
};

Description gpt2_in(const Json& document) {
    require_usual(document, "add_cross_attention", false);
    require_usual(document, "pruned_heads", Json::object());
    const std::int64_t heads = count_in(document, "n_head");
    const Config config{
        .heads = heads,
        .key_heads = heads,
        .epsilon = document.value("layer_norm_epsilon", 1e-5),
        .activation = activation_in(document, "activation_function", "gelu_new"),
        .scales_by_width = document.value("scale_attn_weights", true),
        .scales_by_depth = document.value("scale_attn_by_inverse_layer_idx", false)};
    return {config, count_in(document, "n_layer"), document.value("tie_word_embeddings", true)};
}

Description llama_in(const Json& document) {
    require_usual(document, "sliding_window", nullptr);
    require_usual(document, "rope_scaling", nullptr);
    require_usual(document, "rope_interleaved", false);
    // Transformers 5 moved the rotation's settings into an object of their own.
    const Json rope = setting(document, "rope_parameters", document);
    require_usual(rope, "rope_type", "default");
    require_usual(rope, "partial_rotary_factor", 1);
    const std::int64_t heads = count_in(document, "num_attention_heads");
    const Config config{.context = count_in(document, "max_position_embeddings", 2048),
                        .heads = heads,
                        .key_heads = count_in(document, "num_key_value_heads", heads),
                        .epsilon = document.value("rms_norm_eps", 1e-6),
                        .activation = activation_in(document, "hidden_act", "silu"),
                        .is_gated = true,
                        .rope = {{.base = rope.value("rope_theta", 10000.0)}}};
    return {config, count_in(document, "num_hidden_layers"),
            document.value("tie_word_embeddings", false)};
}

Description description_in(const Json& document) {
    const Json type = setting(document, "model_type", "gpt2");
    if (type != "gpt2" && type != "llama") refuse("model_type", type, "gpt2 and llama");
    require_usual(document, "quantization_config", nullptr);
    Description description = type == "gpt2" ? gpt2_in(document) : llama_in(document);
    // It is one token, or a list of them.
    for (const Json& token : document.at("eos_token_id")) description.end_tokens.push_back(token);
    if (description.end_tokens.empty()) throw fu::ValueError("'eos_token_id' names no token");
    return description;
}

std::vector<std::string_view> patterns_in(const Json& splitting) {
    std::vector<std::string_view> patterns;
    Json steps = setting(splitting, "pretokenizers", Json::array({splitting}));
    if (steps.size() == 2 && steps[0].at("type") == "Digits") {
        require_usual(steps[0], "individual_digits", true);
        patterns.push_back(digit_pattern);
        steps.erase(0);
    }
    if (steps.size() != 1 || setting(steps[0], "type") != "ByteLevel")
        refuse("pre_tokenizer", splitting, "ByteLevel, alone or after Digits");
    require_usual(steps[0], "add_prefix_space", false);
    require_usual(steps[0], "use_regex", true);
    patterns.push_back(word_pattern);
    return patterns;
}

// Whether it adds no token to a text. Transformers 5 writes that as a template.
bool adds_nothing(const Json& processor) {
    return processor.is_null() || processor.at("type") == "ByteLevel" ||
           (processor.at("type") == "TemplateProcessing" && processor.at("single").size() == 1);
}

Tokenizer tokenizer_in(const Json& document) {
    require_usual(document, "normalizer", nullptr);
    const std::vector<std::string_view> patterns = patterns_in(document.at("pre_tokenizer"));
    if (const Json processor = setting(document, "post_processor"); !adds_nothing(processor))
        refuse("post_processor", processor, "one that adds no token");
    const Json& encoding = document.at("model");
    require_usual(encoding, "type", "BPE");
    require_usual(encoding, "ignore_merges", false);
    require_usual(encoding, "byte_fallback", false);
    require_usual(encoding, "unk_token", nullptr);
    std::map<std::string, std::int32_t> added;
    for (const Json& token : setting(document, "added_tokens", Json::array())) {
        for (const char* key : {"single_word", "lstrip", "rstrip"})
            require_usual(token, key, false);
        added[token.at("content")] = token.at("id");
    }
    std::vector<std::string> merges;
    for (const Json& merge : encoding.at("merges")) {
        // Older files have a pair as one string.
        merges.push_back(merge.is_string() ? merge.get<std::string>()
                                           : merge.at(0).get<std::string>() + ' ' +
                                                 merge.at(1).get<std::string>());
    }
    return {encoding.at("vocab"), merges, added, patterns};
}

std::string chat_template_in(const fs::path& folder) {
    if (fs::exists(folder / "chat_template.jinja")) return text_of(folder / "chat_template.jinja");
    if (!fs::exists(folder / "tokenizer_config.json")) return {};
    return from_json_file(folder / "tokenizer_config.json", [](const Json& document) {
        const Json given = setting(document, "chat_template", "");
        return given.is_string() ? given.get<std::string>() : given.dump();
    });
}

Checkpoint checkpoint_in(const fs::path& folder, const Precision& precision) {
    const fs::path index = folder / "model.safetensors.index.json";
    const fs::path whole = folder / "model.safetensors";
    const fs::path path = !fs::exists(whole) && fs::exists(index) ? index : whole;
    std::map<std::string, Matrix> tensors;
    for (const auto& [name, tensor] : fu::load_safetensors(path, fu::Device("cpu"))) {
        // A model that was saved with its head has a prefix.
        const bool has_prefix = name.starts_with("transformer.") || name.starts_with("model.");
        // GPT-2's layers, whose names start with "c_", have their inputs first.
        const bool is_transposed = name.find(".c_") != std::string::npos;
        tensors[has_prefix ? name.substr(name.find('.') + 1) : name] =
            is_transposed ? fu::transpose(tensor) : tensor;
    }
    return {path, std::move(tensors), precision};
}

Weights gpt2_weights(const Checkpoint& checkpoint, const Description& description) {
    const Linear words = checkpoint.linear({"wte"});
    Weights weights{words,
                    checkpoint.floats("wpe.weight"),
                    checkpoint.norm("ln_f"),
                    {},
                    description.is_tied ? words : checkpoint.linear({"lm_head"})};
    for (std::int64_t number = 0; number < description.blocks; ++number) {
        const std::string in = fmt::format("h.{}.", number);
        weights.blocks.push_back(
            {checkpoint.norm(in + "ln_1"), checkpoint.linear({in + "attn.c_attn"}),
             checkpoint.linear({in + "attn.c_proj"}), checkpoint.norm(in + "ln_2"),
             checkpoint.linear({in + "mlp.c_fc"}), checkpoint.linear({in + "mlp.c_proj"})});
    }
    return weights;
}

LlamaNames names_in_transformers(bool is_tied) {
    return {.words = "embed_tokens",
            .last_norm = "norm",
            .head = is_tied ? "" : "lm_head",
            .blocks = "layers",
            .attention_norm = "input_layernorm",
            .queries = "self_attn.q_proj",
            .keys = "self_attn.k_proj",
            .values = "self_attn.v_proj",
            .attention_out = "self_attn.o_proj",
            .mlp_norm = "post_attention_layernorm",
            .gate = "mlp.gate_proj",
            .up = "mlp.up_proj",
            .down = "mlp.down_proj"};
}

}  // namespace

Pretrained load_folder(const fs::path& folder, const Precision& precision) {
    const Description description = from_json_file(folder / "config.json", description_in);
    Tokenizer tokenizer = from_json_file(folder / "tokenizer.json", tokenizer_in);
    const Checkpoint checkpoint = checkpoint_in(folder, precision);
    Config config = description.config;
    const Weights weights =
        config.rope ? llama_weights(checkpoint, names_in_transformers(description.is_tied),
                                    description.blocks)
                    : gpt2_weights(checkpoint, description);
    if (weights.places) config.context = weights.places->shape(0);
    return {config, weights, std::move(tokenizer), description.end_tokens,
            chat_template_in(folder)};
}

}  // namespace llm
