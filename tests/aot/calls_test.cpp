// The typed functions of a generated library, in a program that has no other part of Fusile.

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include <gmock/gmock.h>
#include <portable.hpp>
#include <sized.hpp>
#include <wide.hpp>

#include "allocations.hpp"
#include "runtime/cuda/driver.hpp"

#ifdef FUSILE_HAS_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

namespace {

using fusile::Array;
using fusile::View;
using ::testing::ElementsAre;

struct Large {
    Large() {
        for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));
    }

    Array<float, 300, 400> x;
    Array<float, 300> sums;
    fusile::Workspace<portable::large_workspace_bytes + 2 * portable::large_thread_bytes> workspace;
};

template <class... Arguments>
concept Scores = requires(Arguments&... arguments) { portable::score(arguments...); };
template <class... Arguments>
concept Exchanges = requires(Arguments&... arguments) { portable::exchange(arguments...); };
template <class... Arguments>
concept SumsLarge = requires(Arguments&... arguments) { portable::large(arguments...); };

TEST(Compiled, WrongShapesAndDtypesDoNotCompile) {
    using W = Array<float, 70, 19>;
    using Out = Array<float, 33, 19>;
    using Pair = Array<float, 2>;
    EXPECT_TRUE((Scores<const Array<float, 33, 70>, W, Out>));
    EXPECT_TRUE((Scores<View<float, 33, 70>, View<const float, 70, 19>, Out>));
    EXPECT_FALSE((Scores<Array<float, 70, 33>, W, Out>));
    EXPECT_FALSE((Scores<View<float, 33 * 70>, W, Out>));
    EXPECT_FALSE((Scores<Array<double, 33, 70>, W, Out>));
    EXPECT_FALSE((Scores<float*, W, Out>));
    EXPECT_FALSE((Scores<Array<float, 33, 70>, W, const Out>));
    EXPECT_FALSE((Exchanges<Pair, const Pair, Pair>));
    EXPECT_FALSE((SumsLarge<Array<float, 300, 400>, Array<float, 300>>)) << "it needs a workspace";
}

TEST(Compiled, CppAndCCallTheSameGraph) {
    Array<float, 2> a = {1, 2};
    float b[] = {3, 4};
    Array<float, 2> old;
    EXPECT_EQ(portable::exchange(a, View<float, 2>(b), old), FUSILE_OK);
    EXPECT_THAT(b, ElementsAre(1, 2));
    EXPECT_EQ(portable_exchange(a.data(), b, old.data(), nullptr), FUSILE_OK);
    EXPECT_THAT(old.elements, ElementsAre(3, 4));
    EXPECT_STREQ(portable_graphs[1].parameters[1].name, "w");
}

TEST(Compiled, BadBuffersAreRefused) {
    const auto large = std::make_unique<Large>();
    Array<float, 2> a = {};
    Array<float, 2> b = {};
    EXPECT_EQ(portable::exchange(a, b, a), FUSILE_VALUE_ERROR);
    EXPECT_EQ(portable_exchange(a.data(), b.data(), nullptr, nullptr), FUSILE_VALUE_ERROR);
    EXPECT_EQ(portable::large(large->x, large->sums, {large->workspace.data(), 1000}),
              FUSILE_MEMORY_ERROR);
}

TEST(Compiled, SizesComeWithEachCall) {
    const std::vector<float> x = {1, 2, 3, 4, 5, 6};
    const Array<float, 3> weights = {1, 10, 100};
    std::vector<float> y(8, -1);
    EXPECT_EQ(sized::scale({.rows = 2}, x, weights, y), FUSILE_OK);
    EXPECT_THAT(y, ElementsAre(1, 20, 300, 4, 50, 600, -1, -1));
    EXPECT_EQ(sized_scale(1, x.data() + 3, weights.data(), y.data(), nullptr), FUSILE_OK);
    EXPECT_THAT(y, ElementsAre(4, 50, 600, 4, 50, 600, -1, -1));
}

