#pragma once

#include <filesystem>

#include "networks.hpp"

namespace train {

struct Dataset {
    fu::Tensor images;
    fu::Tensor labels;
    FUSILE_TREE(images, labels)
};

/// All that decides a run's result, on one device and with one number of ranks.
struct Recipe {
    std::string model = "cnn";
    int epochs = 5;
    int batch = 128;
    double learning_rate = 3e-3;
    std::uint64_t seed = 0;
};

/// All that changes during a run, so it is all that a checkpoint holds.
struct Progress {
    fu::nn::AdamWState<Network> optimiser;
    fu::Tensor losses;  // one for each step
    FUSILE_TREE(optimiser, losses)
};

class Trainer {
public:
    Trainer(Recipe recipe, Dataset data);

    std::int64_t steps_per_epoch() const { return data_.labels.size() / recipe_.batch; }
    std::int64_t total_steps() const { return recipe_.epochs * steps_per_epoch(); }
    std::int64_t steps_taken() const { return steps_taken_; }

    void step();
    /// So far.
    std::vector<float> losses() const;
    double accuracy_on(const Dataset& test) const;

    void save(const std::filesystem::path& path) const;
    void resume(const std::filesystem::path& path);

private:
    fu::Metadata description() const;

    Recipe recipe_;
    Dataset data_;
    Progress progress_;
    std::int64_t steps_taken_ = 0;
    fu::Tensor batches_;  // of this epoch: for each step, a row of this rank's images
};

}  // namespace train
