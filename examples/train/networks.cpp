#include "networks.hpp"

#include <cmath>

namespace train {
namespace {

// He's scale keeps the activations' size from layer to layer.
Layer random_layer(const fu::Tensor& key, const fu::Shape& shape) {
    const fu::Tensor weight = fu::random::normal(key, shape);
    const std::int64_t inputs = weight.size() / shape[0];
    return {weight * std::sqrt(2.0 / static_cast<double>(inputs)), fu::zeros({shape[0]})};
}

}  // namespace

Network random_network(const std::string& model, const fu::Tensor& key) {
    const std::vector<fu::Tensor> keys = fu::random::split(key, 4);
    if (model == "mlp")
        return {{}, {random_layer(keys[0], {256, 784}), random_layer(keys[1], {10, 256})}};
    return {{random_layer(keys[0], {16, 1, 3, 3}), random_layer(keys[1], {32, 16, 3, 3})},
            {random_layer(keys[2], {128, 32 * 7 * 7}), random_layer(keys[3], {10, 128})}};
}

fu::Tensor logits_of(const Network& network, const fu::Tensor& images) {
    constexpr double mean_grey = 73;
    constexpr double grey_deviation = 90;
    fu::Tensor x = (fu::expand_dims(images, 1) - mean_grey) * (1 / grey_deviation);
    for (const auto& [weight, bias] : network.convolutions)
        x = fu::relu(fu::max_pool2d(fu::nn::conv2d(x, weight, bias, {.padding = 1}), 2));
    x = fu::reshape(x, {images.shape(0), -1});
    for (const Layer& layer : network.dense) {
        x = fu::nn::linear(x, layer.weight, layer.bias);
        if (&layer != &network.dense.back()) x = fu::relu(x);
    }
    return x;
}

}  // namespace train
