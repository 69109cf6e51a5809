// Atomics: most on shared memory, where they are cheap, and one for each bin and group on the
// tensor. A key that is too large is an access out of bounds, and reading the result then throws.

#include <algorithm>
#include <numeric>

#include "lessons.hpp"

namespace lessons {

fu::Tensor histogram(const fu::Tensor& keys) {
    using Count = std::uint32_t;
    constexpr int steps = 32;
    static const auto kernel =
        fu::kernel("histogram", [=](fu::In<fu::Vec<Count>> values, fu::InOut<Count> bins) {
            const fu::Index bin = fu::local_id();
            const fu::Shared<Count> counts(histogram_bins);
            counts[bin] = 0;
            fu::barrier();

            const fu::Index first = fu::group_id() * (histogram_bins * steps) + fu::local_id();
            fu::loop(steps, [&](fu::Index step) {
                const fu::Index i = first + step * histogram_bins;
                fu::when(i < values.size(), [&] {
                    const fu::Vec<Count> some = values[i];
                    for (int k = 0; k < some.size(); ++k) fu::atomic_add(counts[some[k]], 1);
                });
            });
            fu::barrier();

            fu::atomic_add(bins[bin], counts[bin]);
        });

    const int width = static_cast<int>(
        std::gcd(keys.size(), std::max(fu::capabilities(keys.device()).vector_bytes / 4, 1)));
    fu::Tensor bins = fu::zeros({histogram_bins}, fu::uint32, keys.device());
    kernel.launch(fu::threads((keys.size() / width + steps - 1) / steps,
                              {.group = histogram_bins, .vector_width = width}),
                  keys, bins);
    return bins;
}

}  // namespace lessons
