#include <sys/mman.h>

#include <cmath>

#include <gmock/gmock.h>

#include "api/capture.hpp"
#include "compile/device_context.hpp"
#include "runtime/executable.hpp"
#include "runtime/host_driver.hpp"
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
    constexpr std::size_t page = 4096;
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
    if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this processor is as old as that";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto exit_with_library_calls = [](const char* core) {
        setenv("OPENBLAS_CORETYPE", core, 1);
        const Tensor x = tensor(std::vector<double>(400, 1), {20, 20}, Device("cpu"));
        std::_Exit(explain(matmul(x, x)).kernels.at(0).schedule == "library call" ? 1 : 0);
    };
    EXPECT_EXIT(exit_with_library_calls("Haswell"), ::testing::ExitedWithCode(1), "");
    EXPECT_EXIT(exit_with_library_calls("Prescott"), ::testing::ExitedWithCode(0), "");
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

FUSILE_TEST_ON_EVERY_DEVICE(Plans);

}  // namespace
}  // namespace fusile::testing
