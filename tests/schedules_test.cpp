// The schedules that only some shapes get. Each test first shows that its shapes reach them.
#include <cmath>
#include <limits>
#include <numeric>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::HasSubstr;
using ::testing::PrintToString;

constexpr float infinity = std::numeric_limits<float>::infinity();

class Schedules : public OnEveryDevice {
protected:
    ref::Array random(const Shape& shape, DType dtype = float32) {
        return ref::random_integers(generator_, dtype, shape, -9, 9);
    }

    static bool is_like(std::string_view backend) { return GetParam().ends_with(backend); }

private:
    std::mt19937 generator_{3};
};

TEST_P(Schedules, OddRowsAreRightAtEveryAlignment) {
    for (const DType dtype : {float32, bfloat16}) {
        for (const std::int64_t length : {515, 20'003}) {
            const ref::Array values =
                random({is_interpreted() && length > 515 ? 3 : 9, length}, dtype);
            const Tensor x = ref::upload(values);
            const ref::Array maxima = ref::reduce("max", values, {1}, true);
            if (is_like("cuda")) {
                EXPECT_THAT(to_string(explain(softmax(x))), HasSubstr("elements an access"));
            }
            EXPECT_TRUE(
                ref::matches(x - max(x, 1, keepdims), ref::binary("subtract", values, maxima)));
            EXPECT_TRUE(ref::matches(argmax(x, 1), ref::reduce("argmax", values, {1}, false)));
            EXPECT_TRUE(ref::matches(softmax(x), ref::softmax(values, {1}),
                                     dtype == float32 ? 1e-6 : 1e-3));
            const ref::Array later = ref::stride(values, 1, 2, 1, length - 2);
            EXPECT_TRUE(ref::matches(sum(slice(x, {{}, {2}}).astype(float32), 1),
                                     ref::reduce("sum", ref::astype(later, float32), {1}, false)));
        }
    }
}

TEST_P(Schedules, RowsAndColumnsAreSummedInOnePass) {
    const std::int64_t rows = !is_interpreted() ? 30'001 : GetParam() == "check" ? 801 : 101;
    for (const std::int64_t length : {72, 131}) {
        const ref::Array values = random({rows, length});
        const Tensor x = ref::upload(values);
        const Tensor shifted = x - max(x, 1, keepdims);
        const std::vector<Tensor> results = {shifted, sum(shifted, 0), min(x, 0)};
        if (GetParam() == "cpu" || GetParam() == "check") {
            EXPECT_THAT(explain(results).kernels[0].layout, HasSubstr("columns summed"));
        }
        eval(results);
        const ref::Array wanted =
            ref::binary("subtract", values, ref::reduce("max", values, {1}, true));
        EXPECT_TRUE(ref::matches(results[0], wanted));
        EXPECT_TRUE(ref::matches(results[1], ref::reduce("sum", wanted, {0}, false)));
        EXPECT_TRUE(ref::matches(results[2], ref::reduce("min", values, {0}, false)));
    }
}

TEST_P(Schedules, ManyLongRowsAreEachTakenOnce) {
    const ref::Array whole = random({9, 133, 300});
    const ref::Array values = ref::stride(whole, 1, 2, 1, 131);
    const Tensor x = slice(ref::upload(whole), {{}, {2}});
    const ref::Array sums = ref::reduce("sum", values, {2}, false);
    if (GetParam() == "check:cpu") {
        EXPECT_THAT(to_string(explain(sum(x, 2))), HasSubstr("rows at once"));
    }
    EXPECT_TRUE(ref::matches(sum(x, 2), sums));
    EXPECT_TRUE(ref::matches(argmax(x, 2), ref::reduce("argmax", values, {2}, false)));
    EXPECT_TRUE(ref::matches(index_add(ref::upload(sums), arange(9), sum(x, 2), 0),
                             ref::binary("add", sums, sums)));
}

TEST_P(Schedules, ManyShortRows) {
    for (const std::int64_t length : {5, 9, 10, 13, 16, 24, 31}) {
        const ref::Array values =
            random({length > 16 && GetParam() == "cpu" ? 16'391 : 1031, length});
        const Tensor x = ref::upload(values);
        EXPECT_TRUE(ref::matches(softmax(x), ref::softmax(values, {1}), 1e-6)) << length;
        EXPECT_TRUE(ref::matches(argmin(x, 1), ref::reduce("argmin", values, {1}, false)))
            << length;
    }
}

TEST_P(Schedules, LongFormulasReachTheEndsOfOddRows) {
    for (const DType dtype : {float32, float16, float64}) {
        if (!supports(device(), dtype, true)) continue;
        const ref::Array values = random({3, 1100 + 37}, dtype);
        const ref::Array bias = random({1100 + 37}, dtype);
        const ref::Array column = random({3, 1}, dtype);
        const Tensor sum = ref::upload(values) + ref::upload(bias) + ref::upload(column);
        const ref::Array expected = ref::binary("add", ref::binary("add", values, bias), column);
        EXPECT_TRUE(ref::matches(erf(sin(sum)), ref::unary("erf", ref::unary("sin", expected)),
                                 dtype == float16 ? 2e-3 : 1e-6));
    }
}

TEST_P(Schedules, TransposedTilesHaveRaggedEdges) {
    for (const DType dtype : {float32, float16, int8}) {
        for (const Shape& shape : {Shape{1, 67, 301}, Shape{2, 48, 35}}) {
            const ref::Array a = random(shape, dtype);
            const ref::Array transposed = ref::permute_dims(a, {0, 2, 1});
            const ref::Array b = random(transposed.shape, dtype);
            EXPECT_TRUE(ref::matches(matrix_transpose(ref::upload(a)) + ref::upload(b),
                                     ref::binary("add", transposed, b)))
                << dtype << PrintToString(shape);
        }
    }
}

TEST_P(Schedules, ARunningMaxKeepsTheSpecialValues) {
    const std::int64_t length = is_interpreted() ? 17'001 : 300'001;
    std::vector<float> values(5 * length, -infinity);
    const auto row = [&](int number) { return std::span(values).subspan(number * length, length); };
    std::iota(row(1).begin(), row(1).end(), 0.0F);
    row(2)[length - 2] = row(2)[length / 2] = -1e4F;
    row(3)[7] = row(3)[length / 2] = infinity;
    row(4)[length / 3] = std::numeric_limits<float>::quiet_NaN();
    const Tensor x = tensor(values, {5, length});
    const std::vector<float> found = logsumexp(x, 1).to_vector<float>();
    EXPECT_FLOAT_EQ(found[1], static_cast<float>(length - 1) - std::log1p(-std::exp(-1.0F)));
    EXPECT_FLOAT_EQ(found[2], -1e4F + std::log(2.0F));
    EXPECT_EQ(take(take(softmax(x), 2, 0), -2, 0).item<float>(), 0.5);
    if (!is_ieee(device())) return;
    EXPECT_EQ(found[0], -infinity);
    EXPECT_EQ(found[3], infinity);
    EXPECT_TRUE(std::isnan(found[4]));
}

TEST_P(Schedules, LongScansAreExactAndRepeat) {
    const std::int64_t length = is_interpreted() ? 45'003 : 5'000'003;
    const std::vector<std::int32_t> values =
        ref::upload(random({length}, int32)).to_vector<std::int32_t>();
    std::vector<float> wanted(length);
    std::inclusive_scan(values.begin(), values.end(), wanted.begin());
    const Tensor x = tensor(values);
    if (is_like("cuda")) {
        EXPECT_THAT(to_string(explain(cumulative_sum(x))), HasSubstr("in one pass"));
    }
    EXPECT_TRUE(cumulative_sum(x).to_vector<float>() == wanted);
    EXPECT_TRUE(cumulative_sum(x.astype(float32)).to_vector<float>() == wanted);
    const auto replayed = jit([](const Tensor& y) { return cumulative_sum(y * 0.1); });
    const std::vector<float> first = replayed(x).to_vector<float>();
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(replayed(x).to_vector<float>() == first);
}

TEST_P(Schedules, AGemmAppliesItsEpilogue) {
    for (const DType dtype : {int32, float32}) {
        const ref::Array a = random({2, 19, 1, 21}, dtype);
        const ref::Array b = random({2, 1, 37, 21}, dtype);
        const ref::Array bias = random({37}, dtype);
        const ref::Array product = ref::reduce("sum", ref::binary("multiply", a, b), {3}, false);
        const ref::Array biased = ref::binary("add", ref::astype(product, dtype), bias);
        const auto multiply = [&] {
            return matmul(squeeze(ref::upload(a), 2), matrix_transpose(squeeze(ref::upload(b), 1)));
        };
        const Tensor first = multiply() + ref::upload(bias);
        const Tensor second = maximum(first, ref::upload(bias));
        if (dtype == int32) {
            EXPECT_EQ(explain(first, second).kernels.size(), 1);
        }
        eval(first, second);
        EXPECT_TRUE(ref::matches(first, biased));
        EXPECT_TRUE(ref::matches(second, ref::binary("maximum", biased, bias)));
        EXPECT_TRUE(ref::matches(multiply() - multiply() * 2,
                                 ref::unary("negative", ref::astype(product, dtype))));
    }
}

// The row is read in vectors of eight, which are too wide for one access of its float32 column
// sums.
TEST_P(Schedules, NarrowRowsAddUpToWideColumnSums) {
    const std::int64_t rows = !is_interpreted() ? 20'001 : GetParam() == "check" ? 1601 : 101;
    const ref::Array values = random({rows, 128}, bfloat16);
    const Tensor x = ref::upload(values);
    const Tensor shifted = x - max(x, 1, keepdims);
    const Tensor sums = sum(shifted.astype(float32), 0);
    eval(shifted, sums);
    const ref::Array wanted =
        ref::binary("subtract", values, ref::reduce("max", values, {1}, true));
    EXPECT_TRUE(ref::matches(shifted, wanted));
    EXPECT_TRUE(ref::matches(sums, ref::reduce("sum", ref::astype(wanted, float32), {0}, false)));
}

FUSILE_TEST_ON_EVERY_DEVICE(Schedules);

TEST(GpuSchedules, ANormAndAnActivationJoinAMatrixVectorProduct) {
    const auto stored = [](const Shape& shape) {
        return tensor(std::vector<float>(ref::size_of(shape)), shape, Device("check:cuda"));
    };
    const Tensor normed = nn::layer_norm(stored({1, 768}), stored({768}), stored({768}));
    EXPECT_EQ(
        explain(nn::gelu(nn::linear(normed, stored({3072, 768}), stored({3072})))).kernels.size(),
        1);
}

TEST(GpuSchedules, ANormsGradientsReadTheirInputsOnce) {
    const Device device("check:cuda");
    const Tensor x = tensor(std::vector<float>(1 << 24), {1 << 14, 1024}, device);
    const Tensor gain = tensor(std::vector<float>(1024), {1024}, device);
    const auto loss = [](const Tensor& y, const Tensor& w, const Tensor& b) {
        return sum(square(nn::layer_norm(y, w, b)));
    };
    std::int64_t read = 0;
    for (const KernelReport& kernel :
         explain(tree::leaves(grad<0, 1, 2>(loss)(x, gain, gain))).kernels)
        read += kernel.bytes_read;
    EXPECT_LT(read, x.nbytes() * 3 / 2);
}

}  // namespace
}  // namespace fusile::testing
