// Opening GPUs of several ages on the driver's stand-in, where NVRTC 13 is installed.

#include <cstdlib>
#include <iostream>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

#include "stand_in.hpp"

namespace fusile {
namespace {

// A process opens a device once, so each trial has its own. It prints how it ended.
void expect_ending(const CudaStandIn& gpu, const char* cuda_home, const char* pattern) {
    const auto run_a_kernel = [&] {
        cuda_stand_in() = gpu;
        setenv("CUDA_HOME", cuda_home, 1);
        setenv("FUSILE_CACHE_MAX_BYTES", "0", 1);
        try {
            eval(arange(5) + 1);
            std::cerr << (cuda_stand_in().has_loaded_ptx ? "ran PTX" : "ran a cubin");
        } catch (const Error& error) {
            std::cerr << error.what();
        }
        std::_Exit(0);
    };
    setenv("FUSILE_DEVICE", "cuda", 1);
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(run_a_kernel(), ::testing::ExitedWithCode(0), pattern);
}

TEST(CudaOpening, CompilesACubinForAGpuThatNvrtcKnows) { expect_ending({}, "", "ran a cubin"); }

TEST(CudaOpening, GivesPtxToAGpuThatIsNewerThanNvrtc) {
    expect_ending({.capability = 250}, "", "ran PTX");
}

TEST(CudaOpening, SaysWhyAGpuIsUnavailable) {
    expect_ending({.capability = 70}, "", "cannot open.*NVRTC 13.. no longer compiles for sm_70");
    expect_ending({.driver_version = 12080}, "", "cannot open.*too new for the driver.*CUDA 12.8");
    expect_ending({.compute_mode = 2}, "", "cannot open.*compute mode prohibits");
}

TEST(CudaOpening, TakesTheNvrtcOfCudaHomeIfThatSuitsTheGpu) {
    expect_ending({}, FUSILE_OLD_TOOLKIT, "stand-in for NVRTC 12");
    expect_ending({.driver_version = 12080, .capability = 70}, FUSILE_OLD_TOOLKIT,
                  "stand-in for NVRTC 12");
}

TEST(CudaOpening, CreatesAContextOnlyForAGpuThatIsUsed) {
    const Device gpu("cuda");
    EXPECT_EQ(std::ranges::count(devices(), gpu), 1);
    EXPECT_EQ(cuda_stand_in().retained_contexts, 0);
    eval(tensor<float>({1, 2}, {2}, gpu) + 1);
    EXPECT_EQ(cuda_stand_in().retained_contexts, 1);
}

}  // namespace
}  // namespace fusile
