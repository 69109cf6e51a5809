// RNN, GRU and LSTM. ONNX gives them more options than `nn::lstm` has, and another order of gates.

#include <algorithm>
#include <cctype>

#include <fusile/control_flow.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

using detail::Tensors;

/// One direction of a layer.
class Cell {
public:
    Cell(const NodeCall& x, int direction, std::vector<std::string> activations)
        : x_(x), direction_(direction), activations_(std::move(activations)), feedback_(own(2)) {
        if (x.has("activations")) {
            const std::vector<std::string>& given = x.attribute("activations").texts;
            for (std::size_t i = 0; i < activations_.size(); ++i)
                activations_[i] = given.at(direction * activations_.size() + i);
        }
        if (feedback_.ndim() != 2) throw ShapeError("its recurrent weights need 3 axes");
        biases_ = split(x.has(3) ? own(3) : zeros({2 * feedback_.dim(0)}, feedback_.dtype()), 2);
    }

    const NodeCall& node() const { return x_; }
    /// This direction's part of an input.
    Tensor own(std::size_t input) const {
        return wide(taken(x_.value(input), HostArray{int64, {}, {Dim(direction_)}}, 0).tensor());
    }

    /// For all the steps at once.
    Tensor driven(const Tensor& steps) const {
        return matmul(steps, transpose(own(1))) + biases_[0];
    }
    /// The part of some gates that comes from the state.
    Tensor fed_back(const Tensor& hidden, int first, int gates) const {
        const auto rows = [&](const Tensor& all) {
            return narrow(all, 0, first * width(), gates * width());
        };
        return matmul(hidden, transpose(rows(feedback_))) + rows(biases_[1]);
    }
    Dim width() const { return feedback_.dim(1); }

    Tensor activated(std::size_t number, const Tensor& given, bool is_clipped = true) const {
        const double limit = x_.real("clip", 0);
        const Tensor y = is_clipped && x_.has("clip") ? clip(given, -limit, limit) : given;
        std::string name = activations_[number];
        std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
        if (name == "sigmoid") return sigmoid(y);
        if (name == "tanh") return tanh(y);
        if (name == "relu") return relu(y);
        fail<ValueError>("Fusile lacks its activation '{:.60}', and has Sigmoid, Tanh and Relu",
                         activations_[number]);
    }

private:
    const NodeCall& x_;
    int direction_;
    std::vector<std::string> activations_;
    Tensor feedback_;
    Tensors biases_;
};

Tensors rnn_step(const Cell& cell, const Tensors& state, const Tensor& driven) {
    return {cell.activated(0, driven + cell.fed_back(state[0], 0, 1))};
}

Tensors gru_step(const Cell& cell, const Tensors& state, const Tensor& driven) {
    const Tensor& last = state[0];
    const bool resets_after = cell.node().flag("linear_before_reset");
    const Tensors given = split(driven, 3, -1);
    const Tensors own =
        split(cell.fed_back(last, 0, resets_after ? 3 : 2), resets_after ? 3 : 2, -1);
    const Tensor update = cell.activated(0, given[0] + own[0]);
    const Tensor reset = cell.activated(0, given[1] + own[1]);
    const Tensor fresh = cell.activated(
        1, given[2] + (resets_after ? reset * own[2] : cell.fed_back(reset * last, 2, 1)));
    return {(1 - update) * fresh + update * last};
}

Tensors lstm_step(const Cell& cell, const Tensors& state, const Tensor& driven) {
    enum : std::uint8_t { input, output, forget, candidate };
    const Tensors sums = split(driven + cell.fed_back(state[0], 0, 4), 4, -1);
    const auto gate = [&](int number, const Tensor& seen) {
        return cell.activated(0, cell.node().has(7)
                                     ? sums[number] + split(cell.own(7), 3)[number] * seen
                                     : sums[number]);
    };
    const Tensor admitted = gate(input, state[1]);
    const Tensor kept = cell.node().flag("input_forget") ? 1 - admitted : gate(forget, state[1]);
    const Tensor memory = kept * state[1] + admitted * cell.activated(1, sums[candidate]);
    return {gate(output, memory) * cell.activated(2, memory, false), memory};
}

using CellStep = Tensors (*)(const Cell&, const Tensors& state, const Tensor& driven);

// Gives the outputs, and then the last state. Past a sequence's length its state stays as it is.
Tensors run_direction(const Cell& cell, CellStep step, const Tensor& steps, const Tensors& first,
                      bool is_reversed) {
    const NodeCall& x = cell.node();
    Tensors inputs = {cell.driven(steps)};
    if (x.has(4)) inputs.push_back(along(arange(steps.dim(0)), 0, 3) < along(x[4], 1, 3));
    const auto body = [&](const Tensors& now) {
        Tensors next = step(cell, now, now[first.size()]);
        next.push_back(next[0]);
        for (std::size_t i = 0; i < next.size() && x.has(4); ++i)
            next[i] = where(now.back(), next[i], i < first.size() ? now[i] : zeros_like(next[i]));
        return next;
    };
    Tensors results = detail::scan(body, first, inputs, {.reverse = is_reversed}, {});
    std::ranges::rotate(results, results.end() - 1);
    return results;
}

Results recurrent_layer(const NodeCall& x, CellStep step, std::size_t states,
                        const std::vector<std::string>& activations) {
    const std::string_view way = x.choice("direction", {"forward", "reverse", "bidirectional"});
    const bool has_batch_first = x.flag("layout");
    const auto oriented = [&](const Tensor& y) { return has_batch_first ? swapaxes(y, 0, 1) : y; };
    const Tensor steps = oriented(wide(x.with_ndim(0, 3)));

    std::vector<Tensors> outputs(1 + states);
    for (int direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
        const Cell cell(x, direction, activations);
        Tensors first;
        for (std::size_t input = 5; first.size() < states; ++input)
            first.push_back(x.has(input)
                                ? squeeze(narrow(oriented(wide(x[input])), 0, direction, 1), 0)
                                : zeros({steps.dim(1), cell.width()}, steps.dtype()));
        for (auto each = outputs.begin();
             const Tensor& y :
             run_direction(cell, step, steps, first, way == "reverse" || direction == 1))
            (each++)->push_back(astype(y, x[0].dtype()));
    }
    const Tensor all_steps = stack(outputs[0], 1);
    Results results = has_batch_first ? moveaxis(all_steps, 2, 0) : all_steps;
    for (std::size_t i = 1; i <= states; ++i) results.emplace_back(oriented(stack(outputs[i])));
    return results;
}

}  // namespace

Ops recurrent_ops() {
    using X = const NodeCall&;
    return {
        {"GRU",
         [](X x) {
             return recurrent_layer(x, gru_step, 1, {"Sigmoid", "Tanh"});
         },
         "activations clip direction hidden_size layout linear_before_reset"},
        {"LSTM",
         [](X x) {
             return recurrent_layer(x, lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"});
         },
         "activations clip direction hidden_size input_forget layout"},
        {"RNN", [](X x) { return recurrent_layer(x, rnn_step, 1, {"Tanh"}); },
         "activations clip direction hidden_size layout"},
    };
}

}  // namespace fusile::onnx
