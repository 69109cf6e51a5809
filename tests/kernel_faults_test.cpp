// Mistakes in users' kernels. Those that do not compile are in numpy/test_misuse.py.
#include <optional>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

template <class Body>
void run_on(const char* device, Body body, const Grid& grid = threads(8, {.group = 4})) {
    Tensor x = zeros({8}, int32, Device(device));
    kernel("faulty", body).launch(grid, x);
    eval(x);
}

std::string lines_above(int count, CallSite site = CallSite::current()) {
    return fmt::format("kernel_faults_test.cpp:{}", site.line - count);
}

TEST(CheckDevice, NamesTheInvocationAndTheLineOfAFault) {
    for (const char* device : {"check", "check:cuda", "check:webgpu"}) {
        const auto past_the_end = [](InOut<int> x) { x[global_id() + 1] = 0; };
        const std::string access = lines_above(1);
        EXPECT_ERROR(run_on(device, past_the_end), IndexError, "element 8 of 8",
                     "faulty, group 1, invocation 3", access);

        const auto without_barrier = [](InOut<int> x) {
            const Shared<int> shared(4);
            shared[local_id()] = 1;
            x[global_id()] = shared[3 - local_id()];
        };
        const std::string write = lines_above(3);
        const std::string read = lines_above(3);
        EXPECT_ERROR(run_on(device, without_barrier), DeviceError,
                     "race with an earlier write at " + write, "invocation 0, at " + read);

        const auto between_groups = [](InOut<int> x) { x[local_id()] += 1; };
        EXPECT_ERROR(run_on(device, between_groups), DeviceError, "race", "group 1");

        const auto unwritten = [](InOut<int> x) { x[global_id()] = Shared<int>(1)[0]; };
        const std::string early_read = lines_above(1);
        EXPECT_ERROR(run_on(device, unwritten), DeviceError, "nothing has written", early_read);

        const auto divergent = [](InOut<int> /*x*/) {
            when(local_id() == 0, exit_kernel);
            barrier();
        };
        const std::string wait = lines_above(2);
        EXPECT_ERROR(run_on(device, divergent), DeviceError, "only some invocations reach",
                     "invocation 1", wait);

        const auto past_a_local = [](InOut<int> x) { x[global_id()] = Local<int>(3)[local_id()]; };
        EXPECT_ERROR(run_on(device, past_a_local), IndexError, "element 3 of 3");
    }
}

TEST(Misuse, OfAValueOutsideItsBranchOrKernel) {
    std::optional<Index> kept;
    const auto from_a_branch = [&](InOut<int> x) {
        when(global_id() == 0, [&] { kept.emplace(global_id() + 1); });
        x[0] = *kept;
    };
    EXPECT_ERROR(run_on("cpu", from_a_branch), ValueError, "escapes the branch",
                 "declare it before");
    EXPECT_ERROR(run_on("cpu", [&](InOut<int> x) { x[0] = *kept; }), ValueError,
                 "escapes its kernel", "through a tensor");
    EXPECT_ERROR(*kept + 1, ValueError, "outside its kernel", "fu::Out");
    EXPECT_ERROR(Value<float>(1), ValueError, "outside its kernel");
    EXPECT_ERROR(global_id(), ValueError, "outside its kernel");
    EXPECT_ERROR(evaluate([](auto x) { return x + global_id(); }, 1), ValueError, "scalar lambda",
                 "fu::kernel");
}

TEST(Misuse, OfTheLanguage) {
    using Numbers = InOut<int>;
    EXPECT_ERROR(run_on("cpu", [](Numbers) { break_loop(); }), ValueError, "outside any fu::loop");
    EXPECT_ERROR(run_on("cpu", [](Numbers x) { loop(9, 0, -1, [&] { x[0] = 1; }); }), ValueError,
                 "count up");
    EXPECT_ERROR(run_on("cpu", [](Numbers x) { x[0] = sin(x[1]); }), TypeError, "sin", "int32",
                 "fu::cast");
    EXPECT_ERROR(run_on("cpu", [](Numbers x) { x[0] = 1LL << 40; }), ValueError,
                 "does not fit int32");
    EXPECT_ERROR(run_on("cpu", [](Numbers x) { x(0, 0) = 1; }), ShapeError, "1 axes is given 2");
    EXPECT_ERROR(run_on("cpu", [](Numbers) { atomic_max(Shared<float>(1)[0], 1); }), TypeError,
                 "atomic_add");
    EXPECT_ERROR(run_on("cpu", [](Numbers x) { debug_print("{} {}", x[0]); }), ValueError,
                 "debug_print", "1 values");
    EXPECT_ERROR(run_on("check:cuda", [](Numbers x) { x[0] = subgroup_sum(x[1]); }), ValueError,
                 "multiple of 32, not 4");
    EXPECT_ERROR(
        run_on("check:webgpu", [](Numbers x) { x[0] = cast<int>(sqrt(cast<double>(x[1]))); }),
        TypeError, "no float64");
}

TEST(Misuse, OfSharedMemory) {
    const auto greedy = [](InOut<int> /*x*/) { const Shared<float> tile(128, 33); };
    EXPECT_ERROR(run_on("check:webgpu", greedy), ValueError, "faulty", "16.5 KiB of shared memory",
                 "has 16", "smaller arrays");
}

TEST(Misuse, OfALaunch) {
    const auto scale =
        kernel("scale", [](InOut<Vec<float>> x, Out<float> /*y*/, Value<std::uint8_t> by) {
            x[global_id()] *= cast<float>(by);
        });
    Tensor x = zeros({6});
    Tensor y = zeros({6});
    Tensor integers = zeros({6}, int32);
    Tensor elsewhere = zeros({6}, float32, Device("check"));
    EXPECT_ERROR(scale.launch(threads(1), x, integers, 1), TypeError, "scale",
                 "argument 2 is int32", "astype");
    EXPECT_ERROR(scale.launch(threads(1), x, y, 0.5), TypeError, "argument 3 is a float");
    EXPECT_ERROR(scale.launch(threads(1), x, y, 256), ValueError, "256 does not fit uint8");
    EXPECT_ERROR(scale.launch(threads(1), x, elsewhere, 1), DeviceError, "check", ".to(device)");
    EXPECT_ERROR(scale.launch(threads(1), x, x, 1), ValueError, "two results");
    EXPECT_ERROR(scale.launch(threads(1, {.vector_width = 4}), x, y, 1), ShapeError, "(6,)",
                 "vectors of 4");
    EXPECT_ERROR(scale.launch(threads(1, {.vector_width = 3}), x, y, 1), ValueError, "use 1, 2, 4");
    EXPECT_ERROR(scale.launch(threads(-1), x, y, 1), ValueError, "negative");
    EXPECT_ERROR(scale.launch(threads(1, {.group = {64, 64}}), x, y, 1), ValueError, "takes 1024");
    EXPECT_ERROR(scale.launch(threads(1LL << 32), x, y, 1), ValueError,
                 "global_id<std::int64_t>()");
    EXPECT_ERROR(scale.launch(groups({1 << 20, 1 << 20}), x, y, 1), ValueError,
                 "loop over several");
    EXPECT_EQ(sum(x).item<float>(), 0);
}

}  // namespace
}  // namespace fusile::testing
