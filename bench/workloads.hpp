// The workloads, as a user would write them. formulas.py has the same for the peers.
#pragma once

#include <string>
#include <vector>

#include <fusile/fusile.hpp>

namespace bench {

namespace fu = fusile;

using Tensors = std::vector<fu::Tensor>;

struct Input {
    fu::Shape shape;
    fu::DType dtype = fu::float32;
};

struct Workload {
    std::string name;
    Tensors (*function)(const Tensors& inputs);
    /// Each is filled with uniform random values from 0.5 to 1.5.
    std::vector<Input> inputs;
};

/// Whether a device is taken for a GPU: work on it is asynchronous, and the inputs are larger.
bool is_gpu(fu::Device device);

/// The workloads with these names, or all if there are none, at the sizes for `device`.
std::vector<Workload> select_workloads(const std::vector<std::string>& names, fu::Device device);

}  // namespace bench
