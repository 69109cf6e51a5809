#include "linear.hpp"

namespace llm {

fu::Shape shape_of(const Matrix& matrix) {
    return std::visit([](const auto& weight) { return weight.dims().values(); }, matrix);
}

std::int64_t Linear::inputs() const { return shape_of(pieces.front())[1]; }

std::int64_t Linear::outputs() const {
    std::int64_t count = 0;
    for (const Matrix& piece : pieces) count += shape_of(piece)[0];
    return count;
}

fu::Tensor Linear::operator()(const fu::Tensor& x) const {
    std::vector<fu::Tensor> parts;
    for (const Matrix& piece : pieces)
        parts.push_back(std::visit([&](const auto& w) { return fu::nn::linear(x, w); }, piece));
    fu::Tensor y = fu::concat(parts, -1);
    if (bias) y = y + *bias;
    if (adapter)
        y = y + fu::nn::linear(fu::nn::linear(x, adapter->down), adapter->up).astype(y.dtype());
    return y;
}

fu::Tensor Linear::rows_at(const fu::Tensor& tokens, fu::DType dtype) const {
    fu::Tensor rows;
    for (std::int64_t first = 0; const Matrix& piece : pieces) {
        const std::int64_t count = shape_of(piece)[0];
        const fu::Tensor places = fu::clip(tokens - first, 0, count - 1);
        const fu::Tensor own =
            std::visit([&](const auto& w) { return fu::nn::embedding(places, w); }, piece);
        rows = first == 0 ? own : fu::where(fu::expand_dims(tokens, 1) >= first, own, rows);
        first += count;
    }
    return rows.astype(dtype);
}

std::vector<fu::Tensor> in_bindable_pieces(const fu::Tensor& matrix) {
    constexpr std::int64_t webgpu_binding_bytes = 128 << 20;
    return fu::chunk(matrix, matrix.nbytes() / webgpu_binding_bytes + 1);
}

}  // namespace llm
