// Fusile inside someone's program. An exported tensor stands in for that program's GPU memory.
#include <array>
#include <cfloat>
#include <filesystem>
#include <thread>

#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/processes.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

/// The floats 0, 1, 2, ... in a device's memory.
class ProgramsMemory {
public:
    explicit ProgramsMemory(std::int64_t size) : owner_(arange(size, float32)) {}

    float* data() const { return static_cast<float*>(const_cast<void*>(data_pointer(owner_))); }
    std::vector<float> values() const { return owner_.to_vector<float>(); }
    Tensor borrowed(const Shape& shape, std::int64_t first = 0, BorrowOptions options = {}) const {
        return borrow(data() + first, shape, owner_.device(), std::move(options));
    }

private:
    Tensor owner_;
};

std::vector<std::string> names_with_addresses() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) {
        return name.starts_with("opencl") || name.starts_with("webgpu");
    });
    return names;
}

using Borrowing = OnEveryDevice;

TEST_P(Borrowing, CopiesNothingAndTakesAnyStrides) {
    const ProgramsMemory memory(300);
    EXPECT_EQ(data_pointer(memory.borrowed({300})), memory.data());
    EXPECT_EQ(sum(memory.borrowed({2, 100}, 1)).item<float>(), 200 * 201 / 2);
    EXPECT_THAT(memory.borrowed({2, 3}, 9, {.strides = {{1, -4}}}).to_vector<float>(),
                ElementsAre(9, 5, 1, 10, 6, 2));
    EXPECT_THAT(memory.borrowed({3}, 7, {.strides = {{0}}}).to_vector<float>(), Each(7));
    const Tensor matrix = memory.borrowed({17, 17}, 3, {.strides = {{1, 17}}});
    EXPECT_TRUE(all(matmul(matrix, eye(17)) == matrix).item<bool>());
}

TEST_P(Borrowing, NeverWritesAndReleasesOnce) {
    const ProgramsMemory memory(3);
    int releases = 0;
    Tensor x = memory.borrowed({3}, 0, {.release = [&] { ++releases; }});
    x = index_add(x, 0, 10);
    EXPECT_EQ(releases, 0);
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(10, 1, 2));
    EXPECT_EQ(releases, 1);
    EXPECT_THAT(memory.values(), ElementsAre(0, 1, 2));

    const void* exported = data_pointer(x);
    x = index_add(x, 0, 10);
    EXPECT_NE(data_pointer(x), exported);
}

TEST_P(Borrowing, EvalIntoWritesWithOneKernelAndNoBuffer) {
    for (const int offset : {0, 1}) {
        const std::int64_t size =
            is_interpreted() ? 1000 : 10'000'000;  // enough to go round the caches
        const ProgramsMemory memory(size + 1);
        const Tensor y = memory.borrowed({size}, offset);
        reset_stats();
        eval_into(y * 0 - 5, memory.data() + offset);
        EXPECT_EQ(stats().launches, 1);
        if (offset == 0 || GetParam() == "cpu") {
            EXPECT_EQ(stats().peak_bytes, stats().live_bytes);
        }
        const std::vector<float> values = memory.values();
        EXPECT_EQ(std::ranges::count(values, -5), size);
        EXPECT_EQ(values[offset == 0 ? size : 0], offset == 0 ? size : 0);
    }
}

TEST_P(Borrowing, EvalIntoReadsTheOldValues) {
    const std::int64_t size = is_interpreted() ? 1000 : 4'000'000;
    const ProgramsMemory shifted(size);
    eval_into(shifted.borrowed({size - 1}) + 0, shifted.data() + 1);
    EXPECT_EQ(count_nonzero(shifted.borrowed({size}) != relu(arange(size) - 1)).item<int>(), 0);

    const ProgramsMemory memory(4);
    eval_into(flip(memory.borrowed({4})), memory.data());
    EXPECT_THAT(memory.values(), ElementsAre(3, 2, 1, 0));
    eval_into(
        {{memory.borrowed({2}), memory.data() + 2}, {memory.borrowed({2}, 2), memory.data()}});
    EXPECT_THAT(memory.values(), ElementsAre(1, 0, 3, 2));
}

TEST_P(Borrowing, EvalIntoItsOwnInputLeavesTheResultRight) {
    const ProgramsMemory memory(4);
    const Tensor result = memory.borrowed({4}) + 10;
    eval_into(result, memory.data());
    EXPECT_THAT(memory.values(), ElementsAre(10, 11, 12, 13));
    EXPECT_THAT(result.to_vector<float>(), ElementsAre(10, 11, 12, 13));
}

TEST_P(Borrowing, EvalIntoTakesAnyResultAndDoesNotKeepIt) {
    const ProgramsMemory memory(300);
    const Tensor product = matmul(ones({17, 21}), ones({21, 17}));
    const Tensor total = sum(arange(7, float32));
    eval_into({{product, memory.data() + 1}, {total, memory.data()}});
    EXPECT_THAT(memory.borrowed({290}).to_vector<float>(), Each(21));
    eval_into(zeros({300}), memory.data());
    EXPECT_THAT(product.to_vector<float>(), Each(21));
    EXPECT_ERROR(eval_into(take(total, tensor<int>({1})), memory.data()), IndexError, "index 1");
}

