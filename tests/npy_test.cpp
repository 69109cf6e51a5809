// tests/numpy exchanges files with NumPy itself. This has what NumPy no longer writes, or never
// did.
#include <fstream>
#include <string>

#include "base/types/dtype.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace std::string_literals;
using Integers = std::vector<std::int64_t>;

std::string npy(const std::string& dict, const std::string& data, char version = 1) {
    std::string length(version == 1 ? 2 : 4, '\0');
    length[0] = static_cast<char>(dict.size() % 256);
    length[1] = static_cast<char>(dict.size() / 256);
    return "\x93NUMPY"s + version + '\0' + length + dict + data;
}

std::string dict(const std::string& descr, const std::string& shape) {
    return "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
}

std::string host_bytes(const fu::Tensor& tensor) {
    std::string bytes(tensor.nbytes(), '\0');
    tensor.copy_to_host(bytes.data());
    return bytes;
}

class WithFile {
protected:
    const std::filesystem::path& folder() const { return folder_.path(); }
    std::filesystem::path path() const { return folder() / "array.npy"; }

    fu::Tensor load(const std::string& contents) const {
        std::ofstream(path(), std::ios::binary) << contents;
        return fu::load_npy(path());
    }

    fu::Tensor round_trip(const fu::Tensor& tensor) const {
        fu::save_npy(path(), tensor);
        return fu::load_npy(path());
    }

    void expect_refusal(const std::string& contents, std::string_view cause) const {
        EXPECT_ERROR(load(contents), fu::FileError, path().string(), cause);
    }

private:
    fusile::testing::ScratchFolder folder_;
};

class Npy : public fusile::testing::OnEveryDevice, public WithFile {};
class NpyFormat : public testing::Test, public WithFile {};

TEST_P(Npy, EveryDTypeRoundTrips) {
    for (const fu::DType dtype : fu::all_dtypes) {
        if (dtype == fu::float8_e4m3fn) continue;  // the format has no code for it
        const fu::Tensor values = fu::tensor<int>({0, 1, -2, 3, 100, 5}, {2, 3}, fu::Device("cpu"));
        const fu::Tensor saved = values.astype(dtype).to(device());
        const fu::Tensor loaded = round_trip(saved);
        EXPECT_EQ(loaded.dtype(), dtype);
        EXPECT_EQ(loaded.shape(), saved.shape());
        EXPECT_EQ(loaded.device(), device());
        EXPECT_EQ(host_bytes(loaded), host_bytes(saved)) << dtype;
    }
}

TEST_P(Npy, ExtremeShapesRoundTrip) {
    for (const fu::Shape& shape : {fu::Shape{}, {0}, {3, 0, 2}, fu::Shape(fu::max_ndim, 1)}) {
        const fu::Tensor loaded = round_trip(fu::full(shape, 7));
        EXPECT_EQ(loaded.shape(), shape);
        EXPECT_EQ(loaded.to_vector<std::int64_t>(), Integers(loaded.size(), 7));
    }
}

TEST_P(Npy, ViewsSaveTheirLogicalValues) {
    const fu::Tensor x = fu::tensor<std::int64_t>({1, 2, 3, 4, 5, 6}, {2, 3});
    EXPECT_EQ(round_trip(fu::transpose(x)).to_vector<std::int64_t>(), (Integers{1, 4, 2, 5, 3, 6}));
    const fu::Tensor repeated = fu::broadcast_to(fu::slice(x, {{}, {2}}), {2, 2});
    EXPECT_EQ(round_trip(repeated).to_vector<std::int64_t>(), (Integers{3, 3, 6, 6}));
}

TEST_P(Npy, ReadsBigEndianFortranOrder) {
    const fu::Tensor x = load(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                                  "\0\1\0\4\0\2\0\5\0\3\1\6"s));
    EXPECT_EQ(x.shape(), (fu::Shape{2, 3}));
    EXPECT_EQ(x.to_vector<std::int64_t>(), (Integers{1, 2, 3, 4, 5, 262}));
}

TEST_P(Npy, AnyNonZeroByteIsTrue) {
    EXPECT_EQ(fu::sum(load(npy(dict("'|b1'", "(3,)"), "\2\0\xff"s))).item<std::int64_t>(), 2);
}

TEST_P(Npy, ALoadedTensorOutlivesItsFile) {
    const fu::Tensor x = load(npy(dict("'|u1'", "(2,)"), "\1\2"));
    std::filesystem::resize_file(path(), 0);
    EXPECT_EQ(x.to_vector<std::int64_t>(), (Integers{1, 2}));
}

