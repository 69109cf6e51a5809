// Each gives its outputs, then the reference's values for them, and then the bounds on their
// errors.

#include <fusile/aot.hpp>

#include "support/random_program.hpp"

namespace fusile::testing {
namespace {

Results with_reference(unsigned seed, const Tensor& is_true) {
    const Device device(FUSILE_PROMISES_OF);
    std::vector<Tensor> found;
    std::vector<Tensor> expected;
    std::vector<Tensor> bounds;
    RandomProgram program = random_program(seed, device);
    program.device = is_true.device();
    // The build would compute what follows from embedded tensors alone.
    std::vector<Tensor> arguments = program.arguments();
    for (Tensor& x : arguments) x = where(is_true, x, zeros_like(x));
    auto next = program.outputs.begin();
    for (const Tensor& result : program(arguments)) {
        const RandomProgram::Output& output = *next++;
        if (result.size() == 0) continue;
        found.push_back(result);
        expected.push_back(reference::upload(output.expected, device));
        bounds.push_back(reference::upload(
            reference::astype({float64, result.shape(), output.bounds()}, float32), device));
    }
    return std::tuple(found, expected, bounds, zeros({1}));  // so that there is a result
}

const bool has_random_graphs = [] {
    for (unsigned seed = 0; seed < FUSILE_RANDOM_GRAPHS; ++seed) {
        aot::add_graph("random_" + std::to_string(seed), {{"is_true", bool_}},
                       [seed](std::vector<Tensor>& x) { return with_reference(seed, x[0]); });
    }
    return true;
}();

}  // namespace
}  // namespace fusile::testing
