#include "kernels.hpp"

#include "by_hand.hpp"
#include "lessons.hpp"

namespace bench {
namespace {

constexpr int mandelbrot_steps = 256;

// What is written by hand writes into its last input.
template <class T>
T* address(const fu::Tensor& x) {
    return static_cast<T*>(const_cast<void*>(fu::data_pointer(x)));
}

std::vector<Workload> in_cuda([[maybe_unused]] const Input& floats,
                              [[maybe_unused]] const Input& keys) {
#ifdef FUSILE_BENCH_HAS_CUDA
    const auto saxpy = [](const Tensors& x) -> Tensors {
        saxpy_by_hand(2, address<float>(x[0]), address<float>(x[1]), address<float>(x[2]),
                      x[0].size());
        return {};
    };
    const auto total = [](const Tensors& x) -> Tensors {
        total_by_hand(address<float>(x[0]), address<float>(x[1]), x[0].size());
        return {};
    };
    const auto histogram = [](const Tensors& x) -> Tensors {
        histogram_by_hand(address<unsigned>(x[0]), address<unsigned>(x[1]), x[0].size());
        return {};
    };
    return {{"saxpy_by_hand", saxpy, {floats, floats, floats}},
            {"total_by_hand", total, {floats, Input{{}}}},
            {"histogram_by_hand", histogram, {keys, Input{{lessons::histogram_bins}, fu::uint32}}}};
#else
    return {};
#endif
}

}  // namespace

std::vector<Workload> kernel_workloads(fu::Device device, bool is_large) {
    const Input floats{{is_large ? 1 << 26 : 1 << 23}};
    const Input keys{floats.shape, fu::uint32, 0, lessons::histogram_bins};
    const Input picture{{768, 1024}, fu::int32};
    const std::int64_t order = is_large ? 4096 : 512;
    const std::vector singles(2, Input{{order, order}});
    const std::vector halves(2, Input{{order, order}, fu::bfloat16, -1, 1});

    std::vector<Workload> all = {
        {"saxpy",
         [](const Tensors& x) { return Tensors{lessons::saxpy(2, x[0], x[1])}; },
         {floats, floats}},
        {"mandelbrot",
         [](const Tensors& x) {
             return Tensors{lessons::mandelbrot(x[0].shape(1), x[0].shape(0), mandelbrot_steps,
                                                x[0].device())};
         },
         {picture}},
        {"total", [](const Tensors& x) { return Tensors{lessons::total(x[0])}; }, {floats}},
        {"histogram", [](const Tensors& x) { return Tensors{lessons::histogram(x[0])}; }, {keys}},
        {"tiled_matmul",
         [](const Tensors& x) { return Tensors{lessons::tiled_matmul(x[0], x[1])}; }, singles},
        {"tensor_core_matmul",
         [](const Tensors& x) { return Tensors{lessons::tensor_core_matmul(x[0], x[1])}; }, halves},
        {"library_matmul", [](const Tensors& x) { return Tensors{fu::matmul(x[0], x[1])}; },
         halves},
    };
    if (fu::capabilities(device).has_warpgroups)
        all.push_back(
            {"warpgroup_matmul",
             [](const Tensors& x) { return Tensors{lessons::warpgroup_matmul(x[0], x[1])}; },
             halves});
    const auto scalar_loop = [](const Tensors& x) -> Tensors {
        mandelbrot_by_hand(x[0].shape(1), x[0].shape(0), mandelbrot_steps, address<int>(x[0]));
        return {};
    };
    if (!is_gpu(device)) all.push_back({"mandelbrot_by_hand", scalar_loop, {picture}});
    if (device.name().starts_with("cuda")) {
        for (const Workload& workload : in_cuda(floats, keys)) all.push_back(workload);
    }
    return all;
}

}  // namespace bench
