// FUSILE_TEST_SEEDS="first count" runs other programs, or more of them.
#include <atomic>
#include <sstream>
#include <thread>

#include "core/host.hpp"
#include "core/thread_pool.hpp"
#include "support/devices.hpp"
#include "support/random_program.hpp"

namespace fusile::testing {
namespace {

// Drivers that compile for the CPU take about half a second a kernel.
unsigned default_seed_count(Device device) {
    const auto mentions = [&](const char* name) {
        return device.description().find(name) != std::string::npos;
    };
    return mentions("Portable Computing Language") || mentions("llvmpipe") ? 30 : 300;
}

void expect_right(unsigned seed, Device device, bool fuse) {
    const OptionsScope scope({.fuse = fuse});
    std::string text;
    try {
        const RandomProgram program = random_program(seed, device);
        text = program.text;
        eval(program.tensors());
        for (const auto& [tensor, expected, tolerance] : program.outputs) {
            EXPECT_TRUE(reference::matches(tensor, expected, tolerance)) << "seed " << seed << '\n'
                                                                         << text;
        }
    } catch (const Error& error) {
        ADD_FAILURE() << error.what() << "\nseed " << seed << '\n' << text;
    }
}

void expect_all_right(Device device, bool fuse) {
    unsigned first = 0;
    unsigned count = default_seed_count(device);
    if (const auto seeds = os::environment("FUSILE_TEST_SEEDS"))
        std::istringstream(*seeds) >> first >> count;
    // Side by side, because a GPU's compiler takes most of the time.
    std::vector<std::jthread> threads;
    std::atomic<unsigned> next = first;
    for (int thread = 0; thread < os::thread_count(); ++thread) {
        threads.emplace_back([&] {
            for (unsigned seed = next++; seed < first + count; seed = next++)
                expect_right(seed, device, fuse);
        });
    }
}

using RandomPrograms = OnEveryDevice;

TEST_P(RandomPrograms, AgreeWithTheReferenceFused) { expect_all_right(device(), true); }
TEST_P(RandomPrograms, AgreeWithTheReferenceOpByOp) { expect_all_right(device(), false); }

FUSILE_TEST_ON_EVERY_DEVICE(RandomPrograms);

}  // namespace
}  // namespace fusile::testing
