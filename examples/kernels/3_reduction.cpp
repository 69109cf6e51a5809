// Working together: a subgroup through its registers, a group through shared memory, and the groups
// through an atomic.

#include <algorithm>
#include <numeric>

#include "lessons.hpp"

namespace lessons {

fu::Tensor total(const fu::Tensor& x) {
    constexpr int group = 256;
    constexpr int steps = 16;
    static const auto kernel =
        fu::kernel("total", [=](fu::In<fu::Vec<float>> values, fu::InOut<float> sum) {
            const fu::Index first = fu::group_id() * (group * steps) + fu::local_id();
            fu::Vec<float> own = 0;
            fu::loop(steps,
                     [&](fu::Index step) {
                         const fu::Index i = first + step * group;
                         fu::when(i < values.size(), [&] { own += values[i]; });
                     },
                     {.unroll = 4});

            // The size of a subgroup is a plain int, known while tracing.
            const int subgroups = group / fu::subgroup_size();
            const fu::Shared<float> parts(subgroups);
            const fu::Value<float> part = fu::subgroup_sum(fu::sum(own));
            fu::when(fu::subgroup_elect(), [&] { parts[fu::subgroup_id()] = part; });
            fu::barrier();

            fu::when(fu::local_id() == 0, [&] {
                fu::Value<float> all = 0;
                for (int i = 0; i < subgroups; ++i) all += parts[i];  // a C++ loop is unrolled
                fu::atomic_add(sum[0], all);
            });
        });

    const int width = static_cast<int>(
        std::gcd(x.size(), std::max(fu::capabilities(x.device()).vector_bytes / 4, 1)));
    fu::Tensor sum = fu::zeros({}, fu::float32, x.device());
    kernel.launch(fu::threads((x.size() / width + steps - 1) / steps,
                              {.group = group, .vector_width = width}),
                  x, sum);
    return sum;
}

}  // namespace lessons
