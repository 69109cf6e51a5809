// Kernels written directly in the kernel language.
#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "kernel/dsl/control.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/kernels.hpp"

namespace fusile::testing {
namespace {

using lang::Expr;
using ::testing::ElementsAre;

Expr invocation() { return lang::local_id(int32); }

using Language = OnEveryDevice;

TEST_P(Language, BranchesAndLoopsMayDiverge) {
    const auto weigh_digits = [](const lang::Array& numbers) {
        const Expr i = lang::group_id(int32) * 4 + invocation();
        const lang::Variable total(lang::constant(0, int32));
        lang::loop(0, numbers.load(i), 1, [&](Expr k) {
            lang::when(
                k % 2 == 0, [&] { total.set(total.get() + k); },
                [&] { total.set(total.get() - 1); });
        });
        numbers.store(i, total.get());
    };
    EXPECT_THAT(run_kernel(device(), 2, 4, {0, 1, 2, 3, 10, 5, -4, 7}, weigh_digits),
                ElementsAre(0, 0, -1, 1, 15, 4, 0, 9));
}

TEST_P(Language, AGroupSharesMemoryAcrossABarrier) {
    const auto reverse = [](const lang::Array& numbers) {
        const lang::Array shared = lang::shared_array(int32, 4);
        shared.store(invocation(), numbers.load(invocation()));
        lang::barrier();
        numbers.store(invocation(), shared.load(3 - invocation()));
    };
    EXPECT_THAT(run_kernel(device(), 1, 4, {1, 2, 3, 4}, reverse), ElementsAre(4, 3, 2, 1));
}

TEST_P(Language, AtomicsAddAndDisabledAccessesTouchNothing) {
    const auto count = [](const lang::Array& numbers) {
        numbers.atomic_add(0, invocation(), invocation() != 2);
        numbers.atomic_add(1, numbers.load(invocation() + 1000, invocation() > 9) + 1);
    };
    EXPECT_THAT(run_kernel(device(), 50, 4, {0, 0}, count), ElementsAre(200, 200));
}

TEST_P(Language, KernelsOfOneNameStayApart) {
    for (const int step : {1, 2}) {
        const auto add = [&](const lang::Array& numbers) {
            numbers.store(0, numbers.load(0) + step);
        };
        EXPECT_THAT(run_kernel(device(), 1, 1, {0}, add), ElementsAre(step));
    }
}

TEST_P(Language, BitOpsAreTotal) {
    const auto shift = [](const lang::Array& x) {
        const Expr count = x.load(2);
        x.store(0, x.load(0) >> count);
        x.store(1, cast(cast(x.load(1), int64) >> cast(count * 2, int64), int32));
        x.store(2, x.load(3) << count);
        x.store(3, mul_hi(x.load(3), 1));
    };
    EXPECT_THAT(run_kernel(device(), 1, 1, {77, -77, 32, -1}, shift), ElementsAre(0, -1, 0, -1));
}

TEST_P(Language, AtomicsGiveTheOldValueAndLoopsRepeatWhileAsked) {
    const auto drain = [](const lang::Array& numbers) {
        const lang::Variable running(lang::constant(true, bool_));
        lang::repeat(running, [&] {
            const Expr ticket = numbers.atomic_add(0, 1);
            running.set(ticket < 5);
            numbers.store(ticket + 1, ticket * 10, ticket < 5);
        });
    };
    EXPECT_THAT(run_kernel(device(), 1, 4, std::vector<int>(6), drain),
                ElementsAre(9, 0, 10, 20, 30, 40));
}

FUSILE_TEST_ON_EVERY_DEVICE(Language);

using Drivers = OnEveryDevice;

TEST_P(Drivers, ThrowForCodeThatTheyRejectAndThenGoOn) {
    const std::string name = device().name();
    const bool takes_source = name.starts_with("opencl") || name.starts_with("webgpu");
    const runtime::KernelBinary nonsense{.entry = "nonsense", .code = "no such thing;"};
    EXPECT_ERROR(context_of(device()).driver().load(nonsense), DeviceError, "could not",
                 takes_source ? "error" : "");
    EXPECT_EQ(sum(tensor<int>({1, 2})).item<int>(), 3);
}

FUSILE_TEST_ON_HARDWARE(Drivers);

void run_checked(int groups, const std::function<void(const lang::Array&)>& body) {
    run_kernel(Device("check"), groups, 4, std::vector<int>(4), body);
}

TEST(CheckDevice, ReportsFaults) {
    using Numbers = const lang::Array&;
    EXPECT_ERROR(run_checked(1, [](Numbers x) { x.store(invocation() + 1, 0); }), IndexError,
                 "element 4 of 4", "invocation 3");
    EXPECT_ERROR(run_checked(1, [](Numbers x) { x.store(0, invocation()); }), DeviceError, "race");
    EXPECT_ERROR(run_checked(2, [](Numbers x) { x.store(invocation(), 1); }), DeviceError, "race",
                 "group 1");
    EXPECT_ERROR(run_checked(1, [](Numbers) { lang::when(invocation() < 2, lang::barrier); }),
                 DeviceError, "only some");
    EXPECT_ERROR(run_checked(1, [](Numbers x) { x.load_vector(1, 2); }), DeviceError, "misaligned");
    const auto without_barrier = [](Numbers x) {
        const lang::Array shared = lang::shared_array(int32, 4);
        shared.store(invocation(), 1);
        x.store(invocation(), shared.load(3 - invocation()));
    };
    EXPECT_ERROR(run_checked(1, without_barrier), DeviceError, "race");
}

}  // namespace
}  // namespace fusile::testing