TEST_P(Npy, AFailedSaveKeepsTheOldFile) {
    fu::save_npy(path(), fu::full({}, 7));
    const fu::Tensor x = fu::tensor<int>({1, 9});
    EXPECT_THROW(fu::save_npy(path(), fu::take(x, x)), fu::IndexError);
    EXPECT_EQ(fu::load_npy(path()).item<std::int64_t>(), 7);
}

FUSILE_TEST_ON_EVERY_DEVICE(Npy);

TEST_F(NpyFormat, ReadsEverySpellingOfAHeader) {
    for (const std::string& file : {
             npy(dict("'<u2'", "(1, 2)"), "\1\0\2\0"s, 2),
             npy(dict("'<u2'", "(1, 2)"), "\1\0\2\0"s, 3),
             npy(dict("u'<u2'", "(1L, 2L)"), "\1\0\2\0"s),
             npy(dict("'=u2'", "( 1 , 2 , )"), "\1\0\2\0"s),
             npy(R"({"shape":(1,2),"fortran_order":False,"descr":"u2"})", "\1\0\2\0"s),
         }) {
        const fu::Tensor x = load(file);
        EXPECT_EQ(x.shape(), (fu::Shape{1, 2}));
        EXPECT_EQ(x.to_vector<std::uint16_t>(), (std::vector<std::uint16_t>{1, 2}));
    }
}

TEST_F(NpyFormat, TellsBfloat16FromOpaqueBytes) {
    EXPECT_EQ(load(npy(dict("'<V2'", "()"), "\xc0\x3f")).item<float>(), 1.5F);
    expect_refusal(npy(dict("'|V2'", "()"), "\xc0\x3f"), "opaque bytes");
    expect_refusal(npy(dict("'<V1'", "()"), "a"), "opaque bytes");
}

TEST_F(NpyFormat, RefusesEveryTruncation) {
    const std::string file = npy(dict("'<i4'", "(2,)"), "abcdefgh", 2);
    expect_refusal("", "empty");
    for (std::size_t size = 1; size < file.size(); ++size) {
        expect_refusal(file.substr(0, size), size < 6 ? "not a .npy file" : "truncated");
    }
}

TEST_F(NpyFormat, RefusesAHeaderThatLies) {
    expect_refusal(npy(dict("'<f8'", "(1000000, 1000000)"), "abcdefgh"), "8000000000000 bytes");
    expect_refusal(npy(dict("'<f4'", "(1,)"), "abcdefgh"), "too long");
    expect_refusal(npy(dict("'<f8'", "(4294967296, 4294967296)"), ""), "2^59 elements");
    expect_refusal(npy(dict("'<f8'", "(99999999999999999999,)"), ""), "64-bit integer");
    expect_refusal(npy(dict("'|u1'", "(-1, -1)"), "a"), "negative");
    expect_refusal("\x93NUMPY\2\0\xff\0\0\0{}"s, "truncated inside its header");
    expect_refusal("\x93NUMPY\2\0\xff\xff\xff\xff{}"s, "the limit is 65536");
}

TEST_F(NpyFormat, RefusesAMalformedHeader) {
    expect_refusal(npy(dict("'|u1'", "()"), "a", 4), "version is 4.0");
    expect_refusal(npy("{'descr': '|u1', 'shape': ()}", "a"), "lacks 'fortran_order'");
    expect_refusal(npy("{'shape': (), 'shape': ()}", "a"), "repeated key 'shape'");
    expect_refusal(npy("{'fortran_order': 1}", "a"), "True or False");
    expect_refusal(npy("{'descr': '|u1", "a"), "expected a string");
    expect_refusal(npy(dict("''", "()"), "a"), "unknown type");
    expect_refusal(npy(dict("'|u1'", "(1.0,)"), "a"), "malformed");
    expect_refusal(npy(dict("'|u1'", "()") + "x", "a"), "malformed");
}

TEST_F(NpyFormat, NamesAPathThatItCannotUse) {
    EXPECT_ERROR(fu::load_npy(path()), fu::FileError, path().string(), "No such file");
    EXPECT_ERROR(fu::load_npy(folder()), fu::FileError, folder().string(), "folder");
    EXPECT_ERROR(fu::save_npy(folder() / "missing" / "x.npy", fu::ones({})), fu::FileError,
                 "missing/x.npy", "No such file");
}

}  // namespace