TEST(Compiled, ASizeOutOfBoundsOrTooLargeForItsBufferIsRefused) {
    const std::vector<float> x(4000);
    const Array<float, 3> weights = {};
    std::vector<float> y(4000, -1);
    for (const std::int64_t rows : {std::int64_t{-1}, std::int64_t{1001}, INT64_MAX}) {
        EXPECT_EQ(sized::scale({rows}, x, weights, y), FUSILE_SHAPE_ERROR);
        EXPECT_EQ(sized_scale(rows, x.data(), weights.data(), y.data(), nullptr),
                  FUSILE_SHAPE_ERROR);
    }
    EXPECT_EQ(sized::scale({3}, {x.data(), 8}, weights, y), FUSILE_SHAPE_ERROR);
    EXPECT_EQ(sized::scale({3}, x, weights, {y.data(), 8}), FUSILE_SHAPE_ERROR);
    EXPECT_THAT(y, ::testing::Each(-1));
}

TEST(Compiled, BuffersOverlapOnlyAsFarAsTheCallsSizesReach) {
    std::vector<float> both(12);
    const Array<float, 3> weights = {};
    EXPECT_EQ(sized_scale(2, &both[0], weights.data(), &both[6], nullptr), FUSILE_OK);
    EXPECT_EQ(sized_scale(2, &both[0], weights.data(), &both[5], nullptr), FUSILE_VALUE_ERROR);
    EXPECT_EQ(sized_scale(0, nullptr, weights.data(), nullptr, nullptr), FUSILE_OK);
}

// In strict mode, any system call but reading, writing and exiting kills the process.
TEST(Compiled, ACallAllocatesNothingAndMakesNoSystemCall) {
    const auto large = std::make_unique<Large>();
    const auto call_alone = [&] {
        Array<double, 21> x = {1, 2, 3};
        std::array<Array<double, 21>, 5> y;
        Array<std::int32_t> start = {27};
        Array<std::int32_t> steps;
        const Array<float, 3> weights = {};
        Array<float, 40, 3> scaled;
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) _exit(2);
        allocations_of_thread = 0;
        const int status = portable::large(large->x, large->sums, large->workspace) |
                           wide::doubles(x, y[0], y[1], y[2], y[3], y[4]) |
                           portable::collatz(start, steps) |
                           sized::scale({37}, large->x, weights, scaled);
        syscall(SYS_exit, status != 0 || allocations_of_thread != 0 || steps[0] != 111);
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(call_alone(), ::testing::ExitedWithCode(0), "");
    EXPECT_GT(allocations_of_thread, 0) << "allocations are counted";
}

void on_new_threads(void* most, int count, void (*task)(void*, int), void* context) {
    *static_cast<int*>(most) = std::max(*static_cast<int*>(most), count);
    std::vector<std::jthread> threads;
    for (int i = 0; i < count; ++i) threads.emplace_back(task, context, i);
}

TEST(Compiled, TheBitsAreTheSameOnAnyThreads) {
    std::vector<Large> calls(3);
    EXPECT_EQ(portable::large(calls[0].x, calls[0].sums, calls[0].workspace), FUSILE_OK);
    std::array<int, 3> most = {};
    {
        std::vector<std::jthread> callers;
        for (const int i : {1, 2}) {
            callers.emplace_back([&, i] {
                portable::large(calls[i].x, calls[i].sums,
                                {calls[i].workspace, {on_new_threads, &most[i], 4 * i - 2}});
            });
        }
    }
    EXPECT_THAT(most, ElementsAre(0, 2, 3)) << "the workspace has room for three";
    for (const Large& call : calls) EXPECT_TRUE(std::ranges::equal(call.sums, calls[0].sums));
}

TEST(Compiled, ACallHasItsOwnFloatModeAndRestoresTheCallers) {
    constexpr unsigned flushing_and_upward = 0xdfc0;
    const Array<float, 2> x = {0x1p-130F, 0x1p-149F};
    Array<float, 2> kept;
    Array<float, 2> flushed;
    const unsigned usual = _mm_getcsr();
    _mm_setcsr(flushing_and_upward);
    wide::halve(x, kept);
    const unsigned afterwards = _mm_getcsr();
    _mm_setcsr(usual);
    wide::halve_and_flush(x, flushed);
    EXPECT_EQ(afterwards, flushing_and_upward);
    EXPECT_THAT(kept.elements, ElementsAre(0x1p-131F, 0));
    EXPECT_THAT(flushed.elements, ElementsAre(0, 0));
}

