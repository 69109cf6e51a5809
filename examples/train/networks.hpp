#pragma once

#include <string>
#include <vector>

#include <fusile/fusile.hpp>

namespace train {

namespace fu = fusile;

struct Layer {
    fu::Tensor weight;
    fu::Tensor bias;
    FUSILE_TREE(weight, bias)
};

struct Network {
    std::vector<Layer> convolutions;
    std::vector<Layer> dense;
    FUSILE_TREE(convolutions, dense)
};

/// "mlp" is 784-256-10. "cnn" has two convolutions with pooling before its dense layers.
Network random_network(const std::string& model, const fu::Tensor& key);

/// For each of some 28 x 28 images of bytes, a score for each class.
fu::Tensor logits_of(const Network& network, const fu::Tensor& images);

}  // namespace train
