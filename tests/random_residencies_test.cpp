// However a loop is made resident, it gives the bits of launching its body's kernels in turn.
// FUSILE_TEST_SEEDS="first count" draws others.
#include <atomic>
#include <random>

#include "api/capture.hpp"
#include "compile/device_context.hpp"
#include "loops/neighbours.hpp"
#include "schedule/resident/resident.hpp"
#include "schedule/variant.hpp"
#include "support/devices.hpp"
#include "support/plans.hpp"
#include "support/seeds.hpp"

namespace fusile::testing {
namespace {

// A few ops that keep the shape of a matrix, and move values between its groups.
Tensor draw_pass(Tensor x, std::mt19937& random) {
    const Shape shape = x.shape();
    for (auto ops = 2 + random() % 4; ops > 0; --ops) {
        const int axis = static_cast<int>(random() % 2);
        switch (random() % 6) {
        case 0: x = x - 0.5 * mean(x, axis, keepdims); break;
        case 1: x = x / (0.5 + max(abs(x))); break;
        case 2: x = flip(x, {axis}) + 0.25 * x; break;
        case 3: x = reshape(permute_dims(x, {1, 0}), shape) * 1.5; break;
        case 4: x = cumulative_sum(x, axis) * 0.1; break;
        default: x = x + 0.01 * sum(take(x, argmax(x, axis), axis)); break;
        }
    }
    return x;
}

schedule::Residency draw_residency(std::mt19937& random, const Target& target) {
    return {.spans_grid = target.features.grid_barriers && random() % 4 != 0,
            .groups = 1 + random() % 5,
            .passes_per_launch = static_cast<std::int64_t>(1 + random() % 4),
            .max_shared_tensor_bytes = std::int64_t{1} << random() % 15,
            .max_replicated_bytes = static_cast<double>(1 << random() % 17)};
}

class RandomLoop {
public:
    RandomLoop(unsigned seed, Device device) : random_(seed), device_(device) {
        const DefaultsScope scope({.device = device});
        const auto rows = static_cast<std::int64_t>(2 + random_() % 60);
        const Shape shape{rows, static_cast<std::int64_t>(2 + random_() % (3000 / rows))};
        const Tensor first = normal_values(static_cast<int>(seed), shape);
        const Tensor next = draw_pass(first, random_);
        const std::lock_guard lock(graph_mutex());
        captured_ = capture(std::vector{node_of(next)}, Keep::reductions);
    }

    /// Returns false if the loop cannot be resident.
    bool check(unsigned seed) {
        const auto reschedule = [&](const loops::Nest& nest, loops::Schedule chosen,
                                    const Target& target) {
            for (auto steps = random_() % 6; steps > 0; --steps) {
                const std::vector<loops::Schedule> next = neighbours(nest, chosen, target);
                if (!next.empty()) chosen = next[random_() % next.size()];
            }
            return chosen;
        };
        const schedule::GuardedDraft pass(
            captured_.program,
            {.device = device_, .options = options(), .reschedule = {reschedule}});
        const Target& target = context_of(device_).driver().target();
        const std::int64_t passes = 1 + random_() % 5;
        const schedule::Residency residency = draw_residency(random_, target);
        auto resident =
            make_resident({"resident", pass.draft, passes, std::nullopt}, residency, target);
        if (!resident) return false;

        runtime::LoopStep launches;
        launches.count = ceil_div(passes, residency.passes_per_launch);
        launches.counter = runtime::LoopStep::unnamed_counter;
        launches.body = std::exchange(resident->plan.steps, {});
        resident->plan.steps.emplace_back(std::move(launches));
        schedule::GuardedDraft loop = pass;
        loop.draft = std::move(*resident);
        EXPECT_EQ(result_of(loop, 1), result_of(pass, passes)) << "seed " << seed;
        return true;
    }

private:
    std::vector<std::uint32_t> result_of(const schedule::GuardedDraft& draft,
                                         std::int64_t runs) const {
        const auto executable = schedule::Variant(draft, device_).at({});
        std::vector<runtime::BufferPtr> state = captured_.inputs;
        executable->copy_overwritten(state);
        while (runs-- > 0) state = executable->run(state, captured_.scalars).outputs;
        std::vector<std::uint32_t> bits(state[0]->memory().bytes / sizeof(float));
        context_of(device_).driver().download(bits.data(), state[0]->memory());
        return bits;
    }

    std::mt19937 random_;
    Device device_;
    Capture captured_;
};

// PoCL takes seconds over a kernel with many barriers, so `check` stands in for OpenCL.
std::vector<std::string> resident_device_names() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) {
        return name != "check" && name != "check:opencl" && name.find("cuda") == std::string::npos;
    });
    return names;
}

using RandomResidencies = OnEveryDevice;

TEST_P(RandomResidencies, GiveTheBitsOfSeparateLaunches) {
    std::atomic<int> tried = 0;
    std::atomic<int> resident = 0;
    for_each_seed(device(), 0, 20, [&, on = device()](unsigned seed) {
        ++tried;
        EXPECT_NO_THROW(resident += RandomLoop(seed, on).check(seed) ? 1 : 0) << "seed " << seed;
    });
    EXPECT_GE(2 * resident, tried);
}

FUSILE_TEST_ON(RandomResidencies, resident_device_names());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomResidencies);

}  // namespace
}  // namespace fusile::testing
