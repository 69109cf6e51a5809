#include "measure.hpp"

#include <algorithm>
#include <chrono>
#include <random>

namespace bench {

Tensors random_inputs(const Workload& workload, fu::Device device) {
    std::minstd_rand generator;
    Tensors inputs;
    for (const Input& input : workload.inputs) {
        std::vector<float> values(fu::zeros(input.shape).size());
        std::ranges::generate(values, [&] {
            return input.low +
                   static_cast<float>(generator() >> 8) * 0x1p-23F * (input.high - input.low);
        });
        inputs.push_back(fu::tensor(values, input.shape, device).astype(input.dtype));
    }
    fu::eval(inputs);
    return inputs;
}

double time_burst(const Workload& workload, const Tensors& inputs, int calls) {
    const auto start = std::chrono::steady_clock::now();
    // As in a Python loop, the last results live until the next are there.
    Tensors results;
    for (int call = 0; call < calls; ++call) {
        Tensors next = workload.function(inputs);
        if (workload.is_lazy) fu::async_eval(next);
        results = std::move(next);
    }
    fu::synchronize(inputs.front().device());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

void warm_up(const Workload& workload, const Tensors& inputs) {
    const fu::Device device = inputs.front().device();
    const fu::Tensor unrelated = fu::tensor<std::int32_t>({3, 1, 4, 1, 5}, {5}, device);
    fu::eval(fu::maximum(unrelated, 2));
    if (!workload.is_lazy) return;  // a call would compile it

    Tensors placeholders;
    for (const fu::Tensor& result : workload.function(inputs)) {
        const std::vector<std::byte> zeros(result.nbytes());
        placeholders.push_back(fu::from_bytes(zeros, result.dtype(), result.shape(), device));
    }
    fu::eval(placeholders);
}

std::int64_t kernels_per_call(const Workload& workload, const Tensors& inputs) {
    const std::int64_t before = fu::stats().launches;
    fu::eval(workload.function(inputs));
    return fu::stats().launches - before;
}

}  // namespace bench
