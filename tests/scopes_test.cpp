// Defaults and interrupts, which last for a scope.
#include <thread>

#include <fusile/interrupts.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

TEST(Defaults, HoldForOneThreadAndNest) {
    const auto half_of = jit([](const Tensor& x) { return x * 0.5; });
    const Tensor whole = arange(3);
    EXPECT_EQ(half_of(whole).dtype(), float32);
    {
        const DefaultsScope outer({.float_dtype = float64});
        const DefaultsScope inner({.device = Device("check")});
        for (const Tensor& x : {zeros({1}), full({}, 0.1), linspace(0, 1, 3), sqrt(whole),
                                mean(whole), half_of(whole)})
            EXPECT_EQ(x.dtype(), float64);
        EXPECT_EQ(zeros({1}).device(), Device("check"));
        std::thread([] { EXPECT_EQ(zeros({1}).dtype(), float32); }).join();
    }
    EXPECT_EQ(zeros({1}).device(), Device("cpu"));
    EXPECT_ERROR(DefaultsScope({.float_dtype = int8}), TypeError, "int8");
}

TEST(Interrupts, EndAnEndlessLoopAndALongKernel) {
    const Tensor endless = while_loop([](const Tensor& x) { return x >= 0; },
                                      [](const Tensor& x) { return abs(x); }, tensor<float>({1}));
    const Tensor line = tensor(std::vector<float>(1 << 21, 1));
    const Tensor long_sum = sum(sin(expand_dims(line, 1) * line), 1);
    const InterruptScope scope([] { throw ValueError("enough"); });
    EXPECT_ERROR(eval(endless), ValueError, "enough");
    EXPECT_ERROR(eval(long_sum), ValueError, "enough");
    const InterruptScope none(nullptr);
    EXPECT_EQ(sum(line).item<float>(), 1 << 21);
}

}  // namespace
}  // namespace fusile::testing
