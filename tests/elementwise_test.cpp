#include <algorithm>
#include <array>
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

// Whether x is far from where a device without IEEE arithmetic may flush, overflow or lose
// accuracy.
bool is_ordinary(ref::Real x) {
    return x == 0 || (std::abs(x) > 0x1p-100 && std::abs(x) < 0x1p100);
}

// Such a device need only be approximately right in these ops, and only on ordinary values.
bool is_arithmetic(std::string_view op) {
    constexpr std::array ops = {"add",          "subtract", "multiply",  "square", "divide",
                                "floor_divide", "quotient", "remainder", "sqrt"};
    return std::ranges::count(ops, op) != 0;
}

// Evaluated together, the ops of a test share a few kernels.
class Expectations {
public:
    void add(std::string_view op, const std::vector<ref::Array>& operands, Tensor actual,
             ref::Array expected) {
        actual_.push_back(std::move(actual));
        cases_.push_back({op, operands, std::move(expected)});
    }

    void verify() {
        eval(actual_);
        for (std::size_t i = 0; i < actual_.size(); ++i) {
            if (!is_ieee(actual_[i].device()))
                allow_what_is_not_promised(cases_[i], ref::download(actual_[i]));
            EXPECT_TRUE(ref::matches(actual_[i], cases_[i].expected))
                << cases_[i].op << " of " << cases_[i].operands[0].dtype;
        }
    }

private:
    struct Case {
        std::string_view op;
        std::vector<ref::Array> operands;
        ref::Array expected;
    };

    static void allow_what_is_not_promised(Case& test, const ref::Array& actual) {
        const DType from = test.operands[0].dtype;
        const DType to = test.expected.dtype;
        const bool divides = test.op == "divide" || test.op == "floor_divide" ||
                             test.op == "quotient" || test.op == "sqrt";
        const ref::Real unit = to == bfloat16  ? 0x1p-7
                               : to == float16 ? 0x1p-10
                               : to == float32 ? 2.5 * 0x1p-23
                                               : 2.5 * 0x1p-52;
        if (!ref::is_real(from)) return;
        test.expected = ref::generate(to, actual.shape, [&](const Shape& place) {
            const ref::Real wanted = ref::at(test.expected, place);
            const ref::Real got = ref::at(actual, place);
            bool is_free = false;
            for (const ref::Array& operand : test.operands) {
                const ref::Real x = ref::at(operand, place);
                const bool may_be_flushed = x != 0 && std::abs(x) < 0x1p-126 &&
                                            test.operands.size() == 1 &&
                                            !test.op.starts_with("is") && test.op != "logical_not";
                is_free = is_free || may_be_flushed ||
                          (is_arithmetic(test.op) && (!is_ordinary(x) || !is_ordinary(wanted)));
            }
            return is_free || (divides && std::abs(got - wanted) <= unit * std::abs(wanted))
                       ? got
                       : wanted;
        });
    }

    std::vector<Tensor> actual_;
    std::vector<Case> cases_;
};

using Elementwise = OnEveryDevice;
constexpr float float_infinity = std::numeric_limits<float>::infinity();
constexpr float float_nan = std::numeric_limits<float>::quiet_NaN();

TEST_P(Elementwise, BinaryOpsAreExactOnEveryPairOfAwkwardValues) {
    for (const DType dtype : dtypes_on(device())) {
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
            all.add(op.name, {column, row}, op.function(a, b), ref::binary(op.name, column, row));
        all.verify();
    }
}

TEST_P(Elementwise, UnaryOpsAndCastsAreExactOnAwkwardValues) {
    for (const DType dtype : dtypes_on(device())) {
        const ref::Array values = ref::awkward_values(dtype);
        const Tensor x = ref::upload(values);
        Expectations all;
        for (const UnaryOp& op : exact_unary_ops) {
            if (dtype != bool_ || op.name != "negative")
                all.add(op.name, {values}, op.function(x), ref::unary(op.name, values));
        }
        if (ref::is_real(dtype)) all.add("sqrt", {values}, sqrt(x), ref::unary("sqrt", values));
        for (const DType to : dtypes_on(device()))
            all.add("astype", {values}, x.astype(to), ref::astype(values, to));
        all.verify();
    }
}

TEST_P(Elementwise, ZerosKeepTheirSigns) {
    const Tensor zero = tensor<float>({0.0F, -0.0F});
    const auto signs = [](const Tensor& x) {
        const std::vector<float> values = x.to_vector<float>();
        return std::vector{!std::signbit(values[0]), !std::signbit(values[1])};
    };
    EXPECT_THAT(signs(-zero), ElementsAre(false, true));
    EXPECT_THAT(signs(abs(zero)), ElementsAre(true, true));
    EXPECT_THAT(signs(round(tensor<float>({0.3, -0.3}))), ElementsAre(true, false));
    EXPECT_THAT(signs(remainder(4, tensor<float>({2, -2}))), ElementsAre(true, false));
    EXPECT_THAT(signs(fmod(tensor<float>({4, -4}), 2)), ElementsAre(true, false));
    if (!is_ieee(device())) return;
    EXPECT_THAT(signs(zero + 0), ElementsAre(true, true));
    EXPECT_THAT(signs(zero * 1), ElementsAre(true, false));
}

