// How commands become CUDA graphs, on a stand-in for the driver. Whichever way a run goes, the GPU
// must get the same work as from launching the commands one by one.

#include "runtime/cuda/recording.hpp"

#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "aot/allocations.hpp"
#include "stand_in.hpp"

namespace fusile::cuda {
namespace {

void* address(std::uintptr_t number) { return reinterpret_cast<void*>(number << 20); }

struct Inputs {
    std::int64_t length = 100;
    std::uintptr_t buffer = 1;
    std::uint64_t scalar = 0;
    bool has_library = false;
};

class Recordings : public ::testing::Test {
protected:
    static constexpr std::size_t count = 90;
    static constexpr Capacity capacity = {count, 3 * count, 2 * count, count};

    void SetUp() override {
        gpu = {};
        ASSERT_TRUE(api.start());
        for (Kernel& kernel : kernels) ASSERT_TRUE(driver.load({"4 parameters", "code"}, kernel));
        ASSERT_TRUE(recording.reserve(capacity) && list.reset(capacity));
    }

    void TearDown() override {
        recording.destroy(api);
        EXPECT_EQ(gpu.live_graphs, 0);
        EXPECT_EQ(gpu.live_streams, 0);
    }

    // Like a transformer's: each grid and each kernel's first argument follow from the length.
    void gather(const Inputs& inputs) {
        list.clear();
        for (std::size_t i = 0; i < count; ++i) {
            const Memory buffers[] = {{address(10 + i), inputs.length},
                                      {address(i < 2 ? inputs.buffer : 9 + i), inputs.length}};
            const std::uint64_t arguments[] = {static_cast<std::uint64_t>(inputs.length),
                                               i == 5 ? inputs.scalar : 0};
            const runtime::LibraryCall call =
                runtime::MatmulCall{.rows = inputs.length, .left = {}, .right = {}};
            Command command{.kernel = &kernels[i % 3],
                            .groups = inputs.length,
                            .buffers = buffers,
                            .arguments = arguments};
            if (i == 0) command = {.kind = Command::Kind::copy, .buffers = buffers};
            if (i == 40) command = {.kind = Command::Kind::clear, .buffers = {buffers, 1}};
            if (i % 10 == 1 && inputs.has_library)
                command = {.kind = Command::Kind::call, .call = &call, .buffers = buffers};
            ASSERT_TRUE(list.push_back(command));
        }
    }

    // Leaves the counts of this one run in `gpu`.
    void run(const Inputs& inputs, Stream stream = nullptr) {
        gather(inputs);
        const auto start_call = [&](const Command& command, Stream own) {
            const std::int64_t rows = std::get<runtime::MatmulCall>(*command.call).rows;
            const Memory input = {command.buffers[1].handle, rows};
            Driver(api, nullptr, own).clear(input);
            return Driver(api, nullptr, own).copy(command.buffers[0], input);
        };
        const auto start_counting = [&] {
            gpu = {.live_graphs = gpu.live_graphs,
                   .live_streams = gpu.live_streams,
                   .spoils_captures = gpu.spoils_captures};
        };
        start_counting();
        ASSERT_TRUE(start(driver, list.commands(), start_call));
        const std::uint64_t expected = gpu.digest;
        start_counting();
        const auto result = recording.replay({api, nullptr, stream}, list.commands(), start_call);
        ASSERT_TRUE(result ? *result : start(driver, list.commands(), start_call));
        ASSERT_EQ(gpu.digest, expected);
    }

    void settle(const Inputs& inputs) {
        for (int i = 0; i < 40; ++i) run(inputs);
    }

    bool was_one_ready_graph() const {
        return gpu.graph_launches == 1 && gpu.plain_launches + gpu.captures + gpu.patches == 0;
    }

