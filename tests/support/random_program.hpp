#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/reference.hpp"

namespace fusile::testing {

using Tensors = std::vector<Tensor>;

/// A function of tensors, with arguments for it and the results that the reference gives.
struct RandomProgram {
    /// Makes the value that has its number. One without an `op` takes the next input.
    struct Step {
        std::vector<int> operands;
        std::function<Tensor(const Tensors&)> op;
        bool is_evaluated = false;  // at once, so that the graph is cut here
    };

    struct Output {
        int step = 0;
        reference::Array expected;
        reference::Real tolerance = 0;  // relative; 0 unless the last op is a math function

        /// On the error of each element.
        std::vector<reference::Real> bounds() const;
    };

    Device device;
    std::vector<reference::Array> inputs = {};
    std::vector<Step> steps = {};
    std::vector<Output> outputs = {};
    std::string text = {};  // one line for each step

    /// New tensors, which nothing else holds.
    Tensors arguments() const;
    Tensors operator()(const Tensors& given) const;
    /// The pending outputs.
    Tensors tensors() const { return (*this)(arguments()); }
};

enum class Variety : std::uint8_t { every_dtype, float32_only };

/// The same program for the same seed, on any device, less what that device does not promise. Its
/// shapes are odd, and some are empty.
RandomProgram random_program(unsigned seed, Device device, Variety variety = Variety::every_dtype);

}  // namespace fusile::testing
