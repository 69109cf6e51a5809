#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/ops.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::ElementsAre;

// Evaluated together, the ops of a test share a few kernels.
class Expectations {
public:
    void add(std::string label, Tensor actual, ref::Array expected) {
        labels_.push_back(std::move(label));
        actual_.push_back(std::move(actual));
        expected_.push_back(std::move(expected));
    }

    void verify() const {
        eval(actual_);
        for (std::size_t i = 0; i < actual_.size(); ++i) {
            EXPECT_TRUE(ref::matches(actual_[i], expected_[i])) << labels_[i];
        }
    }

private:
    std::vector<std::string> labels_;
    std::vector<Tensor> actual_;
    std::vector<ref::Array> expected_;
};

using Elementwise = OnEveryDevice;
constexpr float float_infinity = std::numeric_limits<float>::infinity();
constexpr float float_nan = std::numeric_limits<float>::quiet_NaN();

TEST_P(Elementwise, BinaryOpsAreExactOnEveryPairOfAwkwardValues) {
    for (const DType dtype : dtypes) {
        const ref::Array row = ref::awkward_values(dtype);
        const ref::Array column{dtype, {row.shape[0], 1}, row.values};
        const Tensor a = ref::upload(column);
        const Tensor b = ref::upload(row);
        std::vector<BinaryOp> ops(binary_tests.begin(), binary_tests.end());
        for (const BinaryOp& op : arithmetic_ops) {
            if (dtype != bool_ || op.name == "add" || op.name.starts_with('m')) ops.push_back(op);
        }
        if (ref::is_real(dtype)) ops.push_back({"divide", divide});
        Expectations all;
        for (const BinaryOp& op : ops)
            all.add(std::string(op.name), op.function(a, b), ref::binary(op.name, column, row));
        all.verify();
    }
}

TEST_P(Elementwise, UnaryOpsAndCastsAreExactOnAwkwardValues) {
    for (const DType dtype : dtypes) {
        const ref::Array values = ref::awkward_values(dtype);
        const Tensor x = ref::upload(values);
        Expectations all;
        for (const UnaryOp& op : exact_unary_ops) {
            if (dtype != bool_ || op.name != "negative")
                all.add(std::string(op.name), op.function(x), ref::unary(op.name, values));
        }
        if (ref::is_real(dtype)) all.add("sqrt", sqrt(x), ref::unary("sqrt", values));
        for (const DType to : dtypes)
            all.add("from " + std::string(to_string(dtype)), x.astype(to), ref::astype(values, to));
        all.verify();
    }
}

TEST_P(Elementwise, ZerosKeepTheirSigns) {
    const Tensor zero = tensor<float>({0.0F, -0.0F});
    const auto signs = [](const Tensor& x) { return (1 / x > 0).to_vector<bool>(); };
    EXPECT_THAT(signs(-zero), ElementsAre(false, true));
    EXPECT_THAT(signs(abs(zero)), ElementsAre(true, true));
    EXPECT_THAT(signs(zero + 0), ElementsAre(true, true));
    EXPECT_THAT(signs(zero * 1), ElementsAre(true, false));
    EXPECT_THAT(signs(round(tensor<float>({0.3, -0.3}))), ElementsAre(true, false));
    EXPECT_THAT(signs(remainder(4, tensor<float>({2, -2}))), ElementsAre(true, false));
    EXPECT_THAT(signs(fmod(tensor<float>({4, -4}), 2)), ElementsAre(true, false));
}

TEST_P(Elementwise, IntegersNeverGoThroughFloats) {
    EXPECT_EQ(remainder(tensor<int>({2000000001}), 3).item<int>(), 0);
    EXPECT_EQ(floor_divide(tensor<int>({82}), 41).item<int>(), 2);
    EXPECT_EQ(floor(tensor<float>({5e11F})).item<float>(), 5e11F);
    const std::int64_t large = (std::int64_t{1} << 60) + 1;
    EXPECT_EQ((tensor<std::int64_t>({1}) + large).item<std::int64_t>(), large + 1);
}

TEST_P(Elementwise, FloatRemainderIsExact) {
    EXPECT_EQ(remainder(tensor<float>({3e9F}), 7).item<float>(), 4);
    EXPECT_EQ(remainder(tensor<float>({-2}), float_infinity).item<float>(), float_infinity);
}

TEST_P(Elementwise, IntegerDivisionByAScalarNeverTraps) {
    constexpr int least = std::numeric_limits<int>::min();
    for (const auto op : {quotient, floor_divide}) {
        EXPECT_EQ(op(tensor<int>({least}), -1).item<int>(), least);
        EXPECT_EQ(op(tensor<int>({7}), 0).item<int>(), 0);
    }
}

