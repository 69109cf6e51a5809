#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::testing {

using Tensors = std::vector<Tensor>;

/// A function of float64 tensors, which is smooth at random points between `low` and `high`.
struct DerivativeCase {
    std::string name;
    std::vector<Shape> shapes;
    std::function<Tensor(const Tensors&)> function;
    double low = 0.2;
    double high = 0.9;
    bool has_reverse_mode = true;
};

/// Between them they use every primitive and every scalar op that can give a float.
std::vector<DerivativeCase> derivative_cases();

}  // namespace fusile::testing
