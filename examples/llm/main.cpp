// Continues a text with GPT-2 or a Llama, or chats with it. model.cpp has the network.
#include <cmath>
#include <iostream>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "chat.hpp"
#include "generator.hpp"

namespace llm {
namespace {

struct Settings {
    std::string model;
    std::string prompt;
    bool chats = false;
    std::optional<std::string> system;
    std::string device;
    std::string dtype = "float32";
    std::string quantize;
    std::string adapters_file;
    std::optional<std::int64_t> context;
    std::optional<std::int64_t> tokens;
    Sampling sampling;
    std::string scored_file;
    std::string logits_file;
    std::string trace_file;
};

Pretrained load_as_set(const Settings& settings) {
    Precision precision{settings.dtype == "float32" ? fu::float32 : fu::bfloat16};
    if (!settings.quantize.empty()) precision.quantize = quantizations.at(settings.quantize);
    Pretrained pretrained = load(settings.model, precision);
    std::int64_t& context = pretrained.config.context;
    if (settings.context > context) {
        throw fu::ValueError(
            fmt::format("--context is {}, and the model takes {}", *settings.context, context));
    }
    context = settings.context.value_or(context);
    if (!settings.adapters_file.empty()) {
        const auto adapters =
            fu::tree::map([](const fu::Tensor& x) { return x.to(fu::default_device()); },
                          fu::tree::load(settings.adapters_file,
                                         std::vector<Adapter>(pretrained.weights.blocks.size())));
        pretrained.weights = adapted(pretrained.weights, adapters);
    }
    return pretrained;
}

// The text is cut into windows, each of which starts afresh from the last token of the one before.
void report_perplexity(const Pretrained& pretrained, const std::string& file) {
    const std::vector<std::int32_t> list = pretrained.encode(text_of(file));
    const std::int64_t count = std::ssize(list) - 1;
    if (count < 1) throw fu::ValueError(fmt::format("{} has fewer than two tokens", file));
    const fu::Tensor tokens = fu::tensor(list, {count + 1});
    const auto loss_of = fu::jit(
        [&](const fu::Tensor& part) { return loss(pretrained.weights, pretrained.config, part); });
    const std::int64_t window = std::min<std::int64_t>(pretrained.config.context, 512);
    double total = 0;
    for (std::int64_t first = 0; first < count; first += window) {
        const fu::Tensor part = fu::slice(tokens, {{first, first + window + 1}});
        total += loss_of(part).item<double>() * static_cast<double>(part.size() - 1);
    }
    fmt::print("Perplexity {:.4f} over {} tokens\n", std::exp(total / static_cast<double>(count)),
               count);
}

void chat(Generator& generator, const Pretrained& pretrained, const Settings& settings) {
    ChatFormat format(pretrained.chat_template, settings.system);
    generator.end_also_at(pretrained.tokenizer.added_token(ChatFormat::end_of_turn));
    const auto reply_to = [&](const std::string& message) {
        generator.continue_after(format.prompt_for(message), settings.tokens.value_or(1024));
    };
    if (!settings.prompt.empty()) return reply_to(settings.prompt);
    for (std::string line; std::cerr << "> ", std::getline(std::cin, line);) {
        if (line.ends_with('\r')) line.pop_back();
        if (!line.empty()) reply_to(line);
    }
    std::cerr << '\n';
}

void generate(const Pretrained& pretrained, const Settings& settings) {
    Generator generator(pretrained, settings.sampling, !settings.logits_file.empty());
    if (settings.chats) {
        chat(generator, pretrained, settings);
    } else {
        std::cout << settings.prompt << std::flush;
        generator.continue_after(settings.prompt, settings.tokens.value_or(64));
    }
    if (const auto seconds = generator.seconds_per_token()) {
        fmt::print(stderr, "{:.1f} tokens a second on {}: the median one took {:.2f} ms.\n",
                   1 / *seconds, fu::default_device().name(), 1000 * *seconds);
    }
    if (generator.logits().empty()) return;
    const std::vector<std::int32_t>& tokens = generator.tokens();
    fu::save_npz(settings.logits_file,
                 {{"tokens", fu::tensor(tokens, {std::ssize(tokens)})},
                  {"logits", fu::stack(generator.logits()).astype(fu::float32)}});
}

void run(const Settings& settings) {
    if (!settings.device.empty()) fu::set_default_device(fu::Device(settings.device));
    const Pretrained pretrained = load_as_set(settings);
    const auto work = [&] {
        settings.scored_file.empty() ? generate(pretrained, settings)
                                     : report_perplexity(pretrained, settings.scored_file);
    };
    if (settings.trace_file.empty()) return work();
    const fu::Profile profile = fu::profile(work);
    fmt::print(stderr, "{}", fu::to_string(profile));
    fu::save_chrome_trace(settings.trace_file, profile);
}

}  // namespace
}  // namespace llm

int main(int argc, char** argv) try {
    llm::Settings settings;
    CLI::App app("Continues a text with GPT-2 or a Llama, or chats with it.", "llm");
    app.option_defaults()->always_capture_default();
    app.add_option(
           "model", settings.model,
           "A GGUF file, or a folder with config.json, model.safetensors and tokenizer.json")
        ->required()
        ->check(CLI::ExistingPath);
    auto* prompt = app.add_option("prompt", settings.prompt, "The text to continue, or to answer");
    auto* chat = app.add_flag("--chat", settings.chats,
                              "Answer the prompt, or without one each line of the input");
    app.add_option("--system", settings.system, "The chat's system message")->needs(chat);
    app.add_option("--device", settings.device, "By default, the best there is");
    app.add_option("--dtype", settings.dtype)->check(CLI::IsMember({"float32", "bfloat16"}));
    app.add_option("--quantize", settings.quantize,
                   "The levels, in blocks of 32; uint4 has offsets")
        ->check(CLI::IsMember(llm::quantizations));
    app.add_option("--adapters", settings.adapters_file, "A file that `lora` saved")
        ->check(CLI::ExistingFile);
    app.add_option("--context", settings.context, "The most tokens in all; by default the model's")
        ->check(CLI::Range(1, 1 << 30));
    app.add_option("--tokens", settings.tokens, "The most to add: 64, or 1024 to a reply")
        ->check(CLI::Range(1, 1 << 20));
    app.add_option("--temperature", settings.sampling.temperature,
                   "0 always takes the likeliest token")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--top-k", settings.sampling.top_k, "Draw among so many tokens; 0 is all")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--seed", settings.sampling.seed);
    app.add_option("--perplexity", settings.scored_file, "Score this text file, and write nothing")
        ->check(CLI::ExistingFile)
        ->excludes(prompt, chat);
    app.add_option("--save-logits", settings.logits_file,
                   "An .npz file for the tokens and each step's logits");
    app.add_option("--profile", settings.trace_file,
                   "Print each kernel's time, and save a Chrome trace here");
    CLI11_PARSE(app, argc, argv);
    llm::run(settings);
} catch (const std::exception& error) {
    std::fprintf(stderr, "llm: %s\n", error.what());
    return 1;
}
