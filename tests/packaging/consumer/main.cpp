#include <iostream>

#include <fusile/fusile.hpp>

namespace fu = fusile;

int main() {
    const fu::Tensor x = fu::tensor<float>({1, 2, 3, 4}, {2, 2}, fu::Device("cpu"));
    std::cout << fu::sum(x * x, 1) << '\n';
}
