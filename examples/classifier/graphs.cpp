// The build runs this file, and no program links it.

#include <fusile/aot.hpp>

namespace fu = fusile;

FUSILE_GRAPH(classify, fu::Static<std::uint8_t, 28, 28> image) {
    const fu::NamedTensors saved = fu::load_safetensors(WEIGHTS);
    const auto dense = [&](const fu::Tensor& x, const std::string& layer) {
        const std::string path = "optimiser.parameters.dense." + layer;
        return fu::nn::linear(x, saved.at(path + ".weight"), saved.at(path + ".bias"));
    };
    const fu::Tensor greys = (fu::reshape(image, {784}) - 73.0) * (1 / 90.0);
    const fu::Tensor logits = dense(fu::relu(dense(greys, "0")), "1");
    return {fu::argmax(logits).astype(fu::int32), fu::softmax(logits)};
}
