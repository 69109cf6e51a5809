#include <fstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using ::testing::HasSubstr;

using Profiles = OnEveryDevice;

TEST_P(Profiles, HaveEachLaunchInOrder) {
    const Tensor x = tensor(std::vector<float>(1000, 2));
    const auto replayed = jit([](const Tensor& y) { return y * y; });
    for (int call = 0; call < 3; ++call) eval(replayed(x));
    const std::string name = explain(x + 1).kernels[0].name;

    const Profile found = profile([&] {
        eval(x + 1);
        EXPECT_EQ(replayed(x).to_vector<float>(), std::vector<float>(1000, 4));
    });
    ASSERT_EQ(found.launches.size(), 2);
    EXPECT_EQ(found.launches[0].name, name);
    EXPECT_EQ(found.launches[0].start_seconds, 0);
    EXPECT_GT(found.launches[1].start_seconds, 0);
    for (const KernelTiming& launch : found.launches) {
        EXPECT_EQ(launch.bytes, 8000);
        EXPECT_EQ(launch.device, device().name());
        EXPECT_GT(launch.seconds, 0);
    }
    EXPECT_GT(found.peak_bandwidth.at(device().name()), 0);
}

FUSILE_TEST_ON_EVERY_DEVICE(Profiles);

const Profile example = {.launches = {{"quick", "", "cpu", 0, 1e-6, 1000},
                                      {"a \"slow\"\n one", "", "cpu", 2e-6, 4e-6, 2000},
                                      {"quick", "", "cpu", 7e-6, 3e-6, 1000},
                                      {"slowest", "", "cpu", 1e-5, 8e-6, 2000, 28000, "a.cpp:3"}},
                         .peak_bandwidth = {{"cpu", 1e9}}};

TEST(ProfileReports, TheTableSumsEachKernel) {
    EXPECT_THAT(
        to_string(example),
        ::testing::ContainsRegex(
            " 8.0 +50.0% +1 .* 25% +3.5 +slowest at a.cpp:3.* 4.0 +25.0% +2 +2.0 .* 50% +quick"));
    EXPECT_THAT(to_string(profile([] {})), HasSubstr("nothing was evaluated"));
}

TEST(ProfileReports, TheTraceKeepsNamesAndTimes) {
    const ScratchFolder folder;
    save_chrome_trace(folder.path() / "trace.json", example);
    const nlohmann::json trace = nlohmann::json::parse(std::ifstream(folder.path() / "trace.json"));
    std::vector<nlohmann::json> spans;
    for (const nlohmann::json& event : trace.at("traceEvents")) {
        if (event.at("ph") == "X") spans.push_back(event);
    }
    ASSERT_EQ(spans.size(), 4);
    EXPECT_EQ(spans[1].at("name"), example.launches[1].name);
    EXPECT_DOUBLE_EQ(spans[1].at("ts"), 2);
    EXPECT_DOUBLE_EQ(spans[1].at("dur"), 4);
    EXPECT_ERROR(save_chrome_trace(folder.path() / "missing/trace.json", example), FileError,
                 "missing");
}

TEST(ProfileReports, AnExceptionEndsTheProfile) {
    EXPECT_THROW(profile([] { throw ValueError("stop"); }), ValueError);
    EXPECT_EQ(profile([] { eval(tensor<float>({1, 2}) + 1); }).launches.size(), 1);
}

}  // namespace
}  // namespace fusile::testing
