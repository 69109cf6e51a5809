// Comparing what two ways of writing one computation run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

#include "support/reference.hpp"

namespace fusile::testing {

using Inputs = std::vector<Tensor>;
using Function = std::function<Tensor(const Inputs&)>;

/// Stored, so that it adds nothing to a plan.
inline Tensor stored(const Tensor& x) { return reference::upload(reference::download(x)); }

inline Tensor normal_values(int seed, const Shape& shape, DType dtype = float32) {
    return stored(random::normal(random::key(seed), shape).astype(dtype));
}

/// A line for each kernel, with all that `explain` says of it but for the lines of the source.
inline std::vector<std::string> plan_of(const Tensor& x) {
    std::vector<std::string> lines;
    for (const KernelReport& kernel : explain(x).kernels) {
        std::string line = kernel.name + ", " + kernel.schedule + ", " + kernel.layout + ":";
        for (const std::string& op : kernel.ops) line += " " + op;
        lines.push_back(line + ", " + std::to_string(kernel.bytes_read + kernel.bytes_written));
    }
    return lines;
}

inline std::int64_t count_launches(const std::function<Tensor()>& f) {
    const std::int64_t before = stats().launches;
    eval(f());
    return stats().launches - before;
}

}  // namespace fusile::testing
