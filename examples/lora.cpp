// Fine-tunes a language model on a text with LoRA. The weights stay as they are, and may be
// quantised. Only a small adapter in each block learns.
#include <cmath>
#include <random>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "llm/pretrained.hpp"

namespace lora {
namespace {

namespace fu = fusile;
using Adapters = std::vector<llm::Adapter>;

struct Settings {
    std::string model;
    std::string text;
    std::string output = "adapters.safetensors";
    std::string device;
    std::string quantize;
    std::int64_t rank = 8;
    std::int64_t length = 64;
    int steps = 100;
    double rate = 1e-3;
};

// With `up` at zero, training starts from the model as it is.
Adapters first_adapters(const llm::Weights& weights, std::int64_t rank) {
    Adapters adapters;
    for (const llm::Block& block : weights.blocks) {
        const fu::Tensor key = fu::random::key(adapters.size());
        const std::int64_t inputs = block.qkv.inputs();
        adapters.push_back({fu::random::normal(key, {rank, inputs}) / std::sqrt(inputs),
                            fu::zeros({block.qkv.outputs(), rank})});
    }
    return adapters;
}

void train(const Settings& settings) {
    if (!settings.device.empty()) fu::set_default_device(fu::Device(settings.device));
    llm::Precision precision;
    if (!settings.quantize.empty()) precision.quantize = llm::quantizations.at(settings.quantize);
    const llm::Pretrained base = llm::load(settings.model, precision);
    const std::vector<std::int32_t> text = base.encode(llm::text_of(settings.text));
    const std::int64_t length =
        std::min({settings.length, base.config.context, std::ssize(text) - 1});
    if (length < 1)
        throw fu::ValueError(fmt::format("{} has fewer than two tokens", settings.text));

    const auto loss_of = [&](const Adapters& adapters, const fu::Tensor& tokens) {
        return llm::loss(llm::adapted(base.weights, adapters), base.config, tokens);
    };
    const auto step =
        fu::jit([&](const fu::nn::AdamWState<Adapters>& state, const fu::Tensor& tokens) {
            const auto [loss, gradients] = fu::value_and_grad(loss_of)(state.parameters, tokens);
            return std::pair(fu::nn::adamw_step(state, gradients, settings.rate), loss);
        });

    auto state = fu::nn::adamw_init(first_adapters(base.weights, settings.rank));
    std::mt19937_64 random;
    for (int number = 1; number <= settings.steps; ++number) {
        const auto start =
            text.begin() + static_cast<std::int64_t>(random() % (text.size() - length));
        const fu::Tensor tokens = fu::tensor(std::vector(start, start + length + 1), {length + 1});
        auto [next, loss] = step(std::move(state), tokens);
        state = std::move(next);
        fmt::print("step {}: loss {:.4f}\n", number, loss.item<float>());
        std::fflush(stdout);
    }
    fu::tree::save(settings.output, state.parameters);
    fmt::print("Try it with: llm {} --adapters {}\n", settings.model, settings.output);
}

}  // namespace
}  // namespace lora

int main(int argc, char** argv) try {
    lora::Settings settings;
    CLI::App app("Fine-tunes a language model on a text, with LoRA.", "lora");
    app.option_defaults()->always_capture_default();
    app.add_option("model", settings.model, "As for `llm`")->required()->check(CLI::ExistingPath);
    app.add_option("text", settings.text, "A file to learn")->required()->check(CLI::ExistingFile);
    app.add_option("--output", settings.output, "Where to save the adapters");
    app.add_option("--device", settings.device, "By default, the best there is");
    app.add_option("--quantize", settings.quantize)->check(CLI::IsMember(llm::quantizations));
    app.add_option("--rank", settings.rank)->check(CLI::Range(1, 1024));
    app.add_option("--length", settings.length, "The tokens of a step")
        ->check(CLI::Range(1, 1 << 20));
    app.add_option("--steps", settings.steps)->check(CLI::Range(1, 1 << 30));
    app.add_option("--rate", settings.rate, "The learning rate")->check(CLI::PositiveNumber);
    CLI11_PARSE(app, argc, argv);
    lora::train(settings);
} catch (const std::exception& error) {
    std::fprintf(stderr, "lora: %s\n", error.what());
    return 1;
}
