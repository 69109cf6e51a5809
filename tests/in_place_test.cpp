// Updates overwrite a base that nothing needs afterwards. Only the memory in use can show that.
#include <future>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include <fusile/interrupts.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

Tensor row_of(const Tensor& x, std::int64_t i) { return subscript(x, {i}); }

Tensor add_to_row(const Tensor& x, std::int64_t i) {
    return set_subscript(x, {i}, row_of(x, i) + static_cast<int>(i));
}

class InPlace : public OnEveryDevice {
protected:
    static constexpr std::int64_t rows = 300;
    static constexpr std::int64_t columns = 1000;

    // Runs a loop over the rows of zeros, after which each should hold its number.
    static void expect_no_copy(const std::function<void(Tensor&, std::int64_t)>& step) {
        Tensor x = tensor(std::vector<int>(rows * columns), {rows, columns});
        reset_stats();
        const std::int64_t before = stats().live_bytes;
        for (std::int64_t i = 0; i < rows; ++i) step(x, i);
        const std::vector<int> found = x.to_vector<int>();
        EXPECT_LT(stats().peak_bytes - before, x.nbytes() / 2);
        EXPECT_LE(stats().compiles, 16);
        std::vector<int> expected;
        for (int i = 0; i < rows; ++i) expected.insert(expected.end(), columns, i);
        EXPECT_TRUE(found == expected);
    }
};

TEST_P(InPlace, ARowIsAddedTo) {
    expect_no_copy([](Tensor& x, std::int64_t i) { x = add_to_row(x, i); });
}

TEST_P(InPlace, ARowIsAddedToAndRead) {
    expect_no_copy([](Tensor& x, std::int64_t i) {
        const Tensor old = row_of(x, i);
        x = add_to_row(x, i);
        EXPECT_EQ(subscript(x, {i, 7}).item<int>(), i);
        if (i % 100 == 0) {
            EXPECT_THAT(old.to_vector<int>(), Each(0));
        }
    });
}

TEST_P(InPlace, RowsAreAlsoReadByWorkThatWaits) {
    Tensor total = zeros({}, int32);
    expect_no_copy([&](Tensor& x, std::int64_t i) {
        x = add_to_row(x, i);
        total = max(row_of(x, i)) + total;
    });
    EXPECT_EQ(total.item<int>(), rows * (rows - 1) / 2);
}

TEST_P(InPlace, RowsAreNamedByTensorsOrInAnotherShape) {
    expect_no_copy([](Tensor& x, std::int64_t i) {
        const Tensor place = tensor<std::int64_t>({i});
        x = set_subscript(x, {place}, subscript(x, {place}) + static_cast<int>(i));
    });
    expect_no_copy([](Tensor& x, std::int64_t i) {
        const Slice part{i * columns, (i + 1) * columns};
        const Tensor flat = reshape(x, {-1});
        x = reshape(slice_scatter(flat, slice(flat, {part}) + static_cast<int>(i), {part}),
                    x.shape());
    });
}

TEST_P(InPlace, ARowIsAddedToUnderJit) {
    const auto add = jit([](const Tensor& x, const Tensor& i) {
        return index_set(x, i, take(x, i, 0) + i.astype(int32));
    });
    expect_no_copy([&](Tensor& x, std::int64_t i) { x = add(std::move(x), i); });
}

