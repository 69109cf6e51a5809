// Runs the file on the device that FUSILE_DEVICE names: embed minilm.fusile < tokens.txt
#include <fusile/fusile.hpp>

#include "batch.hpp"

namespace fu = fusile;

int main(int count, char** arguments) try {
    if (count != 2) throw std::runtime_error("usage: embed MODEL.fusile < TOKENS");
    const fu::Graph encoder = fu::load_graph(arguments[1]);
    const Batch batch(std::cin);
    const fu::Shape shape = {batch.size, batch.length};
    const auto results =
        encoder({fu::tensor(batch.tokens, shape), fu::tensor(batch.mask, shape) != 0});
    batch.print(results[0].to_vector<float>());
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
