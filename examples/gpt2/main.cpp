// Continues a text with GPT-2. model.cpp has the network.
#include <chrono>
#include <cstdio>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "folder.hpp"

namespace gpt2 {
namespace {

using Clock = std::chrono::steady_clock;

struct Settings {
    std::string folder;
    std::string prompt;
    std::string device;
    std::string dtype = "float32";
    std::int64_t tokens = 64;
    double temperature = 0.8;
    std::uint64_t seed = 0;
    std::string logits_file;
    std::string trace_file;
};

void show(std::string_view bytes) {
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
    std::fflush(stdout);
}

void generate(const Pretrained& pretrained, const Settings& settings,
              std::vector<std::int32_t> tokens) {
    const Model& model = pretrained.model;
    const auto choose = fu::jit([&](const fu::Tensor& logits, const fu::Tensor& position) {
        const fu::Tensor wide = logits.astype(fu::float32);
        const fu::Tensor key =
            fu::random::fold_in(fu::random::key(settings.seed), fu::reshape(position, {}));
        const fu::Tensor token = settings.temperature > 0
                                     ? fu::random::categorical(key, wide / settings.temperature)
                                     : fu::argmax(wide);
        return std::pair(fu::reshape(token.astype(fu::int32), {1}), position + 1);
    });
    const std::int64_t prompt_length = std::ssize(tokens);
    const std::int64_t end = std::min(prompt_length + settings.tokens, model.context_length() + 1);
    Cache cache = model.empty_cache();
    fu::Tensor logits = model.prefill(cache, fu::tensor(tokens, {prompt_length}));
    fu::Tensor position =
        fu::tensor<std::int32_t>({static_cast<std::int32_t>(prompt_length - 1)}, {1});
    std::vector<fu::Tensor> all_logits;

    // The first two tokens compile the two functions.
    constexpr std::int64_t warm_up = 2;
    auto start = Clock::now();
    std::int64_t compiles = 0;
    for (fu::Tensor token;; logits = model.decode(cache, token, position)) {
        if (!settings.logits_file.empty()) all_logits.push_back(logits);
        std::tie(token, position) = choose(logits, position);
        tokens.push_back(token.item<std::int32_t>());
        if (std::ssize(tokens) <= prompt_length + warm_up) {
            start = Clock::now();
            compiles = fu::stats().compiles + fu::stats().disk_hits;
        }
        if (tokens.back() == pretrained.end_of_text) break;
        show(pretrained.tokenizer.bytes_of(tokens.back()));
        if (std::ssize(tokens) == end) break;
    }
    show("\n");
    if (const std::int64_t timed = std::ssize(tokens) - prompt_length - warm_up; timed > 0) {
        const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
        fmt::print(stderr, "The last {} tokens took {:.2f} ms each on {}, and {} new kernels.\n",
                   timed, elapsed.count() / static_cast<double>(timed), fu::default_device().name(),
                   fu::stats().compiles + fu::stats().disk_hits - compiles);
    }
    if (!settings.logits_file.empty())
        fu::save_npz(settings.logits_file, {{"tokens", fu::tensor(tokens, {std::ssize(tokens)})},
                                            {"logits", fu::stack(all_logits).astype(fu::float32)}});
}

void run(const Settings& settings) {
    if (!settings.device.empty()) fu::set_default_device(fu::Device(settings.device));
    const Pretrained pretrained =
        load(settings.folder, settings.dtype == "float32" ? fu::float32 : fu::bfloat16);
    std::vector<std::int32_t> tokens = pretrained.tokenizer.encode(settings.prompt);
    if (tokens.empty()) tokens = {pretrained.end_of_text};
    if (std::ssize(tokens) > pretrained.model.context_length())
        throw fu::ValueError(fmt::format("the prompt has {} tokens, and the model takes {}",
                                         tokens.size(), pretrained.model.context_length()));
    show(settings.prompt);
    if (settings.trace_file.empty()) return generate(pretrained, settings, tokens);
    const fu::Profile profile = fu::profile([&] { generate(pretrained, settings, tokens); });
    fmt::print(stderr, "{}", fu::to_string(profile));
    fu::save_chrome_trace(settings.trace_file, profile);
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) try {
    gpt2::Settings settings;
    CLI::App app("Continues a text with GPT-2.", "gpt2");
    app.option_defaults()->always_capture_default();
    app.add_option("folder", settings.folder,
                   "Has config.json, model.safetensors and tokenizer.json of openai-community/gpt2")
        ->required()
        ->check(CLI::ExistingDirectory);
    app.add_option("prompt", settings.prompt, "The text to continue");
    app.add_option("--device", settings.device, "By default, the best there is");
    app.add_option("--dtype", settings.dtype)->check(CLI::IsMember({"float32", "bfloat16"}));
    app.add_option("--tokens", settings.tokens, "The most to add")->check(CLI::Range(1, 1 << 20));
    app.add_option("--temperature", settings.temperature, "0 always takes the likeliest token")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--seed", settings.seed);
    app.add_option("--save-logits", settings.logits_file,
                   "An .npz file for the tokens and each step's logits");
    app.add_option("--profile", settings.trace_file,
                   "Print each kernel's time, and save a Chrome trace here");
    CLI11_PARSE(app, argc, argv);
    gpt2::run(settings);
} catch (const std::exception& error) {
    std::fprintf(stderr, "gpt2: %s\n", error.what());
    return 1;
}