TEST_P(InPlace, AFewElementsAreSetAndTheLastWriterWins) {
    Tensor x = tensor(std::vector<int>(100'000));
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    x = index_set(x, tensor<int>({5, -1, 5, 99'999, 7}), tensor<int>({1, 2, 3, 4, 5}));
    x = index_set(x, tensor<int>({8, 100'008, -99'992, -100'001}), tensor<int>({6, 7, 8, 9}), 0,
                  {.mode = IndexMode::fill});
    eval(x);
    EXPECT_LT(stats().peak_bytes - before, x.nbytes() / 2);
    std::vector<int> expected(100'000);
    expected[5] = 3;
    expected[7] = 5;
    expected[8] = 8;
    expected.back() = 4;
    EXPECT_TRUE(x.to_vector<int>() == expected);
    EXPECT_ERROR(eval(index_set(x, tensor<int>({0, 100'000}), 1)), IndexError, "index_set",
                 "100000");
}

// If each 1 were added separately, it would be rounded away.
TEST_P(InPlace, AFewNarrowElementsAreAddedToInAWiderDtype) {
    Tensor x = full({100'000}, 256, bfloat16);
    eval(x);
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    x = index_add(x, tensor<int>({5, -99'995, 7, 100'000}), 1, 0, {.mode = IndexMode::fill});
    eval(x);
    EXPECT_LT(stats().peak_bytes - before, x.nbytes() / 2);
    std::vector<float> expected(100'000, 256);
    expected[5] = 258;
    EXPECT_TRUE(x.to_vector<float>() == expected);
    EXPECT_ERROR(eval(index_add(x, tensor<int>({100'000}), 1)), IndexError, "index_add", "100000");
}

// The GEMM would be delayed until its epilogue, which comes after the update.
TEST_P(InPlace, AGemmReadsItsOperandBeforeTheUpdate) {
    const OptionsScope scope({.vendor_libraries = false});
    Tensor x = tensor(std::vector<float>(256, 1), {16, 16});
    Tensor y = matmul(x, x);
    x = slice_scatter(x, 0, {{0, 1}});
    y = y + x * 0;
    eval(x, y);
    EXPECT_THAT(y.to_vector<float>(), Each(16));
}

// Each variable is a tensor beside the values that it should have. They are read, changed, copied
// and dropped in any order.
class RandomUpdates {
public:
    explicit RandomUpdates(unsigned seed) : random_(seed) {
        for (Variable& x : matrices_) {
            x.values.resize(side * side);
            for (int& value : x.values) value = pick(100);
            x.tensor = tensor(x.values, {side, side});
        }
        for (Variable& x : lines_) x = {zeros({side}, int32), std::vector<int>(side)};
    }

    void run(int steps) {
        for (int step = 0; step < steps; ++step) take_step(true);
        for (const Variable* x : variables()) check(*x);
    }

    // The variables are the function's donated arguments and its results.
    void run_under_jit(int steps) {
        const auto function = jit([&](std::vector<Tensor> given) {
            give(std::move(given));
            for (int step = 0; step < steps; ++step) take_step(false);
            return take_all();
        });
        std::vector<Tensor> results = function(take_all());
        give(std::move(results));
        run(0);
    }

private:
    static constexpr int side = 4;

    struct Variable {
        Tensor tensor;
        std::vector<int> values;
    };

    int pick(int count) { return static_cast<int>(random_() % count); }
    static void check(const Variable& x) { EXPECT_EQ(x.tensor.to_vector<int>(), x.values); }

    std::array<Variable*, 4> variables() {
        return {&lines_[0], &matrices_[0], &matrices_[1], &lines_[1]};
    }

    std::vector<Tensor> take_all() {
        std::vector<Tensor> all;
        for (Variable* x : variables()) all.push_back(std::move(x->tensor));
        return all;
    }

    void give(std::vector<Tensor> all) {
        for (auto next = all.begin(); Variable * x : variables()) x->tensor = std::move(*next++);
    }

    Variable some_line() {
        const Variable& x = matrices_[pick(2)];
        const std::int64_t i = pick(side);
        const int kind = pick(5);
        if (kind == 4) return lines_[pick(2)];
        std::vector<int> values;
        for (int j = 0; j < side; ++j) {
            const auto row = std::span(x.values).subspan(j * side, side);
            values.push_back(kind == 0   ? std::ranges::max(row)
                             : kind == 1 ? row[i]
                                         : x.values[i * side + j]);
        }
        return {kind == 0   ? max(x.tensor, 1)
                : kind == 1 ? row_of(transpose(x.tensor), i)
                : kind == 2 ? take(x.tensor, tensor<std::int64_t>({i}, {}), 0)
                            : row_of(x.tensor, i),
                values};
    }

    void take_step(bool may_read) {
        Variable& x = matrices_[pick(2)];
        Variable& line = lines_[pick(2)];
        const int i = pick(side);
        switch (may_read ? pick(12) : 3 + pick(9)) {
        case 0: return check(x);
        case 1: return check(line);
        case 2: return eval(line.tensor, x.tensor);
        case 3: line = some_line(); return;
        case 4: {
            const Variable other = some_line();
            line.tensor = other.tensor - line.tensor;
            for (int j = 0; j < side; ++j) line.values[j] = other.values[j] - line.values[j];
            return;
        }
        case 5:
            x = matrices_[pick(2)];
            if (pick(2) == 0) return;
            x.tensor += 1;
            for (int& value : x.values) ++value;
            return;
        case 6: {
            const Variable other = some_line();
            x.tensor = index_add(x.tensor, i, other.tensor);
            for (int j = 0; j < side; ++j) x.values[i * side + j] += other.values[j];
            return;
        }
        case 7: {
            const Variable other = some_line();
            const Tensor flat = reshape(x.tensor, {-1});
            x.tensor = reshape(slice_scatter(flat, other.tensor, 0, i), {side, side});
            std::ranges::copy(other.values, x.values.begin() + i);
            return;
        }
        default: {
            const Variable other = some_line();
            x.tensor = set_subscript(x.tensor, {std::int64_t{i}}, other.tensor + 1);
            for (int j = 0; j < side; ++j) x.values[i * side + j] = other.values[j] + 1;
        }
        }
    }

    std::mt19937 random_;
    std::array<Variable, 2> matrices_;
    std::array<Variable, 2> lines_;
};

FUSILE_TEST_ON_EVERY_DEVICE(InPlace);

// The order of the kernels does not depend on the device, and `check` has nothing to compile.
TEST(InPlaceUpdates, InAnyOrderActAsCopiesWould) {
    const DefaultsScope scope({.device = Device("check")});
    for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        RandomUpdates(seed).run(30);
        RandomUpdates(seed).run_under_jit(8);
    }
}

// Counts for ever in its first element, unless the count reaches `stop`.
Tensor count_until(const Tensor& x, int stop) {
    return while_loop([&](const Tensor& now) { return take(now, 0) != stop; },
                      [](const Tensor& now) { return index_add(now, 0, 2); }, x);
}

TEST(InPlaceUpdates, CanBeInterruptedAndStartedAgain) {
    const DefaultsScope on_the_host({.device = Device("cpu")});
    const Tensor counted = count_until(index_add(tensor<int>({0, 5}), 1, 1), 2'000'000'000);
    const auto endless = jit([](const Tensor& x) { return count_until(x, -1); });
    Tensor given = tensor<int>({0, 5});
    {
        // The first checks come while it compiles.
        const InterruptScope scope([checks = 0]() mutable {
            if (++checks % 3 == 0) throw ValueError("enough");
        });
        EXPECT_ERROR(eval(counted), ValueError, "enough");
        for (int again = 0; again < 3; ++again)
            EXPECT_ERROR(endless(std::move(given)), ValueError,
                         "enough");  // NOLINT(bugprone-use-after-move)
    }
    EXPECT_THAT(counted.to_vector<int>(), ElementsAre(2'000'000'000, 6));
    EXPECT_THAT(given.to_vector<int>(), ElementsAre(0, 5));  // NOLINT(bugprone-use-after-move)
}

// The loop ends when it sees the flag, which another thread sets after an evaluation of its own.
TEST(InPlaceUpdates, LetOtherThreadsEvaluate) {
    const DefaultsScope on_the_host({.device = Device("cpu")});
    std::atomic<int> flag = 0;
    const Tensor stop = borrow(&flag, int32, {});
    const Tensor counted =
        while_loop([&](const Tensor& now) { return (take(now, 0) < 0) || (stop == 0); },
                   [](const Tensor& now) { return index_set(now, 1, 9); }, tensor<int>({0, 5}));
    const std::int64_t plans = stats().plans;
    auto looping = std::async(std::launch::async, [&] { return counted.to_vector<int>(); });
    while (stats().plans == plans) std::this_thread::yield();
    for (int i = 0; i < 200; ++i) EXPECT_EQ((tensor<int>({i}) + 1).item<int>(), i + 1);
    auto waiting = std::async(std::launch::async, [&] { return take(counted, 0).item<int>(); });
    flag = 1;
    EXPECT_EQ(looping.get()[0], 0);
    EXPECT_EQ(waiting.get(), 0);
}

}  // namespace
}  // namespace fusile::testing
