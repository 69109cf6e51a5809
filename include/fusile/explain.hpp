// What evaluating some tensors would run. jit.hpp and graph.hpp explain their calls likewise.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

/// One kernel launch, or one call of a vendor's library.
struct KernelReport {
    std::string name;
    /// "elementwise", "row held on chip", "looped row", "column" or "scatter", after "split " if
    /// the kernel leaves partial results for the next. Scans, sorts and products have their own.
    std::string schedule;
    /// The loops' extents, and how they are spread over the device.
    std::string layout;
    /// The ops that it computes, in order.
    std::vector<std::string> ops;
    /// For each tensor that it stores: the op and line that made it, and why it is stored.
    std::vector<std::string> reasons;
    std::int64_t bytes_read = 0;
    std::int64_t bytes_written = 0;
    /// What the device's compiler is given: LLVM IR, CUDA C++, or kernel IR for `check`.
    std::string source;
    /// The places of the nearest earlier kernels that must finish before it starts.
    std::vector<int> follows;
    /// The file and line of its last op, such as "main.cpp:12". Empty if that is not known.
    std::string line;
    /// The types of the tensors that it reads and, after an arrow, of those that it writes.
    std::string shapes;
    /// The floating-point operations of its ops as they are written. A math function counts as one.
    std::int64_t flops = 0;
    /// The loop transforms of its schedule, such as "parallel: bind(256 threads) unroll(2)".
    std::string transforms;
};

/// Consecutive kernels that are the body of a loop, or one side of a branch.
struct RegionReport {
    /// Such as "repeat 32 times".
    std::string title;
    int first_kernel = 0;
    int kernel_count = 0;
};

struct Explanation {
    /// In launch order. A loop's body is listed once.
    std::vector<KernelReport> kernels;
    /// Each comes before those that it contains.
    std::vector<RegionReport> regions;
};

struct ExplanationFormat {
    bool source = false;  ///< also print each kernel's generated source
};

std::string to_string(const Explanation& explanation, ExplanationFormat format = {});
std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

/// The kernels that `eval` of these tensors would launch now. Compiles and runs nothing.
Explanation explain(const std::vector<Tensor>& tensors);

template <TensorLike... Rest>
Explanation explain(const Tensor& first, const Rest&... rest) {
    return explain(std::vector<Tensor>{first, rest...});
}

}  // namespace fusile
