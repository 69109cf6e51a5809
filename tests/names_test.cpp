// A user's names are only ever text.
#include <fstream>
#include <iterator>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/os/host.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using KernelNames = OnEveryDevice;

TEST_P(KernelNames, ReachNoSourceOrPathAndStayWholeInReports) {
    using namespace std::string_literals;
    using ::testing::HasSubstr;
    const std::string name = "../../a */ b\"\n#error {0} %s \\ größe\0"s + std::string(5000, 'x');
    const auto doubled = kernel(name, [](InOut<int> x) { x[global_id()] *= 2; });
    const ScratchFolder folder;
    const auto given = os::environment("FUSILE_SOURCE_DIR");
    setenv("FUSILE_SOURCE_DIR", (folder.path() / "sources").c_str(), 1);
    Tensor x = tensor<int>({21});
    const Profile found = profile([&] {
        doubled.launch(threads(1, {.group = 1}), x);
        EXPECT_EQ(x.item<int>(), 42);
    });
    setenv("FUSILE_SOURCE_DIR", given.value_or("").c_str(), 1);

    ASSERT_THAT(folder.files(), ::testing::Not(::testing::IsEmpty()));
    for (const std::filesystem::path& path : folder.files()) {
        EXPECT_EQ(path.parent_path().parent_path(), folder.path() / "sources");
        EXPECT_THAT(path.filename().string(), ::testing::MatchesRegex("[A-Za-z0-9_]{1,120}"));
        std::ifstream file(path);
        EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}),
                    ::testing::Not(HasSubstr("#error")));
    }
    save_chrome_trace(folder.path() / "trace.json", found);
    const auto trace = nlohmann::json::parse(std::ifstream(folder.path() / "trace.json"));
    EXPECT_EQ(trace.at("traceEvents").back().at("name"), name);
    EXPECT_ERROR(doubled.launch(threads(1, {.group = 1 << 20}), x), Error, "#error {0} %s");
}

FUSILE_TEST_ON_EVERY_DEVICE(KernelNames);

TEST(KernelNamesInTraces, NeedNotBeUnicode) {
    const ScratchFolder folder;
    save_chrome_trace(
        folder.path() / "trace.json",
        {.launches = {{"caf\xe9", "", "cpu", 0, 1e-6, 1}}, .peak_bandwidth = {{"cpu", 1}}});
    const auto trace = nlohmann::json::parse(std::ifstream(folder.path() / "trace.json"));
    EXPECT_EQ(trace.at("traceEvents").back().at("name"), "caf\uFFFD");
}

}  // namespace
}  // namespace fusile::testing
