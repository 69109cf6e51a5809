#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/sizes/estimate.hpp"
#include "base/sizes/sized_text.hpp"
#include "graph/shapes/index.hpp"
#include "kernel/dsl/pipelines.hpp"
#include "plan/plan.hpp"

namespace fusile::loops {

/// Past this size, the indices that masked threads compute might not fit an int32.
inline constexpr std::int64_t max_narrow_index = std::int64_t{1} << 30;

inline DType index_dtype_for(const Dims& reaches) {
    const auto is_narrow = [](const Dim& reach) { return assume_at_most(reach, max_narrow_index); };
    return std::ranges::all_of(reaches, is_narrow) ? int32 : int64;
}

/// Returns text such as "3 groups of 256", for `explain`.
SizedText describe_groups(const Dim& groups, int group_size);

/// Divides by a size with a multiplication and a shift, whose constants the host computes.
class Divisor {
public:
    Divisor(lang::Expr size, lang::Expr multiplier, lang::Expr shift)
        : size_(size), multiplier_(multiplier), shift_(shift) {}

    lang::Expr size() const { return size_; }
    /// `x` must not be negative.
    lang::Expr quotient(lang::Expr x) const;
    lang::Expr remainder(lang::Expr x) const { return x - quotient(x) * size_; }

private:
    lang::Expr size_;
    lang::Expr multiplier_;
    lang::Expr shift_;
};

/// The launch arguments of the kernel being traced. Sizes and scalars are passed as arguments, so
/// that one compiled kernel serves all their values.
class Arguments {
public:
    /// After `capacity` sizes, further ones become constants in the kernel.
    Arguments(DType index_dtype, int capacity) : index_dtype_(index_dtype), capacity_(capacity) {}

    DType index_dtype() const { return index_dtype_; }
    lang::Expr literal(std::int64_t value) const { return lang::constant(value, index_dtype_); }

    /// Each call adds an argument. Sharing equal ones would make the code depend on coincidences.
    lang::Expr size(const Dim& value) { return add(value, index_dtype_); }
    Divisor divisor(const Dim& value);
    /// Adds the arguments that describe an input to TMA.
    lang::TensorMap tensor_map(const lang::Array& input, graph::Layout layout);
    /// From here on, sizes such as the strides and offsets within a small matrix are constants.
    void compile_in_small_sizes() { compiles_in_small_sizes_ = true; }

    /// Returns the argument that holds the program's scalar with this number.
    lang::Expr scalar(int number, DType dtype);

    /// Returns a launch with these arguments. The caller fills in its kernel and its slots.
    runtime::LaunchStep launch_of(const Dim& groups, const Estimate& work) const;

private:
    lang::Expr add(const Dim& value, DType dtype);

    DType index_dtype_;
    int capacity_;
    bool compiles_in_small_sizes_ = false;
    std::vector<Dim> values_;
    std::vector<runtime::ScalarBinding> bindings_;
    std::map<int, lang::Expr> scalars_;
};

}  // namespace fusile::loops