#ifdef FUSILE_HAS_CUDA
// The second call is captured, and later ones are patched. The last goes into the caller's graph.
TEST(Compiled, CudaReplaysOnTheCallersStreamAndBuffers) {
    namespace cuda = fusile::cuda;
    const cuda::Api api;
    cuda::Context context = nullptr;
    if (!api.start() || !retain_primary_context(api, 0, context)) GTEST_SKIP() << "there is no GPU";
    const cuda::CurrentContext current(api, context);
    cuda::Stream stream = nullptr;
    ASSERT_EQ(api.create_stream(&stream, cuda::non_blocking_stream), cuda::success);
    const cuda::Driver driver(api, context, stream);
    portable::Cuda gpu(stream);
    ASSERT_EQ(gpu.status(), FUSILE_OK);

    Array<float, 33, 70> x;
    Array<float, 70, 19> w;
    Array<float, 33, 19> expected;
    Array<float, 33, 19> result;
    constexpr int calls = 6;
    for (int call = 0; call < calls; ++call) {
        for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i + call));
        for (std::size_t i = 0; i < w.size(); ++i) w[i] = std::cos(static_cast<float>(i * call));
        cuda::Memory buffers[] = {
            {nullptr, sizeof x}, {nullptr, sizeof w}, {nullptr, sizeof result}};
        for (cuda::Memory& memory : buffers)
            ASSERT_TRUE(driver.allocate(memory.bytes, memory.handle));
        ASSERT_TRUE(driver.start_upload(buffers[0], &x) && driver.start_upload(buffers[1], &w));

        const bool captures = call == calls - 1;
        if (captures) api.begin_capture(stream, cuda::relaxed_capture);
        const auto floats = [&](int i) { return static_cast<float*>(buffers[i].handle); };
        EXPECT_EQ(gpu.score(View<float, 33, 70>(floats(0)), View<float, 70, 19>(floats(1)),
                            View<float, 33, 19>(floats(2))),
                  FUSILE_OK);
        if (captures) {
            cuda::Graph graph = nullptr;
            cuda::GraphExec exec = nullptr;
            ASSERT_EQ(api.end_capture(stream, &graph), cuda::success);
            ASSERT_EQ(api.instantiate(&exec, graph, 0), cuda::success);
            ASSERT_EQ(api.launch_graph(exec, stream), cuda::success);
        }
        ASSERT_TRUE(driver.start_download(&result, buffers[2]) && driver.wait());
        ASSERT_EQ(portable::score(x, w, expected), FUSILE_OK);
        EXPECT_THAT(result.elements,
                    ::testing::Pointwise(::testing::FloatNear(1e-4F), expected.elements));
    }
}
#endif

#ifdef FUSILE_HAS_OPENCL
TEST(Compiled, OpenClWorksOnTheCallersQueueAndBuffers) {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    ASSERT_EQ(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), CL_SUCCESS);
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    float values[] = {2, 6};
    const auto buffer = [&](std::size_t bytes) {
        return fusile::BufferView<float, 2>(
            clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, nullptr));
    };
    const auto x = buffer(sizeof values);
    const auto y = buffer(sizeof values);
    wide::OpenCl gpu(queue);
    EXPECT_EQ(gpu.halve(x, y), FUSILE_OK);
    EXPECT_EQ(gpu.halve(x, buffer(4)), FUSILE_VALUE_ERROR);
    clEnqueueReadBuffer(queue, static_cast<cl_mem>(y.handle()), CL_TRUE, 0, sizeof values, values,
                        0, nullptr, nullptr);
    EXPECT_THAT(values, ElementsAre(1, 3));
}
#endif

}  // namespace
