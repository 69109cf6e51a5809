#include "trainer.hpp"

#include <cmath>
#include <numbers>

#include <fmt/core.h>

namespace train {
namespace {

fu::Tensor loss_of(const Network& network, const fu::Tensor& images, const fu::Tensor& labels) {
    return fu::nn::cross_entropy(logits_of(network, images), labels);
}

// The row and the learning rate are numbers that change with each call, and never recompile it.
const auto take_step = fu::jit([](const Progress& progress, const Dataset& data,
                                  const fu::Tensor& batches, const fu::Tensor& row,
                                  const fu::Tensor& learning_rate) {
    const fu::Tensor batch = fu::take(batches, row, 0);
    // Each rank has an equal share of the batch, so the mean of their means is the batch's.
    const auto [loss, gradients] = fu::dist::all_reduce(
        fu::value_and_grad(loss_of)(progress.optimiser.parameters, fu::take(data.images, batch, 0),
                                    fu::take(data.labels, batch, 0)),
        fu::dist::Reduction::mean);
    return Progress{fu::nn::adamw_step(progress.optimiser, gradients, learning_rate),
                    fu::index_set(progress.losses, progress.optimiser.steps, loss)};
});

const auto count_right = fu::jit([](const Network& network, const Dataset& data) {
    return fu::count_nonzero(fu::argmax(logits_of(network, data.images), -1) == data.labels);
});

// It climbs for a twentieth of the run, and falls along a cosine.
double share_of_rate(double done) {
    return std::min(0.05 + 20 * done, 0.5 + 0.5 * std::cos(std::numbers::pi * done));
}

}  // namespace

Trainer::Trainer(Recipe recipe, Dataset data) : recipe_(std::move(recipe)), data_(std::move(data)) {
    if (steps_per_epoch() == 0)
        throw fu::ValueError(
            fmt::format("{} images do not fill a batch of {}", data_.labels.size(), recipe_.batch));
    if (recipe_.batch % fu::dist::size() != 0)
        throw fu::ValueError(fmt::format("a batch of {} does not divide among {} ranks",
                                         recipe_.batch, fu::dist::size()));
    progress_ = {fu::nn::adamw_init(random_network(
                     recipe_.model, fu::random::split(fu::random::key(recipe_.seed))[0])),
                 fu::zeros({total_steps()})};
}

void Trainer::step() {
    const std::int64_t row = steps_taken_ % steps_per_epoch();
    if (row == 0 || !batches_.has_value()) {
        const fu::Tensor key = fu::random::fold_in(
            fu::random::split(fu::random::key(recipe_.seed))[1], steps_taken_ / steps_per_epoch());
        const fu::Tensor order = fu::random::permutation(key, data_.labels.size());
        const fu::Tensor shares =
            fu::reshape(fu::narrow(order, 0, 0, steps_per_epoch() * recipe_.batch),
                        {steps_per_epoch(), fu::dist::size(), -1});
        batches_ = fu::take(shares, fu::dist::rank(), 1);
    }
    const double done = static_cast<double>(steps_taken_) / static_cast<double>(total_steps());
    progress_ = take_step(std::move(progress_), data_, batches_, row,
                          recipe_.learning_rate * share_of_rate(done));
    ++steps_taken_;
}

std::vector<float> Trainer::losses() const {
    std::vector<float> all = progress_.losses.to_vector<float>();
    all.resize(steps_taken_);
    return all;
}

double Trainer::accuracy_on(const Dataset& test) const {
    constexpr std::int64_t at_once = 250;
    double right = 0;
    for (std::int64_t start = 0; start < test.labels.size(); start += at_once) {
        const auto some = [&](const fu::Tensor& x) {
            return fu::slice(x, {{start, start + at_once}});
        };
        right +=
            count_right(progress_.optimiser.parameters, fu::tree::map(some, test)).item<double>();
    }
    return right / static_cast<double>(test.labels.size());
}

fu::Metadata Trainer::description() const {
    return {{"recipe", fmt::format("--model {} --epochs {} --batch {} --learning-rate {} --seed {}",
                                   recipe_.model, recipe_.epochs, recipe_.batch,
                                   recipe_.learning_rate, recipe_.seed)}};
}

void Trainer::save(const std::filesystem::path& path) const {
    fu::tree::save(path, progress_, description());
}

void Trainer::resume(const std::filesystem::path& path) {
    if (fu::Metadata saved = fu::load_safetensors_metadata(path); saved != description())
        throw fu::FileError(
            fmt::format("{} is of a run with other settings: {}", path.string(), saved["recipe"]));
    progress_ = fu::tree::load(path, progress_);
    steps_taken_ = progress_.optimiser.steps.item<std::int64_t>();
}

}  // namespace train
