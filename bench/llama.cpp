// The example's model at the sizes of Llama 3.2 1B, with random weights: one token at position
// 1,024.

#include <memory>

#include "model.hpp"
#include "workloads.hpp"

namespace bench {
namespace llama {
namespace {

constexpr std::int64_t width = 2048;
constexpr std::int64_t hidden = 8192;
constexpr std::int64_t vocabulary = 128256;
constexpr std::int64_t heads = 32;
constexpr std::int64_t key_heads = 8;
constexpr int blocks = 16;
constexpr int position = 1024;

using Format = std::optional<fu::nn::QuantizeOptions>;

// In the pieces that the example would load it in.
llm::Linear random_layer(std::int64_t inputs, std::int64_t outputs, const Format& format,
                         fu::Device device) {
    static int seed = 0;
    const fu::Tensor weight =
        fu::random::uniform(fu::random::key(++seed, device), {outputs, inputs}, {-0.035, 0.035});
    llm::Linear layer;
    for (const fu::Tensor& piece :
         llm::in_bindable_pieces(format ? weight : weight.astype(fu::bfloat16))) {
        layer.pieces.push_back(format ? llm::Matrix(fu::nn::quantize(piece, *format)) : piece);
        std::visit([](const auto& matrix) { fu::eval(matrix); }, layer.pieces.back());
    }
    return layer;
}

llm::Model random_llama(const Format& format, fu::Device device) {
    const auto layer = [&](std::int64_t inputs, std::int64_t outputs) {
        return random_layer(inputs, outputs, format, device);
    };
    const auto norm = [&] {
        const fu::Tensor gain =
            fu::random::uniform(fu::random::key(0, device), {width}, {0.9, 1.1, fu::bfloat16});
        fu::eval(gain);
        return llm::Norm{gain};
    };
    const llm::Linear words = layer(width, vocabulary);
    llm::Weights weights{words, {}, norm(), {}, words};
    while (std::ssize(weights.blocks) < blocks)
        weights.blocks.push_back({norm(), layer(width, width + 2 * width * key_heads / heads),
                                  layer(width, width), norm(), layer(width, 2 * hidden),
                                  layer(hidden, width)});
    return {weights,
            {.context = 8192,
             .heads = heads,
             .key_heads = key_heads,
             .activation = llm::Activation::silu,
             .is_gated = true,
             .rope = fu::nn::RopeOptions{}}};
}

Workload decoding(std::string name, Format format) {
    struct Conversation {
        std::optional<llm::Model> model;
        llm::Cache cache;
    };
    const auto step = [format, state = std::make_shared<Conversation>()](const Tensors& inputs) {
        if (!state->model) state->model = random_llama(format, inputs[0].device());
        state->model->reserve(state->cache, position + 1);
        return Tensors{state->model->decode(state->cache, inputs[0], inputs[1])};
    };
    return {std::move(name),
            step,
            {{{1}, fu::int32, 0, vocabulary - 1}, {{1}, fu::int32, position, position}},
            false};
}

}  // namespace
}  // namespace llama

std::vector<Workload> llama_workloads() {
    using llama::decoding;
    return {decoding("bfloat16", std::nullopt), decoding("int8", {{.bits = 8}}),
            decoding("int4", {{.bits = 4}})};
}

}  // namespace bench
