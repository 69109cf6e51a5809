#include "checkpoint.hpp"

#include <fmt/format.h>

namespace llm {
namespace {

template <class Tree>
Tree on_default_device(const Tree& tree) {
    Tree moved =
        fu::tree::map([](const fu::Tensor& x) { return x.to(fu::default_device()); }, tree);
    fu::eval(moved);
    return moved;
}

// One product is quicker than two. It gives nothing if the formats differ.
std::optional<Matrix> joined(const Matrix& first, const Matrix& second) {
    if (first.index() != second.index()) return std::nullopt;
    if (const auto* floats = std::get_if<fu::Tensor>(&first))
        return fu::concat({*floats, std::get<fu::Tensor>(second)});
    const auto& a = std::get<fu::nn::Quantized>(first);
    const auto& b = std::get<fu::nn::Quantized>(second);
    if (a.levels.dtype() != b.levels.dtype() || a.scales.shape(0) != b.scales.shape(0))
        return std::nullopt;
    return fu::tree::map(
        [](const fu::Tensor& x, const fu::Tensor& y) {
            return fu::concat({x, y}, 1);
        },
        a, b);
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path path, std::map<std::string, Matrix> tensors,
                       const Precision& precision)
    : path_(std::move(path)), tensors_(std::move(tensors)), precision_(precision) {}

const Matrix& Checkpoint::find(const std::string& name) const {
    if (!has(name)) throw fu::FileError(fmt::format("{} has no tensor '{}'", path_.string(), name));
    return tensors_.at(name);
}

fu::Tensor Checkpoint::floats(const std::string& name) const {
    const auto* values = std::get_if<fu::Tensor>(&find(name));
    if (values == nullptr)
        throw fu::FileError(fmt::format("{}: '{}' must not be quantised", path_.string(), name));
    return on_default_device(values->astype(precision_.dtype));
}

Norm Checkpoint::norm(const std::string& name) const {
    Norm norm{floats(name + ".weight")};
    if (has(name + ".bias")) norm.bias = floats(name + ".bias");
    return norm;
}

std::vector<Matrix> Checkpoint::prepared(const Matrix& matrix) const {
    const auto* values = std::get_if<fu::Tensor>(&matrix);
    if (values == nullptr) return {on_default_device(std::get<fu::nn::Quantized>(matrix))};
    std::vector<Matrix> pieces;
    if (const auto& options = precision_.quantize) {
        for (const fu::Tensor& piece : in_bindable_pieces(values->astype(fu::float32)))
            pieces.emplace_back(on_default_device(fu::nn::quantize(piece, *options)));
    } else {
        for (const fu::Tensor& piece : in_bindable_pieces(values->astype(precision_.dtype)))
            pieces.emplace_back(on_default_device(piece));
    }
    return pieces;
}

Linear Checkpoint::linear(const std::vector<std::string>& names) const {
    std::vector<Matrix> runs;
    std::vector<fu::Tensor> biases;
    for (const std::string& name : names) {
        const Matrix& weight = find(name + ".weight");
        const fu::Shape shape = shape_of(weight);
        if (shape.size() != 2 || (!runs.empty() && shape[1] != shape_of(runs[0])[1])) {
            throw fu::FileError(fmt::format("{}: '{}.weight' cannot have the shape ({})",
                                            path_.string(), name, fmt::join(shape, ", ")));
        }
        if (auto longer = runs.empty() ? std::nullopt : joined(runs.back(), weight)) {
            runs.back() = *std::move(longer);
        } else {
            runs.push_back(weight);
        }
        if (has(name + ".bias")) biases.push_back(floats(name + ".bias"));
    }
    Linear layer;
    for (const Matrix& run : runs) std::ranges::move(prepared(run), back_inserter(layer.pieces));
    if (!biases.empty()) layer.bias = on_default_device(fu::concat(biases));
    return layer;
}

Weights llama_weights(const Checkpoint& checkpoint, const LlamaNames& names, std::int64_t blocks) {
    const Linear words = checkpoint.linear({names.words});
    Weights weights{words,
                    {},
                    checkpoint.norm(names.last_norm),
                    {},
                    names.head.empty() ? words : checkpoint.linear({names.head})};
    for (std::int64_t number = 0; number < blocks; ++number) {
        const std::string in = fmt::format("{}.{}.", names.blocks, number);
        weights.blocks.push_back(
            {checkpoint.norm(in + names.attention_norm),
             checkpoint.linear({in + names.queries, in + names.keys, in + names.values}),
             checkpoint.linear({in + names.attention_out}), checkpoint.norm(in + names.mlp_norm),
             checkpoint.linear({in + names.gate, in + names.up}),
             checkpoint.linear({in + names.down})});
    }
    return weights;
}

}  // namespace llm
