// The layers that go along a sequence: recurrences, and the rotation of features by position.

#include <cmath>

#include <fusile/control_flow.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>

#include "api/weak.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

/// A recurrent layer's operands, in the dtype that it computes in.
class Recurrence {
public:
    Recurrence(const Call& call, const Operand& x, const RecurrentWeights& weights, int gates)
        : call_(call), inputs_(call, x), gates_(gates), weight_hh_(wide(weights.weight_hh)) {
        const Tensor& values = inputs_.values;
        require_ndim(call, values, 2);
        require_ndim(call, weight_hh_, 2, 2);
        const Dim rows = gates * weight_hh_.dim(1);
        if (weight_hh_.dim(0) != rows || weights.weight_ih.dims() != Dims{rows, values.dim(-1)}) {
            fail<ShapeError>(
                "{}: the weights have shapes {} and {}, and need ({}, {}) and ({}, {})", call.op(),
                format_shape(weights.weight_ih.dims()), format_shape(weight_hh_.dims()), rows,
                values.dim(-1), rows, weight_hh_.dim(1));
        }
        if (weights.bias_hh) bias_hh_ = wide(*weights.bias_hh);
        // The inputs' share of the gates is one large product, outside the loop.
        driven = linear(values, wide(weights.weight_ih),
                        weights.bias_ih ? OptionalTensor(wide(*weights.bias_ih)) : std::nullopt);
    }

    Tensor first_state(const OptionalTensor& given) const {
        Dims shape(driven.dims().begin() + 1, driven.dims().end());
        shape.back() = weight_hh_.dim(1);
        if (!given) return call_.constant({driven.dtype()}, shape, driven.device());
        require_broadcasts_to(call_, given->dims(), shape);
        return call_.expand(wide(*given), shape);
    }

    Tensor fed_back(const Tensor& hidden) const { return linear(hidden, weight_hh_, bias_hh_); }
    std::vector<Tensor> gates(const Tensor& all) const { return split(all, gates_, -1); }
    Tensor finish(const Tensor& x) const { return inputs_.finish(x); }

    Tensor driven;

private:
    Tensor wide(const Tensor& x) const { return call_.cast(x, inputs_.values.dtype()); }

    const Call& call_;
    WideFloats inputs_;
    int gates_;
    Tensor weight_hh_;
    OptionalTensor bias_hh_;
};

}  // namespace

Lstm lstm(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& hidden,
          const OptionalTensor& cell, RecurrentOptions options) {
    const Call call("lstm", x);
    const Recurrence layer(call, x, weights, 4);
    using State = std::array<Tensor, 2>;
    const auto step = [&](const State& last, const Tensor& driven) {
        const Call inside(call.origin());
        enum : std::uint8_t { input, forget, candidate, output };
        const std::vector<Tensor> gate = layer.gates(driven + layer.fed_back(last[0]));
        const Tensor kept =
            sigmoid(gate[forget]) * last[1] + sigmoid(gate[input]) * tanh(gate[candidate]);
        const Tensor shown = sigmoid(gate[output]) * tanh(kept);
        return std::pair(State{shown, kept}, shown);
    };
    const auto [last, outputs] =
        scan(step, State{layer.first_state(hidden), layer.first_state(cell)}, layer.driven,
             {.reverse = options.reverse});
    return {layer.finish(outputs), layer.finish(last[0]), layer.finish(last[1])};
}

Gru gru(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& hidden,
        RecurrentOptions options) {
    const Call call("gru", x);
    const Recurrence layer(call, x, weights, 3);
    const auto step = [&](const Tensor& last, const Tensor& driven) {
        const Call inside(call.origin());
        enum : std::uint8_t { reset, update, candidate };
        const std::vector<Tensor> given = layer.gates(driven);
        const std::vector<Tensor> own = layer.gates(layer.fed_back(last));
        const Tensor fresh =
            tanh(given[candidate] + sigmoid(given[reset] + own[reset]) * own[candidate]);
        const Tensor next = fresh + sigmoid(given[update] + own[update]) * (last - fresh);
        return std::pair(next, next);
    };
    const auto [last, outputs] =
        scan(step, layer.first_state(hidden), layer.driven, {.reverse = options.reverse});
    return {layer.finish(outputs), layer.finish(last)};
}

Tensor rope(const Operand& x, const Operand& positions, const RopeOptions& options) {
    const Call call("rope", x);
    const WideFloats wide(call, x);
    const Tensor& values = wide.values;
    require_ndim(call, values, 2);
    const Dim features = options.features.value_or(values.dim(-1));
    if (features % 2 != 0 || features < 2 || features > values.dim(-1))
        fail<ValueError>("rope: {} of {} features cannot be turned in pairs", features,
                         values.dim(-1));
    if (!(options.base > 0) || std::isinf(options.base))
        fail<ValueError>("rope: the base is {}; use a positive number", options.base);

    const Device device = values.device();
    Dims shape(values.dims().begin(), values.dims().end() - 1);
    const bool is_start = positions.number() || positions.tensor(call.op()).ndim() == 0;
    const Tensor places = is_start ? call.iota(int64, {shape.back()}, device) + positions
                                   : positions.tensor(call.op());
    require_broadcasts_to(call, places.dims(), shape);
    const Dim pairs = features / 2;
    const Tensor rates =
        pow(options.base, astype(call.iota(int32, {pairs}, device), values.dtype()) / -pairs);
    const Tensor angles = expand_dims(astype(places, values.dtype()), -1) * rates;

    const int pair_axis = options.interleaved ? -1 : -2;
    Dims paired = shape;
    paired.insert(paired.end(), {options.interleaved ? pairs : 2, options.interleaved ? 2 : pairs});
    const std::vector<Tensor> part =
        unstack(call.reshape(narrow(values, -1, 0, features), paired), pair_axis);
    shape.push_back(features);
    const Tensor turned = call.reshape(stack({part[0] * cos(angles) - part[1] * sin(angles),
                                              part[1] * cos(angles) + part[0] * sin(angles)},
                                             pair_axis),
                                       shape);
    return wide.finish(
        concat({turned, narrow(values, -1, features, values.dim(-1) - features)}, -1));
}

FUSILE_FIELDS(RecurrentWeights, weight_ih, weight_hh, bias_ih, bias_hh)
FUSILE_FIELDS(RecurrentOptions, reverse)
FUSILE_FIELDS(RopeOptions, base, interleaved, features)

FUSILE_OP(nn::lstm, "x, weights, hidden=None, cell=None -> Lstm(outputs, hidden, cell)",
          "One LSTM layer along the first axis. `weights` has PyTorch's two, and then any biases.");
FUSILE_OP(nn::gru, "x, weights, hidden=None -> Gru(outputs, hidden)",
          "One GRU layer along the first axis. `weights` has PyTorch's two, and then any biases.");
FUSILE_OP(nn::rope, "x, positions=0",
          "Turns pairs of features by angles that grow with the position.");

}  // namespace fusile::nn
