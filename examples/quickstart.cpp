// Finds each point's nearest centre. Set FUSILE_DEVICE=cuda to run it on a GPU.
#include <iostream>

#include <fusile/fusile.hpp>

namespace fu = fusile;

int main() try {
    const fu::Tensor points = fu::tensor<float>({0.1, 0.2, 0.9, 0.8, 0.4, 0.3, 1.0, 1.5}, {4, 2});
    const fu::Tensor centres = fu::tensor<float>({0, 0, 1, 1}, {2, 2});

    // Nothing runs yet, and the 4 x 2 x 2 differences are never stored.
    const fu::Tensor distances = fu::sum(fu::square(fu::expand_dims(points, 1) - centres), -1);
    const fu::Tensor nearest = fu::argmin(distances, 1);
    std::cout << fu::explain(nearest) << '\n';

    // Reading a tensor compiles and runs what it needs.
    std::cout << "nearest centres: " << nearest << '\n';
    std::cout << "squared distances:\n" << distances << '\n';
    std::cout << "their total: " << fu::sum(distances).item<float>() << '\n';
    std::cout << fu::stats().launches << " kernels ran on " << nearest.device() << '\n';
} catch (const fu::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
