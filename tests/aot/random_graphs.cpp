// Each gives its outputs, then the reference's values for them, and then their tolerances.

#include <fusile/aot.hpp>

#include "support/random_program.hpp"

namespace fusile::testing {
namespace {

Results with_reference(unsigned seed) {
    const Device device(FUSILE_PROMISES_OF);
    std::vector<Tensor> found;
    std::vector<Tensor> expected;
    std::vector<float> tolerances = {0};  // so that there is one
    const RandomProgram program = random_program(seed, device);
    auto next = program.outputs.begin();
    for (const Tensor& result : program.tensors()) {
        const RandomProgram::Output& output = *next++;
        if (result.size() == 0) continue;
        found.push_back(result);
        expected.push_back(reference::upload(output.expected, device));
        tolerances.push_back(static_cast<float>(output.tolerance));
    }
    return std::tuple(found, expected, tensor(tolerances));
}

const bool has_random_graphs = [] {
    for (unsigned seed = 0; seed < FUSILE_RANDOM_GRAPHS; ++seed) {
        aot::add_graph("random_" + std::to_string(seed), {},
                       [seed](std::vector<Tensor>&) { return with_reference(seed); });
    }
    return true;
}();

}  // namespace
}  // namespace fusile::testing
