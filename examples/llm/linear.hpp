// A linear layer, whose weight may be quantised, in pieces, or adapted.
#pragma once

#include <variant>
#include <vector>

#include <fusile/fusile.hpp>

namespace llm {

namespace fu = fusile;

/// Of shape (outputs, inputs).
using Matrix = std::variant<fu::Tensor, fu::nn::Quantized>;

/// A change of low rank to a weight, as in LoRA: the weight becomes `weight + up @ down`.
struct Adapter {
    fu::Tensor down;
    fu::Tensor up;
    FUSILE_TREE(down, up)
};

struct Linear {
    /// The weight's rows. They are in several pieces if those differ in format, or if a device
    /// could not bind them as one.
    std::vector<Matrix> pieces;
    std::optional<fu::Tensor> bias = {};
    std::optional<Adapter> adapter = {};

    std::int64_t inputs() const;
    std::int64_t outputs() const;

    fu::Tensor operator()(const fu::Tensor& x) const;
    /// The weight as an embedding. The tokens must be in range.
    fu::Tensor rows_at(const fu::Tensor& tokens, fu::DType dtype) const;
};

fu::Shape shape_of(const Matrix& matrix);

/// Cuts a matrix of floats into pieces that any device can bind.
std::vector<fu::Tensor> in_bindable_pieces(const fu::Tensor& matrix);

}  // namespace llm