TEST_P(Elementwise, NanTestsSurvive) {
    const Tensor x = tensor<float>({4, float_nan});
    EXPECT_THAT(where(isnan(x), -1, x).to_vector<float>(), ElementsAre(4, -1));
    EXPECT_THAT((x != x).to_vector<bool>(), ElementsAre(false, true));
}

TEST_P(Elementwise, ScalarsKeepTheHostsBits) {
    const Tensor x = tensor<float>({3, -5});
    EXPECT_THAT((x * (1 / 7.F)).to_vector<float>(), ElementsAre(3 * (1 / 7.F), -5 * (1 / 7.F)));
    EXPECT_THAT(where(x > 0, x, -float_infinity).to_vector<float>(),
                ElementsAre(3, -float_infinity));
    EXPECT_EQ((tensor<double>({1}) * 0.1).item<double>(), 0.1);
}

TEST_P(Elementwise, FusionDropsNoRounding) {
    EXPECT_EQ(tensor<float>({1.0003F}).astype(float16).astype(float32).item<float>(), 1);
    const Tensor y = square(tensor<float>({400}).astype(float16));
    const Tensor overflowed = isinf(y);
    eval(y, overflowed);
    EXPECT_EQ(y.item<float>(), float_infinity);
    EXPECT_TRUE(overflowed.item<bool>());

    const Tensor a = tensor<float>({1 + 0x1p-12F});
    EXPECT_EQ((a * a - (1 + 0x1p-11F)).item<float>(), 0);  // fused, it would be 2^-24
    EXPECT_EQ(((a + 1e9F) - 1e9F).item<float>(), 0);
}

TEST_P(Elementwise, CompoundAssignmentLeavesCopiesAlone) {
    Tensor x = tensor<float>({1, 2});
    const Tensor copy = x;
    x += 1;
    x *= x;
    x -= copy;
    x /= 2;
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(1.5, 3.5));
    EXPECT_THAT(copy.to_vector<float>(), ElementsAre(1, 2));
}

FUSILE_TEST_ON_EVERY_DEVICE(Elementwise);

TEST(Promotion, FollowsTheStandard) {
    const auto promoted = [](DType a, DType b) { return (zeros({1}, a) + zeros({1}, b)).dtype(); };
    EXPECT_EQ(promoted(int8, uint8), int16);
    EXPECT_EQ(promoted(uint32, int8), int64);
    EXPECT_EQ(promoted(uint8, uint64), uint64);
    EXPECT_EQ(promoted(bool_, uint8), uint8);
    EXPECT_EQ(promoted(int64, float16), float16);
    EXPECT_EQ(promoted(float16, bfloat16), float32);
    EXPECT_EQ(promoted(float32, float64), float64);
    EXPECT_ERROR(promoted(uint64, int8), TypeError, "add", "uint64", "int8", "astype");
}

TEST(Promotion, ANumberTakesTheTensorsDtypeWhereItsKindAllows) {
    EXPECT_EQ((zeros({1}, uint8) + 3).dtype(), uint8);
    EXPECT_EQ((zeros({1}, bfloat16) * 0.1).dtype(), bfloat16);
    EXPECT_EQ((zeros({1}, int64) * 0.5).dtype(), float32);
    EXPECT_EQ((zeros({1}, bool_) + 1).dtype(), int64);
    EXPECT_EQ(where(zeros({1}, bool_), 1, 2.5).dtype(), float32);
    EXPECT_EQ(divide(zeros({1}, uint8), 256).dtype(), float32);
    EXPECT_EQ(exp(zeros({1}, int64)).dtype(), float32);
    EXPECT_ERROR(zeros({1}, uint8) + 256, ValueError, "add", "256", "uint8");
    EXPECT_ERROR(zeros({1}, uint64) * -1, ValueError, "multiply", "-1", "uint64");
}

TEST(ElementwiseErrors, NameTheOpAndTheCause) {
    const Tensor whole = zeros({2, 3}, int32);
    EXPECT_ERROR(whole + zeros({4}), ShapeError, "add", "(2, 3)", "(4,)");
    EXPECT_ERROR(whole > zeros({4}), ShapeError, "greater", "(2, 3) and (4,)");
    EXPECT_ERROR(whole + zeros({0}), ShapeError, "(2, 3)", "(0,)");
    EXPECT_ERROR(whole / 2, TypeError, "int32", "divide", "floor_divide", "quotient");
    EXPECT_ERROR(2 / whole, TypeError, "floor_divide");
    EXPECT_ERROR(-(whole > 0), TypeError, "negative", "bool");
    EXPECT_ERROR(whole + whole.to(Device("check")), DeviceError, "add", "cpu", "check", ".to(");
    EXPECT_ERROR(whole * Tensor(), ValueError, "multiply", "no value");
    EXPECT_ERROR(whole.astype(static_cast<DType>(99)), TypeError, "99");
    EXPECT_ERROR(fu::add(1, 2), TypeError, "add", "tensor");
}

}  // namespace
}  // namespace fusile::testing
