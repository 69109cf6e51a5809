// Trains a classifier of Fashion-MNIST, whose images are by Zalando Research (Han Xiao, Kashif
// Rasul, Roland Vollgraf), under the MIT licence. networks.cpp has the models, and trainer.cpp the
// step. Under `mpirun` the ranks share each batch.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>
#include <numeric>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "../idx.hpp"
#include "report.hpp"
#include "trainer.hpp"

namespace train {
namespace {

namespace fs = std::filesystem;

struct Settings {
    Recipe recipe;
    std::string data = "/usr/share/datasets/fashion-mnist";
    std::string output = "train-output";
    std::string device;
    std::int64_t stop_after = std::numeric_limits<std::int64_t>::max();
    bool resume = false;
};

// Every rank has the same weights, so one reports and saves for all.
bool is_spokesman() { return fu::dist::rank() == 0; }

// A bare "cuda" gives each rank of a machine a GPU of its own.
fu::Device device_named(const std::string& name) {
    return fu::Device(name == "cuda" ? fmt::format("cuda:{}", fu::dist::local_rank()) : name);
}

Dataset load_dataset(const fs::path& folder, const std::string& part) {
    const Dataset data{examples::load_idx(folder / (part + "-images-idx3-ubyte.gz"), 3),
                       examples::load_idx(folder / (part + "-labels-idx1-ubyte.gz"), 1)};
    if (data.images.shape() != fu::Shape{data.labels.size(), 28, 28})
        throw fu::FileError(
            fmt::format("the {} files in {} do not hold one 28 x 28 image for each label", part,
                        folder.string()));
    return fu::tree::map([](const fu::Tensor& x) { return x.to(fu::default_device()); }, data);
}

std::string recent_loss(const Trainer& trainer) {
    const std::vector<float> losses = trainer.losses();
    const auto count = std::min<std::ptrdiff_t>(std::ssize(losses), 50);
    return fmt::format("loss {:.3f}", std::accumulate(losses.end() - count, losses.end(), 0.0) /
                                          static_cast<double>(count));
}

void train_epoch(Trainer& trainer, const Settings& settings, const Dataset& test) {
    const auto start = std::chrono::steady_clock::now();
    const std::int64_t steps = trainer.steps_per_epoch();
    const std::int64_t epoch = trainer.steps_taken() / steps;
    const auto show = [&](const std::string& note, bool finished) {
        show_progress(fmt::format("epoch {}/{}", epoch + 1, settings.recipe.epochs),
                      trainer.steps_taken() - epoch * steps, steps, recent_loss(trainer) + note,
                      finished);
    };
    while (trainer.steps_taken() < std::min((epoch + 1) * steps, settings.stop_after)) {
        trainer.step();
        if (is_spokesman() && trainer.steps_taken() % 20 == 0) show("", false);
    }
    if (!is_spokesman()) return;
    const double accuracy = trainer.accuracy_on(test);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    show(fmt::format(", test accuracy {:.2f}%, {:.1f} s", 100 * accuracy, elapsed.count()), true);
}

void run(const Settings& settings) {
    if (!settings.device.empty()) fu::set_default_device(device_named(settings.device));
    fu::set_options({.deterministic = true, .flush_subnormals = true});
    Trainer trainer(settings.recipe, load_dataset(settings.data, "train"));
    const Dataset test = load_dataset(settings.data, "t10k");
    const fs::path checkpoint =
        fs::path(settings.output) / (settings.recipe.model + ".safetensors");
    const fs::path plot = fs::path(settings.output) / (settings.recipe.model + "-loss.svg");
    fs::create_directories(settings.output);
    if (settings.resume) trainer.resume(checkpoint);

    if (is_spokesman()) {
        fmt::print(
            "Training the {} on Fashion-MNIST (by Zalando Research), on {}{}, from step {}\n",
            settings.recipe.model, fu::default_device().name(),
            fu::dist::size() > 1 ? fmt::format(" in {} ranks", fu::dist::size()) : "",
            trainer.steps_taken());
    }
    while (trainer.steps_taken() < std::min(trainer.total_steps(), settings.stop_after)) {
        train_epoch(trainer, settings, test);
        if (!is_spokesman()) continue;
        trainer.save(checkpoint);
        plot_losses(plot, trainer.losses());
    }
    if (is_spokesman())
        fmt::print("The checkpoint is {}, and the plot {}\n", checkpoint.string(), plot.string());
}

}  // namespace
}  // namespace train

int main(int argc, char** argv) try {
    train::Settings settings;
    train::Recipe& recipe = settings.recipe;
    CLI::App app("Trains a classifier of the Fashion-MNIST images.", "train");
    app.option_defaults()->always_capture_default();
    app.add_option("--model", recipe.model, "The network")->check(CLI::IsMember({"cnn", "mlp"}));
    app.add_option("--epochs", recipe.epochs, "Passes over the images")
        ->check(CLI::Range(1, 10'000));
    app.add_option("--batch", recipe.batch, "Images in each step, over all ranks")
        ->check(CLI::Range(1, 100'000));
    app.add_option("--learning-rate", recipe.learning_rate, "AdamW's, at its peak")
        ->check(CLI::PositiveNumber);
    app.add_option("--seed", recipe.seed, "For the first weights and the order of the images");
    app.add_option("--data", settings.data, "The folder of the four IDX files");
    app.add_option("--output", settings.output,
                   "The checkpoint and the plot go here, after each epoch");
    app.add_option("--device", settings.device,
                   "Where to run; by default FUSILE_DEVICE, or else the CPU");
    app.add_option("--stop-after", settings.stop_after, "Save and stop at this step")
        ->check(CLI::PositiveNumber)
        ->default_str("");
    app.add_flag("--resume", settings.resume,
                 "Go on from the checkpoint, to the same bits as without the stop");
    CLI11_PARSE(app, argc, argv);
    train::run(settings);
} catch (const std::exception& error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    return 1;
}
