// Prints the kernels of the C++ lessons for a device, as a JSON object by lesson. It runs none.

#include <iostream>

#include <nlohmann/json.hpp>

#include "lessons.hpp"

namespace fu = fusile;

int main(int argc, char** argv) try {
    const fu::Device device(argc == 2 ? argv[1] : "check");
    fu::set_default_device(device);
    nlohmann::json texts;
    const auto add = [&](const std::string& name, const fu::Tensor& result) {
        texts[name] = fu::to_string(fu::explain(result), {.source = true});
    };
    const fu::Tensor vector = fu::ones({1000});
    add("saxpy", lessons::saxpy(2.5, vector, vector));
    add("mandelbrot", lessons::mandelbrot(40, 30, 100, device));
    add("reduction", lessons::total(vector));
    add("histogram", lessons::histogram(fu::ones({1000}, fu::uint32)));
    for (const auto& [name, matmul] : lessons::tiled_matmul.candidates())
        add(name, matmul(fu::ones({50, 70}), fu::ones({70, 60})));

    const fu::Tensor a = fu::ones({50, 70}, fu::bfloat16);
    const fu::Tensor b = fu::ones({70, 60}, fu::bfloat16);
    if (fu::capabilities(device).has_tensor_cores) {
        for (const auto& [name, matmul] : lessons::on_tensor_cores.candidates())
            add(name, matmul(a, b));
    } else {
        add("without tensor cores", lessons::tensor_core_matmul(a, b));
    }
    std::cout << texts << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
