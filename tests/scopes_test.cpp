// Defaults, options and interrupts, which last for a scope.
#include <cfloat>
#include <future>
#include <thread>

#include <gmock/gmock.h>

#include <fusile/interrupts.hpp>

#include "base/os/thread_pool.hpp"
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

TEST(OptionScopes, ChangeOnlyWhatTheyName) {
    const Options before = options();
    set_options({.threads = 1});
    set_options({.memory_limit = 1 << 30});
    {
        const OptionsScope outer({.deterministic = true});
        const OptionsScope inner({.fuse = false});
        set_options({.fuse = true, .tf32 = true});
        const Options now = options();
        EXPECT_TRUE(now.deterministic && !now.fuse && now.tf32);
        EXPECT_EQ(now.threads, 1);
        EXPECT_EQ(now.memory_limit, 1 << 30);
        std::thread([] { EXPECT_TRUE(!options().deterministic && options().tf32); }).join();
        const OptionsScope whole{Options()};
        EXPECT_EQ(options().threads, 0);
    }
    EXPECT_TRUE(options().fuse && !options().deterministic);
    set_options(before);
    EXPECT_EQ(options().memory_limit, before.memory_limit);
}

template <class F>
auto under(const OptionChanges& changes, const F& f) {
    const OptionsScope scope(changes);
    return f();
}

TEST(OptionScopes, RoundAsAtTheOp) {
    using ::testing::ElementsAre;
    const DefaultsScope on_the_host({.device = Device("cpu")});
    const Tensor x = tensor<float>({1 + 0x1p-12F, FLT_MIN});
    const auto loosely = [](const auto& f) {
        return under({.fast_math = true, .flush_subnormals = true}, f);
    };
    const Tensor factors = tensor<float>({1 + 0x1p-12F, 0.5});
    const Tensor terms = tensor<float>({1 + 0x1p-11F, 0});
    const auto formula = [&](const Tensor& y) { return y * factors - terms; };
    const auto loose_formula = [&](const Tensor& y) { return loosely([&] { return formula(y); }); };
    const auto loose = ElementsAre(0x1p-24F, 0);
    const auto strict = ElementsAre(0, FLT_MIN / 2);

    EXPECT_THAT(loose_formula(x).to_vector<float>(), loose);
    const Tensor before = formula(x);
    EXPECT_THAT(loosely([&] { return before.to_vector<float>(); }), strict);
    EXPECT_THAT((loose_formula(x) * 1).to_vector<float>(), loose);
    const auto both = [&](const Tensor& y) { return std::pair(loose_formula(y), formula(y)); };
    for (const auto& [first, second] : {both(x), jit(both)(x)}) {
        eval(first, second);
        EXPECT_THAT(first.to_vector<float>(), loose);
        EXPECT_THAT(second.to_vector<float>(), strict);
    }
    EXPECT_THAT(vmap(loose_formula)(expand_dims(x, 0)).to_vector<float>(), loose);
}

TEST(OptionScopes, ChooseKernelsAsAtTheOp) {
    const DefaultsScope like_a_gpu({.device = Device("check:cuda")});
    const Tensor x = tensor(std::vector<float>(64));
    const Tensor places = tensor(std::vector<int>(64));
    const auto adds_atomically = [](const Tensor& y) {
        return to_string(explain(y), {.source = true}).find("atomic") != std::string::npos;
    };
    const IndexOptions unchecked{.mode = IndexMode::clamp};  // a check is an atomic too
    const auto scattered = [&] { return index_add(x, places, x, 0, unchecked); };
    EXPECT_FALSE(adds_atomically(under({.deterministic = true}, scattered)));
    const Tensor unordered = scattered();
    EXPECT_TRUE(under({.deterministic = true}, [&] { return adds_atomically(unordered); }));
    const auto slopes =
        grad([&](const Tensor& y) { return sum(take(y, places, 0, unchecked) * x); });
    EXPECT_TRUE(adds_atomically(slopes(x)));
    EXPECT_FALSE(adds_atomically(under({.deterministic = true}, [&] { return slopes(x); })));

    const Tensor square = tensor(std::vector<float>(4096), {64, 64}, Device("cpu"));
    const Tensor own = under({.vendor_libraries = false}, [&] { return matmul(square, square); });
    EXPECT_NE(explain(own).kernels.at(0).schedule, "library call");
}

TEST(Interrupts, EndALongCompile) {
    const DefaultsScope on_the_host({.device = Device("cpu")});
    const Tensor x = tensor<float>({1, 2});
    std::vector<Tensor> sums;
    for (int step = 0; step < 10'000; ++step) sums.push_back(sum(x + step));
    const InterruptScope scope([] { throw ValueError("enough"); });
    reset_stats();
    EXPECT_ERROR(eval(sums), ValueError, "enough");
    EXPECT_EQ(stats().launches, 0);
}

// The task never polls, just as a compiler does not.
TEST(Interrupts, LeaveATaskThatCannotBeStoppedToFinish) {
    const auto go_on = std::make_shared<std::promise<void>>();
    const auto finished = std::make_shared<std::promise<bool>>();
    const OptionsScope chosen({.tf32 = true});
    {
        const InterruptScope scope([] { throw ValueError("enough"); });
        const auto task = [go_on, finished] {
            go_on->get_future().wait();
            finished->set_value(options().tf32);
        };
        EXPECT_ERROR(os::run_interruptibly(task), ValueError, "enough");
    }
    go_on->set_value();
    EXPECT_TRUE(finished->get_future().get());
}

TEST(Interrupts, LetALargeKernelCompileIfNoneComes) {
    const auto count_up = [](auto x) {
        for (int step = 0; step < 1000; ++step) x = x * x - 2;
        return x;
    };
    const InterruptScope scope([] {});
    EXPECT_THAT(map<int>(count_up, tensor<int>({0, 1}, {2}, Device("cpu"))).to_vector<int>(),
                ::testing::ElementsAre(2, -1));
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
