// tests/numpy exchanges files with other libraries. This has what only C++ can ask for.
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

TEST(Files, LoadTheirOtherMembersBesideOneOfAnUnknownDType) {
    const std::string header = R"({"w":{"dtype":"F8_E8M0","shape":[3],"data_offsets":[0,3]},)"
                               R"("b":{"dtype":"U8","shape":[2],"data_offsets":[3,5]}})";
    std::istringstream file(static_cast<char>(header.size()) + "\0\0\0\0\0\0\0"s + header +
                            "www\4\5");
    const NamedTensors tensors = load_from(file);
    EXPECT_THAT(tensors.at("b").to_vector<int>(), ElementsAre(4, 5));
    EXPECT_EQ(why_unreadable(tensors.at("b")), std::nullopt);
    EXPECT_EQ(why_unreadable(Tensor()), std::nullopt);

    const Tensor& w = tensors.at("w");
    EXPECT_FALSE(w.has_value());
    EXPECT_THAT(why_unreadable(w), ::testing::Optional(::testing::HasSubstr("F8_E8M0")));
    EXPECT_ERROR(w.shape(), FileError, "'w'", "F8_E8M0");
    EXPECT_ERROR(w + 1, FileError, "'w'", "F8_E8M0");
    EXPECT_ERROR(sum(w), FileError, "'w'", "F8_E8M0");
    const ScratchFolder folder;
    EXPECT_ERROR(save(folder.path() / "copy.npz", tensors), FileError, "F8_E8M0");
    EXPECT_ERROR(save(folder.path() / "copy.safetensors", tensors), FileError, "F8_E8M0");
    EXPECT_THAT(folder.files(), ::testing::IsEmpty());
}

TEST(Files, GoThroughStreamsInEveryFormat) {
    const Tensor x = tensor<int>({1, 2, 3});
    for (const FileFormat format : {FileFormat::npy, FileFormat::npz, FileFormat::safetensors}) {
        const std::string name = format == FileFormat::npy ? "" : "x";
        std::stringstream stream;
        stream << "before";
        save_to(stream, format, {{name, x}});
        stream.ignore(6);
        EXPECT_THAT(load_from(stream).at(name).to_vector<int>(), ElementsAre(1, 2, 3));
        EXPECT_ERROR(load_from(stream), FileError, "stream", "at its end");
    }
}

TEST(Files, NameAStreamThatHasFailed) {
    const ScratchFolder folder;
    std::fstream missing(folder.path() / "no" / "file");
    EXPECT_ERROR(load_from(missing), FileError, "not open");
    EXPECT_ERROR(save_to(missing, FileFormat::npy, {{"", ones({1})}}), FileError, "not open");
}

}  // namespace
}  // namespace fusile::testing