TEST_P(Borrowing, NamesABadAddress) {
    const ProgramsMemory memory(4);
    EXPECT_ERROR(borrow(static_cast<float*>(nullptr), {1}, device()), ValueError, "borrow", "null");
    EXPECT_ERROR(borrow(reinterpret_cast<char*>(memory.data()) + 1, float32, {1}, device()),
                 ValueError, "multiple of 4");
    EXPECT_ERROR(memory.borrowed({2, 2}, 0, {.strides = {{1}}}), ShapeError, "1 strides");
    EXPECT_ERROR(eval_into(zeros({4}, int32), memory.data()), TypeError, "int32", "float32");
    EXPECT_ERROR(eval_into(zeros({3}), std::span(memory.data(), 4)), ShapeError, "3 elements");
    EXPECT_ERROR(eval_into({{ones({2}), memory.data()}, {ones({2}), memory.data() + 1}}),
                 ValueError, "overlap");
    if (const std::array<float, 1> on_host{}; GetParam().starts_with("cuda")) {
        EXPECT_ERROR(borrow(on_host.data(), {1}, device()), ValueError, "no memory at");
    }
}

FUSILE_TEST_ON(Borrowing, names_with_addresses());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Borrowing);

using Guest = OnEveryDevice;

TEST_P(Guest, RefusesMemoryAndStreamsThatItCannotShare) {
    std::vector<float> values(2);
    if (!context_of(device()).driver().has_addresses()) {
        EXPECT_ERROR(borrow(values.data(), {2}, device()), DeviceError, "no addresses");
        EXPECT_ERROR(eval_into(ones({2}), values), DeviceError, "no addresses");
        EXPECT_ERROR(data_pointer(ones({2})), DeviceError, "no addresses");
    }
    if (GetParam().starts_with("cuda")) {
        const Device on_default_stream(GetParam(), {});
        EXPECT_NE(on_default_stream, device());
        EXPECT_EQ(on_default_stream, Device(GetParam(), {}));
        EXPECT_EQ(sum(arange(5, {}, on_default_stream)).item<int>(), 10);
    } else {
        EXPECT_ERROR(Device(GetParam(), {}), DeviceError, "cannot adopt");
    }
}

TEST_P(Guest, EventsFollowTheWork) {
    const Tensor total = sum(arange(1000));
    async_eval(total);
    const Event polled;
    while (!polled.is_done()) std::this_thread::yield();
    async_eval(total + 1);
    const Event awaited;
    awaited.wait();
    EXPECT_TRUE(awaited.is_done());
    EXPECT_EQ(awaited.native_handle() != nullptr, GetParam().starts_with("cuda"));
}

TEST_P(Guest, KeepsToAMemoryLimit) {
    const std::vector<float> megabyte(1 << 18);
    eval(tensor(std::vector<float>(1 << 22)));  // leaves more than the limit in the cache
    const std::int64_t cached = stats().cached_bytes;
    const OptionsScope scope({.memory_limit = 3 << 20});
    std::vector<Tensor> held = {tensor(megabyte), tensor(megabyte)};
    EXPECT_LE(stats().cached_bytes, cached - (16 << 20));
    EXPECT_ERROR(tensor(std::vector<float>(1 << 19)), MemoryError, "memory_limit", "3.0 MiB");
    held.pop_back();
    EXPECT_EQ(tensor(megabyte).size(), 1 << 18);
}

TEST_P(Guest, RoundsLooselyOnlyWhenAsked) {
    if (!is_ieee(device())) return;
    const Tensor x = tensor<float>({1 + 0x1p-12F, FLT_MIN});
    const auto evaluate = [&](const Options& options) {
        const OptionsScope scope(options);
        return (x * tensor<float>({1 + 0x1p-12F, 0.5}) - tensor<float>({1 + 0x1p-11F, 0}))
            .to_vector<float>();
    };
    EXPECT_THAT(evaluate({}), ElementsAre(0, FLT_MIN / 2));
    if (GetParam() != "check") {  // which runs no pass
        EXPECT_THAT(evaluate({.fast_math = true}), ElementsAre(0x1p-24F, FLT_MIN / 2));
    }
    if (!GetParam().starts_with("opencl")) {  // which takes it as a hint
        EXPECT_THAT(evaluate({.flush_subnormals = true}), ElementsAre(0, 0));
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Guest);

TEST(ThreadLimit, OfOneStartsNoThreadAndChangesNoBit) {
    const Tensor x = random::normal(random::key(1, Device("cpu")), {1 << 20});
    const auto expected = sum(x).item<float>();
    const auto child = [&] {
        set_options({.threads = 1});
        const std::filesystem::path threads = "/proc/self/task";
        return sum(x).item<float>() == expected &&
               std::distance(std::filesystem::directory_iterator(threads), {}) == 1;
    };
    EXPECT_EQ(count_succeeding_children(1, child), 1);
    EXPECT_ERROR(set_options({.threads = -1}), ValueError, "threads");
}

}  // namespace
}  // namespace fusile::testing
