// The example's model at the sizes of GPT-2 small, with random weights. gpt2.py has the same for
// PyTorch.

#include "model.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

constexpr std::int64_t width = 768;
constexpr std::int64_t context = 1024;
constexpr std::int64_t vocabulary = 50257;
constexpr int blocks = 12;

// The tokens, the position, the weights in the order of their leaves, and the cache.
std::vector<Input> gpt2_inputs(std::int64_t tokens, fu::DType dtype) {
    constexpr float position = 512;
    const auto small = [&](fu::Shape shape) {
        return Input{std::move(shape), dtype, -0.035F, 0.035F};
    };
    std::vector<Input> inputs = {{{tokens}, fu::int32, 0, vocabulary - 1},
                                 {{1}, fu::int32, position, position},
                                 small({vocabulary, width}),
                                 small({context, width})};
    const auto norm = [&] {
        inputs.insert(inputs.end(), {Input{{width}, dtype, 0.9F, 1.1F}, small({width})});
    };
    const auto linear = [&](std::int64_t from, std::int64_t to) {
        inputs.insert(inputs.end(), {small({to, from}), small({to})});
    };
    norm();
    for (int block = 0; block < blocks; ++block) {
        norm();
        linear(width, 3 * width);
        linear(width, width);
        norm();
        linear(width, 4 * width);
        linear(4 * width, width);
    }
    inputs.insert(inputs.end(), blocks, Input{{2, 12, 64, context}, dtype, -1, 1});
    return inputs;
}

struct Conversation {
    static llm::Weights weights_in(const Tensors& inputs) {
        const Tensors pieces = llm::in_bindable_pieces(inputs[2]);
        fu::eval(pieces);
        const llm::Linear words{{pieces.begin(), pieces.end()}};
        llm::Weights weights{words, inputs[3], {inputs[4], inputs[5]}, {}, words};
        for (auto x = inputs.begin() + 6; std::ssize(weights.blocks) < blocks; x += 12)
            weights.blocks.push_back({{x[0], x[1]},
                                      {{x[2]}, x[3]},
                                      {{x[4]}, x[5]},
                                      {x[6], x[7]},
                                      {{x[8]}, x[9]},
                                      {{x[10]}, x[11]}});
        return weights;
    }

    explicit Conversation(const Tensors& inputs)
        : model(weights_in(inputs), {}), cache(inputs.end() - blocks, inputs.end()) {}

    llm::Model model;
    llm::Cache cache;
};

// Each keeps the weights that its first call was given.
Tensors gpt2_decode(const Tensors& inputs) {
    static Conversation conversation(inputs);
    return {conversation.model.decode(conversation.cache, inputs[0], inputs[1])};
}

Tensors gpt2_prefill(const Tensors& inputs) {
    static Conversation conversation(inputs);
    return {conversation.model.prefill(conversation.cache, inputs[0])};
}

}  // namespace

std::vector<Workload> gpt2_workloads(bool is_large) {
    const fu::DType dtype = is_large ? fu::bfloat16 : fu::float32;
    return {{"decode", gpt2_decode, gpt2_inputs(1, dtype), false},
            {"prefill", gpt2_prefill, gpt2_inputs(context, dtype), false}};
}

}  // namespace bench