TEST_P(Elementwise, IntegersNeverGoThroughFloats) {
    EXPECT_EQ(remainder(tensor<int>({2000000001}), 3).item<int>(), 0);
    EXPECT_EQ(floor_divide(tensor<int>({82}), 41).item<int>(), 2);
    EXPECT_EQ(floor(tensor<float>({5e11F})).item<float>(), 5e11F);
    const std::int64_t large = (std::int64_t{1} << 60) + 1;
    EXPECT_EQ((tensor<std::int64_t>({1}) + large).item<std::int64_t>(), large + 1);
}

TEST_P(Elementwise, IntegersCompareWithNumbersPastTheirRange) {
    const Tensor bytes = tensor<std::uint8_t>({0, 255});
    for (const Tensor& truth : {bytes<256, bytes> - 1, bytes != -1, bytes != 256, 256 >= bytes})
        EXPECT_EQ(truth.to_vector<bool>(), std::vector({true, true}));
    EXPECT_EQ((bytes == -1).to_vector<bool>(), std::vector({false, false}));
}

TEST_P(Elementwise, FloatRemainderIsExact) {
    EXPECT_EQ(remainder(tensor<float>({3e9F}), 7).item<float>(), 4);
    EXPECT_EQ(remainder(tensor<float>({-2}), float_infinity).item<float>(), float_infinity);
}

TEST_P(Elementwise, IntegerDivisionByAScalarNeverTraps) {
    constexpr int least = std::numeric_limits<int>::min();
    for (const auto op :
         std::initializer_list<decltype(BinaryOp::function)>{quotient, floor_divide}) {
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
    if (!supports(device(), float64)) return;
    EXPECT_EQ((tensor<double>({1}) * 0.1).item<double>(), 0.1);
}

TEST_P(Elementwise, FusionDropsNoRounding) {
    EXPECT_EQ(tensor<float>({1.0003F}).astype(float16).astype(float32).item<float>(), 1);
    const Tensor y = square(tensor<float>({400}).astype(float16));
    const Tensor overflowed = isinf(y);
    eval(y, overflowed);
    EXPECT_EQ(y.item<float>(), float_infinity);
    EXPECT_TRUE(overflowed.item<bool>());

    if (!is_ieee(device())) return;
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

TEST_P(Elementwise, DivisionIsExactOnRandomBits) {
    std::mt19937_64 random(1);
    for (const DType dtype : {int64, uint64, int32}) {
        const auto any_size = [&] {
            return ref::generate(dtype, {2000}, [&](const Shape&) {
                const auto bits = static_cast<std::int64_t>(random());
                return ref::convert(bits >> random() % 64, int64, dtype);
            });
        };
        const ref::Array a = any_size();
        const ref::Array b = any_size();
        const Tensor x = ref::upload(a);
        const Tensor y = ref::upload(b);
        const ref::Array real_a = ref::astype(a, float32);
        Expectations all;
        all.add("floor_divide", {a, b}, floor_divide(x, y), ref::binary("floor_divide", a, b));
        all.add("astype", {a}, x.astype(float32).astype(dtype), ref::astype(real_a, dtype));
        all.add("fmod", {a, b}, fmod(x.astype(float32), y),
                ref::binary("fmod", real_a, ref::astype(b, float32)));
        all.verify();
    }
}

TEST_P(Elementwise, NarrowNeighboursDoNotDisturbEachOther) {
    std::mt19937 random(1);
    for (const DType dtype : {bool_, int8, uint16}) {
        const ref::Array values =
            ref::random_integers(random, int32, {is_interpreted() ? 101 : 3001, 7}, -300, 300);
        EXPECT_TRUE(ref::matches(transpose(ref::upload(values)).astype(dtype),
                                 ref::astype(ref::permute_dims(values, {1, 0}), dtype)));
        EXPECT_TRUE(ref::matches(max(ref::upload(values), 1).astype(dtype),
                                 ref::astype(ref::reduce("max", values, {1}, false), dtype)));
    }
}

TEST_P(Elementwise, MissingFloat64IsRefusedByName) {
    const Tensor x = tensor<double>({0});
    if (!supports(device(), float64)) {
        EXPECT_ERROR(eval(x + 1), TypeError, "float64", "astype");
    } else if (!supports(device(), float64, true)) {
        EXPECT_ERROR(eval(exp(x)), TypeError, "exp", "float64");
    }
    EXPECT_EQ(x.item<double>(), 0);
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
    EXPECT_ERROR(eval(whole > zeros({4})), ShapeError, "greater", "(2, 3) and (4,)");
    EXPECT_ERROR(whole + zeros({0}), ShapeError, "(2, 3)", "(0,)");
    EXPECT_ERROR(whole / 2, TypeError, "int32", "divide", "floor_divide", "quotient");
    EXPECT_ERROR(2 / whole, TypeError, "floor_divide");
    EXPECT_ERROR(-(whole > 0), TypeError, "negative", "bool");
    EXPECT_ERROR(whole + whole.to(Device("check")), DeviceError, "add", "cpu", "check", ".to(");
    EXPECT_ERROR(whole * Tensor(), ValueError, "multiply", "no value");
    EXPECT_ERROR(whole.astype(static_cast<DType>(99)), TypeError, "99");
    EXPECT_ERROR(fu::add(Scalar(1), 2), TypeError, "add", "tensor");
}

}  // namespace
}  // namespace fusile::testing
