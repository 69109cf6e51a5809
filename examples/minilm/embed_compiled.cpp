// The same, with the model compiled in and no Fusile: embed_compiled < tokens.txt
#include <encoder.hpp>

#include "batch.hpp"

constexpr std::int64_t width = 384;

int main() try {
    const Batch batch(std::cin);
    std::vector<float> sentences(batch.size * width);
    std::vector<float> states(batch.size * batch.length * width);
    const fusile::Span<const bool> mask(reinterpret_cast<const bool*>(batch.mask.data()),
                                        batch.mask.size());
#ifdef GPU
    static encoder::GPU gpu;
    const fusile::Status status =
        gpu.minilm_from_host({batch.size, batch.length}, batch.tokens, mask, sentences, states);
#else
    static fusile::Workspace<encoder::minilm_workspace_bytes> workspace;
    const fusile::Status status = encoder::minilm({batch.size, batch.length}, batch.tokens, mask,
                                                  sentences, states, workspace);
#endif
    if (status == FUSILE_SHAPE_ERROR)
        throw std::runtime_error("give 1 to 32 sentences, of up to 512 tokens");
    if (status == FUSILE_INDEX_ERROR) throw std::runtime_error("a token is not in the vocabulary");
    if (status != FUSILE_OK) throw std::runtime_error("the device is missing or full");
    batch.print(sentences);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
