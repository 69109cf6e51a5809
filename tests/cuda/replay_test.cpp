// What compiled graphs and the JIT ask of the driver, on its stand-in.

#include <algorithm>
#include <vector>

#include <gtest/gtest.h>
#include <portable.h>
#include <sized.h>

#include <fusile/fusile.hpp>

#include "aot/allocations.hpp"
#include "stand_in.hpp"

namespace fusile {
namespace {

// Far apart. Nothing reads them.
std::vector<void*> buffers_for(const fusile_graph& graph) {
    std::vector<void*> buffers;
    for (int i = 0; i < graph.parameter_count; ++i)
        buffers.push_back(reinterpret_cast<void*>(std::uintptr_t{1U + i} << 40));
    return buffers;
}

TEST(CompiledOnCuda, ReplaysAGraphAndAllocatesNothing) {
    CudaStandIn& gpu = cuda_stand_in() = {};
    portable_cuda* session = nullptr;
    ASSERT_EQ(portable_cuda_open(nullptr, &session), FUSILE_OK);
    int replayed_graphs = 0;
    for (int number = 0; portable_graphs[number].name != nullptr; ++number) {
        const std::vector<void*> buffers = buffers_for(portable_graphs[number]);
        std::uint64_t digests[3] = {};
        allocations_of_thread = gpu.graph_launches = 0;
        for (std::uint64_t& digest : digests) {
            gpu.digest = 0;
            gpu.conditions = 0b1'0111'0101;
            ASSERT_EQ(portable_cuda_run(session, number, buffers.data()), FUSILE_OK);
            digest = gpu.digest;
        }
        EXPECT_EQ(allocations_of_thread, 0) << portable_graphs[number].name;
        EXPECT_EQ(digests[1], digests[0]) << portable_graphs[number].name;
        EXPECT_EQ(digests[2], digests[0]) << portable_graphs[number].name;
        replayed_graphs += gpu.graph_launches > 0 ? 1 : 0;
    }
    EXPECT_GT(replayed_graphs, 2);
    portable_cuda_close(session);
    EXPECT_EQ(gpu.live_graphs, 0);
}

TEST(CompiledOnCuda, LeavesConditionsToTheGpuIfItsDriverCan) {
    const auto collatz = [](const fusile_graph& graph) {
        return graph.name == std::string("collatz");
    };
    int number = 0;
    while (!collatz(portable_graphs[number])) ++number;
    const std::vector<void*> buffers = buffers_for(portable_graphs[number]);
    for (const bool can : {true, false}) {
        CudaStandIn& gpu = cuda_stand_in() = {.has_conditional_nodes = can};
        portable_cuda* session = nullptr;
        ASSERT_EQ(portable_cuda_open(nullptr, &session), FUSILE_OK);
        std::uint64_t digests[6] = {};
        for (std::uint64_t& digest : digests) {
            gpu.digest = gpu.downloads = 0;
            gpu.conditions = 0b111'0101;
            ASSERT_EQ(portable_cuda_run(session, number, buffers.data()), FUSILE_OK);
            digest = gpu.digest;
            EXPECT_EQ(digest, digests[0]);
        }
        EXPECT_EQ(gpu.downloads == 0, can);
        portable_cuda_close(session);
        EXPECT_EQ(gpu.live_graphs + gpu.live_streams, 0);
    }
    cuda_stand_in() = {};
}

TEST(CompiledOnCuda, DoesTheSameWorkAtEachSizeWhicheverWayItGoes) {
    CudaStandIn& gpu = cuda_stand_in();
    sized_cuda* session = nullptr;
    ASSERT_EQ(sized_cuda_open(nullptr, &session), FUSILE_OK);
    for (int number = 0; sized_graphs[number].name != nullptr; ++number) {
        const fusile_graph& graph = sized_graphs[number];
        std::vector<std::int64_t> sizes(graph.size_count);
        std::vector<void*> buffers = buffers_for(graph);
        buffers.push_back(sizes.data());
        std::uint64_t digests[50] = {};
        allocations_of_thread = 0;
        for (int pass = 0; pass < 20; ++pass) {
            for (int step = 0; step < 50; ++step) {
                for (int i = 0; i < graph.size_count; ++i)
                    sizes[i] = std::min(graph.sizes[i].min + step * step / 4, graph.sizes[i].max);
                gpu.digest = 0;
                ASSERT_EQ(sized_cuda_run(session, number, buffers.data()), FUSILE_OK) << graph.name;
                if (pass == 0) digests[step] = gpu.digest;
                ASSERT_EQ(gpu.digest, digests[step]) << graph.name;
            }
        }
        EXPECT_EQ(allocations_of_thread, 0) << graph.name;
    }
    sized_cuda_close(session);
}

// Thirty kernels, since nothing is fused.
Tensor long_chain(const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < 15; ++i) y = y * x + x;
    return y;
}

TEST(JitOnCuda, ReplaysOneGraph) {
    const OptionsScope scope({.fuse = false});
    CudaStandIn& gpu = cuda_stand_in();
    const Tensor x = tensor(std::vector<float>(1000), {1000}, Device("cuda"));
    const auto chain = jit(long_chain);
    for (int call = 0; call < 4; ++call) eval(chain(x));
    gpu.plain_launches = gpu.graph_launches = gpu.captures = 0;
    for (int call = 0; call < 10; ++call) eval(chain(x));
    EXPECT_EQ(gpu.graph_launches, 10);
    EXPECT_EQ(gpu.plain_launches + gpu.captures, 0);
}

TEST(JitOnCuda, RunsNewLengthsOfAGraphWithNoCapture) {
    const OptionsScope scope({.fuse = false});
    CudaStandIn& gpu = cuda_stand_in();
    const Graph graph =
        export_graph(long_chain, Spec{{Dim("length", {.max = 512}), 1024}, float32});
    int replayed = 0;
    gpu.captures = 0;
    for (std::int64_t length = 300; length < 400; ++length) {
        const Tensor x = tensor(std::vector<float>(length * 1024), {length, 1024}, Device("cuda"));
        gpu.plain_launches = 0;
        eval(graph({x}));
        replayed += gpu.plain_launches == 0 ? 1 : 0;
    }
    EXPECT_GE(replayed, 95);
    EXPECT_LE(gpu.captures, 8);
}

TEST(JitOnCuda, CapturesTheLibrarysProducts) {
    CudaStandIn& gpu = cuda_stand_in();
    const Tensor x = tensor(std::vector<float>(64 * 64), {64, 64}, Device("cuda"));
    const auto cube = jit([](const Tensor& a) { return matmul(matmul(a, a) + 1, a) * 2; });
    std::uint64_t digests[8] = {};
    for (std::uint64_t& digest : digests) {
        gpu.digest = gpu.plain_launches = gpu.graph_launches = 0;
        eval(cube(x));
        digest = gpu.digest;
    }
    EXPECT_EQ(gpu.last_product_elements, 64 * 64);
    EXPECT_EQ(gpu.graph_launches, 1);
    EXPECT_EQ(gpu.plain_launches, 0);
    EXPECT_EQ(digests[7], digests[0]);
}

}  // namespace
}  // namespace fusile