    CudaStandIn& gpu = cuda_stand_in();
    Api api;
    Driver driver{api, nullptr, nullptr};
    Kernel kernels[3];
    CommandList list;
    Recording recording;
};

TEST_F(Recordings, CaptureTheSecondRunAndPatchOnlyWhatChanges) {
    run({});
    EXPECT_EQ(gpu.captures, 0);
    run({});
    EXPECT_EQ(gpu.captures, 1);
    run({});
    EXPECT_TRUE(was_one_ready_graph());
    run({.buffer = 2, .scalar = 7});
    EXPECT_EQ(gpu.patches, 3);
    EXPECT_EQ(gpu.graph_launches, 1);
    EXPECT_EQ(gpu.captures, 0);
}

TEST_F(Recordings, StartANewSizeAfterAFewPatchesAndWithNoCapture) {
    run({.length = 512});
    run({.length = 511});
    for (std::int64_t length = 1; length < 511; ++length) {
        run({.length = length});
        ASSERT_EQ(gpu.captures + gpu.plain_launches, 0);
        ASSERT_LE(gpu.patches_before_first_launch, 8);
        ASSERT_LE(gpu.graph_launches, 4);
    }
}

// The stand-in lets a fill grow only to four times its first size.
TEST_F(Recordings, SeldomCaptureAgainWhenAPatchIsRefused) {
    int captures = 0;
    for (std::int64_t length = 1; length <= 200; ++length) {
        run({.length = length});
        captures += gpu.captures;
        if (length > 1) {
            ASSERT_GE(gpu.graph_launches, 2);
        }
    }
    EXPECT_EQ(gpu.plain_launches, 0);
    EXPECT_LE(captures, 6);
}

TEST_F(Recordings, KeepALoopsGraphWhateverComesBetween) {
    for (const bool has_library : {false, true}) {
        const Inputs steady = {.length = 1000, .has_library = has_library};
        settle(steady);
        for (std::int64_t length = 1; length <= 100; ++length) {
            // Some come often enough to fill the cache.
            for (int i = 0; i < (length % 2 == 0 ? 20 : 1); ++i)
                run({.length = length, .has_library = has_library});
            run(steady);
            ASSERT_TRUE(was_one_ready_graph()) << length;
        }
    }
}

TEST_F(Recordings, StopCapturingInACycleOfMoreSizesThanGraphs) {
    int late_captures = 0;
    for (int pass = 0; pass < 60; ++pass) {
        for (std::int64_t length = 100; length < 130; ++length) {
            run({.length = length});
            if (pass >= 20) late_captures += gpu.captures;
        }
    }
    EXPECT_EQ(late_captures, 0);
    settle({.length = 200});
    EXPECT_TRUE(was_one_ready_graph()) << "a new loop takes the place of an old one";
}

TEST_F(Recordings, HaveAGraphForEachAddressThatALibrarySees) {
    for (std::uintptr_t i = 0; i < 10; ++i) {
        run({.buffer = 1 + i % 2, .has_library = true});
        EXPECT_EQ(was_one_ready_graph(), i >= 4);
    }
}

TEST_F(Recordings, LeaveAStreamThatTheProgramIsCapturing) {
    settle({});
    Stream stream = nullptr;
    Graph graph = nullptr;
    api.create_stream(&stream, non_blocking_stream);
    api.begin_capture(stream, relaxed_capture);
    run({}, stream);
    EXPECT_EQ(gpu.plain_launches, count);
    api.end_capture(stream, &graph);
    api.destroy_graph(graph);
    api.destroy_stream(stream);
}

TEST_F(Recordings, GiveUpWhereCapturesFail) {
    gpu.spoils_captures = true;
    settle({});
    EXPECT_EQ(gpu.captures, 0);
    EXPECT_EQ(gpu.plain_launches, count);
}

TEST_F(Recordings, DoTheSameWorkInAnyOrderOfRunsAndAllocateNothing) {
    std::mt19937 random(1);
    allocations_of_thread = 0;
    int graph_launches = 0;
    for (int i = 0; i < 3000 && !HasFailure(); ++i) {
        gpu.spoils_captures = random() % 20 == 0;
        run({.length = static_cast<std::int64_t>(1 + random() % (i % 2 == 0 ? 4 : 500)),
             .buffer = 1 + random() % 2,
             .scalar = random() % 2,
             .has_library = i / 500 % 2 == 1});
        graph_launches += gpu.graph_launches;
    }
    EXPECT_EQ(allocations_of_thread, 0);
    EXPECT_GT(graph_launches, 2000);
}

}  // namespace
}  // namespace fusile::cuda
