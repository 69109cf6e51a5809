#include <chrono>
#include <thread>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using Increment = Autotuned<void(Tensor&, int)>;

Increment increment_counting(int& calls) {
    const auto add_to = kernel("add_to", [](InOut<int> x, Value<int> amount) {
        when(global_id() < x.size(), [&] { x[global_id()] += amount; });
    });
    const auto in_groups_of = [&calls, add_to](int group, std::chrono::milliseconds pause) {
        return [=, &calls](Tensor& x, int amount) {
            ++calls;
            std::this_thread::sleep_for(pause);
            add_to.launch(threads(x.size(), {.group = group}), x, amount);
        };
    };
    return {"increment",
            {{"slow", in_groups_of(8, std::chrono::milliseconds(100))},
             {"refused", in_groups_of(1 << 20, {})},
             {"greedy", [](Tensor& x, int) { x = ones({1LL << 50}, int32); }},
             {"quick", in_groups_of(8, {})}}};
}

TEST(Autotuning, SkipsFailuresUsesScratchCopiesAndRemembers) {
    int calls = 0;
    const Increment increment = increment_counting(calls);
    Tensor x = tensor<int>({1, 2, 3});
    increment(x, 10);
    EXPECT_THAT(x.to_vector<int>(), ::testing::ElementsAre(11, 12, 13));

    calls = 0;
    EXPECT_EQ(increment.winner(zeros({4}, int32), 0).name, "quick");
    EXPECT_EQ(increment_counting(calls).winner(x, 0).name, "quick");  // from the disk
    EXPECT_EQ(calls, 0);
    for (const Tensor& other : {zeros({5}, int32), x.to(Device("check"))}) {
        calls = 0;
        increment.winner(other, 0);
        EXPECT_GT(calls, 0);
    }
}

TEST(Autotuning, SeesTheTensorsInATree) {
    int calls = 0;
    const auto count = [&](NamedTensors& state) {
        ++calls;
        state.at("count") += 1;
    };
    const Autotuned<void(NamedTensors&)> step("tree", {{"first", count}, {"second", count}});
    NamedTensors state = {{"count", zeros({1}, int32)}};
    step(state);
    EXPECT_EQ(state.at("count").item<int>(), 1);
    calls = 0;
    step.winner({{"count", zeros({100}, int32)}});
    EXPECT_GT(calls, 0);
}

TEST(Autotuning, NamesEachFailureIfNothingWorks) {
    const Autotuned<Tensor(const Tensor&)> hopeless(
        "hopeless", {{"first", [](const Tensor& x) { return sum(x, 3); }},
                     {"second", [](const Tensor& x) { return take(x, 9); }}});
    EXPECT_ERROR(hopeless(zeros({2})), ValueError, "hopeless", "first: sum", "second: take");
}

}  // namespace
}  // namespace fusile::testing
