// What compiled graphs and the JIT ask of the driver, on its stand-in.

#include <vector>

#include <gtest/gtest.h>
#include <portable.h>

#include <fusile/fusile.hpp>

#include "aot/allocations.hpp"
#include "stand_in.hpp"

namespace fusile {
namespace {

TEST(CompiledOnCuda, ReplaysAGraphAndAllocatesNothing) {
    CudaStandIn& gpu = cuda_stand_in() = {};
    portable_cuda* session = nullptr;
    ASSERT_EQ(portable_cuda_open(nullptr, &session), FUSILE_OK);
    int replayed_graphs = 0;
    for (int number = 0; portable_graphs[number].name != nullptr; ++number) {
        std::vector<void*> buffers;
        for (int i = 0; i < portable_graphs[number].parameter_count; ++i)
            buffers.push_back(reinterpret_cast<void*>(std::uintptr_t{1000} * (i + 1) << 20));
        std::uint64_t digests[3] = {};
        allocations_of_thread = gpu.graph_launches = 0;
        for (std::uint64_t& digest : digests) {
            gpu.digest = 0;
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

}  // namespace
}  // namespace fusile
