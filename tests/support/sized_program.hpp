#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

namespace fusile::testing {

/// A random function whose inputs' shapes follow from two sizes. Its ops read their extents from
/// their operands, so it can be traced at any sizes, symbolic ones too. Its values are small whole
/// numbers, so any order of a sum gives the same bits, unless it ends in a softmax or a norm.
class SizedProgram {
public:
    using Tensors = std::vector<Tensor>;

    explicit SizedProgram(unsigned seed);

    std::vector<Spec> specs(const Dim& n, const Dim& m) const;
    Tensors arguments(std::int64_t n, std::int64_t m, Device device) const;
    Tensors operator()(const Tensors& inputs) const;

    const std::string& text() const { return text_; }
    /// Whether the last output is rounded.
    bool is_inexact() const { return is_inexact_; }

private:
    class Writer;

    struct Step {
        std::vector<int> operands;
        std::function<Tensor(const Tensors&)> op;
    };

    /// For each axis of each input: the size that it has, or else an extent of its own.
    static constexpr std::int64_t first_size = -1;
    static constexpr std::int64_t second_size = -2;
    std::vector<Shape> inputs_;
    std::vector<Step> steps_;
    std::vector<int> outputs_;
    std::string text_;
    bool is_inexact_ = false;
};

}  // namespace fusile::testing
