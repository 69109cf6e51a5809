// A model in one GGUF file, as llama.cpp has it.

#include "checkpoint.hpp"
#include "settings.hpp"

namespace llm {
namespace {

Json as_json(const fu::GgufMetadata& metadata) {
    Json document = Json::object();
    for (const auto& [key, value] : metadata)
        std::visit([&entry = document[key]](const auto& held) { entry = held; }, value);
    return document;
}

Config config_in(const Json& metadata) {
    require_usual(metadata, "general.architecture", "llama");
    require_usual(metadata, "split.count", 1);
    require_usual(metadata, "llama.expert_count", 0);
    require_usual(metadata, "llama.attention.sliding_window", 0);
    require_usual(metadata, "llama.rope.scaling.type", "none");
    require_usual(metadata, "llama.rope.scale_linear", 1);
    const std::int64_t heads = count_in(metadata, "llama.attention.head_count");
    // GGUF orders the rows of the queries and keys so that neighbouring features rotate together.
    fu::nn::RopeOptions rope{.base = metadata.value("llama.rope.freq_base", 10000.0),
                             .interleaved = true};
    if (metadata.contains("llama.rope.dimension_count"))
        rope.features = count_in(metadata, "llama.rope.dimension_count");
    return {.context = count_in(metadata, "llama.context_length"),
            .heads = heads,
            .key_heads = count_in(metadata, "llama.attention.head_count_kv", heads),
            .epsilon = metadata.at("llama.attention.layer_norm_rms_epsilon"),
            .activation = Activation::silu,
            .is_gated = true,
            .rope = rope};
}

Tokenizer gguf_tokenizer_in(const Json& metadata) {
    require_usual(metadata, "tokenizer.ggml.model", "gpt2");
    require_usual(metadata, "tokenizer.ggml.add_bos_token", false);
    require_usual(metadata, "tokenizer.ggml.add_eos_token", false);
    require_usual(metadata, "tokenizer.ggml.add_space_prefix", false);
    const Json splitting = setting(metadata, "tokenizer.ggml.pre");
    if (splitting != "gpt-2" && splitting != "smollm")
        refuse("tokenizer.ggml.pre", splitting, "gpt-2 and smollm");
    std::vector patterns = {word_pattern};
    if (splitting == "smollm") patterns.insert(patterns.begin(), digit_pattern);

    enum TokenType { normal = 1, control = 3, user_defined = 4 };
    const Json& types = metadata.at("tokenizer.ggml.token_type");
    std::map<std::string, std::int32_t> vocabulary;
    std::map<std::string, std::int32_t> added;
    for (std::int32_t token = 0; const Json& text : metadata.at("tokenizer.ggml.tokens")) {
        const int type = types.at(token);
        if (type == normal) vocabulary[text] = token;
        if (type == control || type == user_defined) added[text] = token;
        ++token;
    }
    return {vocabulary, metadata.at("tokenizer.ggml.merges"), added, patterns};
}

LlamaNames names_in_gguf(bool is_tied) {
    return {.words = "token_embd",
            .last_norm = "output_norm",
            .head = is_tied ? "" : "output",
            .blocks = "blk",
            .attention_norm = "attn_norm",
            .queries = "attn_q",
            .keys = "attn_k",
            .values = "attn_v",
            .attention_out = "attn_output",
            .mlp_norm = "ffn_norm",
            .gate = "ffn_gate",
            .up = "ffn_up",
            .down = "ffn_down"};
}

Weights weights_in(const std::filesystem::path& path, std::int64_t blocks,
                   const Precision& precision) {
    const fu::Gguf file = fu::load_gguf(path, fu::Device("cpu"));
    std::map<std::string, Matrix> tensors(file.tensors.begin(), file.tensors.end());
    tensors.insert(file.quantized.begin(), file.quantized.end());
    const Checkpoint checkpoint(path, std::move(tensors), precision);
    if (checkpoint.has("rope_freqs.weight"))
        throw fu::ValueError("'rope_freqs.weight' scales the rotation, which is not implemented");
    return llama_weights(checkpoint, names_in_gguf(!checkpoint.has("output.weight")), blocks);
}

}  // namespace

Pretrained load_gguf_file(const std::filesystem::path& path, const Precision& precision) {
    const Json metadata = as_json(fu::load_gguf_metadata(path));
    return reading(path, [&]() -> Pretrained {
        const Config config = config_in(metadata);
        Tokenizer tokenizer = gguf_tokenizer_in(metadata);
        return {config,
                weights_in(path, count_in(metadata, "llama.block_count"), precision),
                std::move(tokenizer),
                {metadata.at("tokenizer.ggml.eos_token_id").get<std::int32_t>()},
                metadata.value("tokenizer.chat_template", "")};
    });
}

}  // namespace llm
