// The workloads, as a user would write them. formulas.py has the same for the peers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

namespace bench {

namespace fu = fusile;

using Tensors = std::vector<fu::Tensor>;

struct Input {
    fu::Shape shape;
    fu::DType dtype = fu::float32;
    /// Its values are uniformly random between these.
    float low = 0.5F;
    float high = 1.5F;
};

struct Workload {
    std::string name;
    std::function<Tensors(const Tensors& inputs)> function;
    std::vector<Input> inputs;
    /// Whether the function only records its work, as any does without `jit`.
    bool is_lazy = true;
};

/// Whether a device is taken for a GPU: work on it is asynchronous, and the inputs are larger.
bool is_gpu(fu::Device device);

// The sizes are a GPU's if `is_large`, and else a CPU's.

/// The sixteen large workloads, and one that shows the cost of a call.
std::vector<Workload> fusion_suite(bool is_large);
/// The same functions at other sizes, axes and dtypes. A name is the function's, a slash, and what
/// differs.
std::vector<Workload> neighbours(bool is_large);
/// Products, convolutions, attention and sorting.
std::vector<Workload> routines(bool is_large);

/// Replays of `jit`: the cost of a call, and a training step. training.py has the same for the
/// peers.
std::vector<Workload> jit_workloads();

/// GPT-2 small: one token in the middle of the context, and a prompt that fills it.
std::vector<Workload> gpt2_workloads(bool is_large);

/// A Llama of 1B parameters decodes a token, with weights of 16, 8 and 4 bits.
std::vector<Workload> llama_workloads();

/// Those with these names, or all if there are none.
std::vector<Workload> select_workloads(std::vector<Workload> all,
                                       const std::vector<std::string>& names);

}  // namespace bench
