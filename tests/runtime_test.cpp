#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "api/capture.hpp"
#include "base/os/processor.hpp"
#include "compile/device_context.hpp"
#include "plan/arena.hpp"
#include "plan/overlap.hpp"
#include "runtime/executable.hpp"
#include "runtime/host_driver.hpp"
#include "runtime/lapack.hpp"
#include "schedule/plan_cache.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using runtime::Buffer;

// A device with one mebibyte.
class SmallDriver final : public runtime::HostDriver {
public:
    SmallDriver() : HostDriver({.architecture = "small", .max_buffer_bytes = 1 << 20}) {}

    void* allocate(std::int64_t bytes) override {
        if (held + bytes > 1 << 20) return nullptr;
        held += bytes;
        return HostDriver::allocate(bytes);
    }
    void free(runtime::Memory memory) noexcept override {
        held -= memory.bytes;
        HostDriver::free(memory);
    }
    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary&) override {
        return nullptr;
    }

    std::int64_t held = 0;
};

TEST(Allocator, ReusesBlocksAndEmptiesItsCacheBeforeGivingUp) {
    SmallDriver driver;
    {
        runtime::Allocator allocator(driver, "small");
        const void* first = Buffer(allocator, 600'000).memory().handle;
        EXPECT_EQ(Buffer(allocator, 599'000).memory().handle, first);
        const Buffer larger(allocator, 800'000);
        EXPECT_ERROR(Buffer(allocator, 300'000), MemoryError, "small", "no room");
    }
    EXPECT_EQ(driver.held, 0);
}

// From here on the system finds its next small mappings gigabytes apart.
TEST(CpuKernels, FindTheirConstantsInAFragmentedAddressSpace) {
    const std::size_t page = sysconf(_SC_PAGESIZE);
    constexpr std::size_t gap = std::size_t{3} << 30;
    constexpr std::size_t holes = 32;
    const auto reserve = [](std::size_t bytes) {
        return static_cast<std::byte*>(
            mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    };
    const Tensor x = tensor<float>({0, 1, 2, 3, 4, 5, 6}, {7}, Device("cpu"));
    eval(x + 1);
    std::byte* const space = reserve(holes * gap);
    ASSERT_NE(space, MAP_FAILED);
    std::vector<std::byte*> plugs = {reserve(page)};
    while (plugs.back() > space) plugs.push_back(reserve(page));
    for (std::size_t hole = 0; hole < holes; ++hole) munmap(space + hole * gap + page, page);

    const std::vector<float> values = exp(sqrt(x) - x * x).to_vector<float>();
    for (int i = 0; i < 7; ++i) EXPECT_NEAR(values[i], std::exp(std::sqrt(i) - i * i), 1e-6);
    for (std::byte* plug : plugs) munmap(plug, page);
    for (std::size_t hole = 0; hole < holes; ++hole)
        munmap(space + hole * gap + 2 * page, gap - 2 * page);
}

// OpenBLAS chooses its kernels once, so each choice takes a new process.
TEST(CpuProducts, LeaveOutAnOpenBlasThatDoesNotKnowTheProcessor) {
    if (!os::has_avx2()) GTEST_SKIP() << "OpenBLAS falls back like this only from AVX2";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto exit_with_library_calls = [](const char* core, auto one) {
        setenv("OPENBLAS_CORETYPE", core, 1);
        const Tensor x = tensor(std::vector(2500, one), {50, 50}, Device("cpu"));
        std::_Exit(explain(matmul(x, x)).kernels.at(0).schedule == "library call" ? 1 : 0);
    };
    EXPECT_EXIT(exit_with_library_calls("Haswell", 1.0), ::testing::ExitedWithCode(1), "");
    EXPECT_EXIT(exit_with_library_calls("Haswell", 1.0F),
                ::testing::ExitedWithCode(os::has_avx512() ? 0 : 1), "");
    EXPECT_EXIT(exit_with_library_calls("Prescott", 1.0), ::testing::ExitedWithCode(0), "");
}

TEST(Lapack, RefusesAMatrixWhoseWorkspaceItCannotCount) {
    SmallDriver driver;
    for (const Factorisation kind : {Factorisation::eigh, Factorisation::svd}) {
        const runtime::FactorCall call{kind, Vectors::reduced, float32, 1, 33'000, 33'000};
        EXPECT_THROW(runtime::factorise(call, {}, driver), ValueError);
    }
}

TEST(Buffers, AreReusableOnlyIfOwnedAndUnshared) {
    SmallDriver driver;
    runtime::Allocator allocator(driver, "small");
    const auto owned = std::make_shared<Buffer>(allocator, 8);
    EXPECT_TRUE(runtime::is_reusable(owned));
    EXPECT_FALSE(runtime::is_reusable(runtime::BufferPtr(owned)));
    owned->export_memory();
    EXPECT_FALSE(runtime::is_reusable(owned));

    int memory = 0;
    int releases = 0;
    auto borrowed =
        std::make_shared<Buffer>(allocator, runtime::Memory{&memory, 4}, [&] { ++releases; });
    EXPECT_FALSE(runtime::is_reusable(borrowed));
    borrowed.reset();
    EXPECT_EQ(releases, 1);
}

std::vector<runtime::Tenant> random_tenants(std::mt19937& random, const Dim& m, const Dim& n) {
    const std::array<Dim, 6> forms = {7, m, 3 * n, m * n, n * n, 200 / m + n % 5};
    std::vector<runtime::Tenant> tenants(30);
    for (runtime::Tenant& tenant : tenants) {
        const int first = static_cast<int>(random() % 40);
        tenant = {forms[random() % forms.size()], {first, first + static_cast<int>(random() % 12)}};
    }
    return tenants;
}

TEST(Arenas, KeepWhatIsNeededTogetherApartAtEverySize) {
    const std::vector<Dim> symbols = {Dim("m", {.max = 40}), Dim("n", {.max = 40})};
    std::mt19937 random(1);
    for (int round = 0; round < 20; ++round) {
        const auto tenants = random_tenants(random, symbols[0], symbols[1]);
        sizes::SizeProgram program(symbols);
        const runtime::ArenaLayout layout = lay_out_arena(tenants, program);
        std::vector<int> bytes;
        for (const runtime::Tenant& tenant : tenants) bytes.push_back(program.add(tenant.bytes));
        for (const Shape& point : {Shape{1, 1}, {1, 40}, {40, 1}, {40, 40}, {13, 6}}) {
            Shape values;
            ASSERT_TRUE(program.run(point, values));
            const auto begin = [&](std::size_t i) { return values[layout.offsets[i]]; };
            const auto end = [&](std::size_t i) { return begin(i) + values[bytes[i]]; };
            for (std::size_t i = 0; i < tenants.size(); ++i) {
                ASSERT_LE(end(i), values[layout.bytes]);
                for (std::size_t j = 0; j < i; ++j) {
                    ASSERT_TRUE(!tenants[i].lifetime.overlaps(tenants[j].lifetime) ||
                                end(i) <= begin(j) || end(j) <= begin(i));
                }
            }
        }
    }
}

// Buffers of their own would take 8 + 4, since a buffer holds one value at a time.
TEST(Arenas, PutSeveralSmallValuesWhereALargeOneWas) {
    const std::vector<runtime::Tenant> tenants = {{8, {0, 1}}, {4, {2, 3}}, {4, {3, 4}}};
    sizes::SizeProgram program;
    EXPECT_EQ(program.constant_in(lay_out_arena(tenants, program).bytes), 8);
}

TEST(Steps, FollowThoseThatWroteWhatTheyUseOrReadWhatTheyWrite) {
    const auto launch = [](int read, int written) {
        return runtime::LaunchStep{0, 1, 1, {read, written}, {}, {}, {false, true}};
    };
    runtime::Plan plan;
    plan.is_donated = {false};
    plan.slot_bytes.assign(5, 4);
    plan.steps = {launch(0, 1), launch(0, 2),
                  runtime::LoopStep{3, {}, {}, {}, {launch(1, 3), launch(3, 2)}}, launch(2, 0)};
    EXPECT_EQ(dependences_of(plan),
              (std::vector<std::vector<int>>{{}, {}, {}, {0}, {1, 3}, {0, 1, 4}}));

    const std::vector<runtime::Lifetime> lifetimes = lifetimes_of(plan);
    EXPECT_EQ(lifetimes[1].last, 4) << "every pass reads it";
    EXPECT_EQ(lifetimes[3].first, 3);
    EXPECT_TRUE(lifetimes[4].is_empty());
    EXPECT_THAT(lower_plan(plan, {}, {}).overwritten_inputs, ::testing::ElementsAre(0));
}

TEST(Transfers, LastUntilAStepNeedsTheirMemory) {
    const auto launch = [](int read, int written) {
        return runtime::LaunchStep{0, 1, 1, {read, written}, {}, {}, {false, true}};
    };
    const auto send = [](int sent, int received) {
        return runtime::CollectiveStep{{}, sent, received};
    };
    runtime::Plan plan;
    plan.is_donated = {false};
    plan.slot_bytes.assign(7, 4);
    plan.steps = {launch(0, 1), send(1, 2),
                  launch(1, 3), send(3, 4),
                  launch(2, 5), launch(0, 3),
                  send(5, 6),   runtime::LoopStep{3, {}, {}, {}, {send(0, 5), launch(0, 3)}}};
    EXPECT_EQ(transfer_ends(plan), (std::map<int, int>{{1, 3}, {3, 4}, {6, 6}, {8, 9}}));
    EXPECT_EQ(lifetimes_of(plan)[1].last, 3) << "it is still being sent";
}

using Plans = OnEveryDevice;

TEST_P(Plans, ShareTheirTemporaries) {
    const OptionsScope scope({.fuse = false});
    const Tensor x = tensor(std::vector<float>(1000));
    Tensor y = x;
    for (int step = 0; step < 20; ++step) y += 1;
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    eval(y);
    EXPECT_EQ(stats().peak_bytes - before, 2 * x.nbytes());
}

TEST_P(Plans, TellWhichKernelsEachMustFollow) {
    const OptionsScope scope({.fuse = false});
    const Tensor x = tensor<float>({1, 2});
    const std::vector<KernelReport> kernels = explain(exp(x) + sin(x)).kernels;
    ASSERT_EQ(kernels.size(), 3);
    EXPECT_THAT(kernels[1].follows, ::testing::IsEmpty());
    EXPECT_THAT(kernels[2].follows, ::testing::ElementsAre(0, 1));
}

// Its temporaries are a few times the size of its result, as a model's are.
Graph graph_of_any_length() {
    const auto f = [](const Tensor& x) {
        const Tensor a = x + 1;
        const Tensor b = x * 2;
        const Tensor c = x - 3;
        const Tensor d = x * x;
        return ((a * b + c * d) + (a * c + b * d)) + (a + b) * (c + d);
    };
    return export_graph(f, Spec{{Dim("length", {.max = 512}), 32}, float32});
}

TEST_P(Plans, ServeNewSizesWithTheMemoryOfTheLargest) {
    const OptionsScope scope({.fuse = false});
    const Graph graph = graph_of_any_length();
    std::vector<Tensor> inputs;
    for (int length = 1; length <= 512; length += is_interpreted() ? 51 : 7)
        inputs.push_back(tensor(std::vector<float>(length * 32, 2), {length, 32}));
    empty_cache();
    const std::int64_t before = stats().live_bytes + stats().cached_bytes;
    const auto most_memory_over = [&](const std::vector<Tensor>& calls) {
        std::int64_t most = 0;
        for (const Tensor& x : calls) {
            EXPECT_THAT(graph({x})[0].to_vector<float>(), ::testing::Each(42));
            most = std::max(most, stats().live_bytes + stats().cached_bytes - before);
        }
        return most;
    };
    const std::int64_t alone = most_memory_over({inputs.back()});
    empty_cache();
    EXPECT_LE(most_memory_over(inputs), alone * 6 / 5);
    empty_cache();
    std::shuffle(inputs.begin(), inputs.end(), std::mt19937(1));
    EXPECT_LE(most_memory_over(inputs), alone * 6 / 5);

    most_memory_over(inputs);
    reset_stats();
    for (const int length : {499, 23, 300})
        eval(graph({tensor(std::vector<float>(length * 32), {length, 32})}));
    EXPECT_EQ(stats().plans, 0);
}

FUSILE_TEST_ON_EVERY_DEVICE(Plans);

}  // namespace
}  // namespace fusile::testing
