// Composite ops: what a trace records, and what the pass makes of it for each target.

#include "graph/passes/decompose.hpp"

#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "transforms/graph.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> composites_in(const graph::Program& program) {
    std::vector<std::string> names;
    for (const graph::Operation& operation : program.operations) {
        if (const auto* composite = std::get_if<graph::Composite>(&operation.primitive))
            names.emplace_back(composite->op->name);
        if (const auto* loop = std::get_if<graph::ScanLoop>(&operation.primitive))
            std::ranges::copy(composites_in(loop->body->program), std::back_inserter(names));
    }
    return names;
}

template <class Kind>
std::ptrdiff_t count_of_kind(const graph::Program& program) {
    return std::ranges::count_if(program.operations, graph::is<Kind>, &graph::Operation::primitive);
}

graph::Program traced_on(const Dims& shape, const std::function<Tensor(const Tensor&)>& f) {
    const graph::TensorType type{float32, shape};
    return graph::trace_fragment(
        {&type, 1}, {"test"}, [&](const std::vector<Tensor>& x) { return std::vector{f(x[0])}; });
}

Target target_of_kind(Processor processor) {
    Target target = context_of(Device("check")).target();
    target.processor = processor;
    return target;
}

TEST(Decompose, AnExportKeepsOpsWholeInLoopsToo) {
    const Graph graph = export_graph(
        [](const Tensor& x) {
            const auto step = [](const Tensor& /*i*/, const Tensor& state) {
                return softmax(state);
            };
            const Tensor y = nn::layer_norm(nn::attention(x, x, x));
            return concat({x, fori_loop(0, 3, step, nn::gelu(y))});
        },
        Spec{{Dim("length"), 8}});
    EXPECT_THAT(composites_in(detail::GraphParts::of(graph).body->program),
                ElementsAre("nn.attention", "nn.layer_norm", "nn.gelu", "softmax", "concat"));
}

TEST(Decompose, OneProgramGetsTheFormThatSuitsEachTarget) {
    const graph::Program product =
        traced_on({12, 64}, [](const Tensor& x) { return matmul(x, transpose(x)); });
    EXPECT_EQ(count_of_kind<graph::Matmul>(decompose(product, target_of_kind(Processor::cpu))), 1);
    const graph::Program thin = decompose(product, target_of_kind(Processor::gpu));
    EXPECT_EQ(count_of_kind<graph::Matmul>(thin), 0);
    EXPECT_EQ(count_of_kind<graph::Reduce>(thin), 1);
}

TEST(Decompose, SizesChooseTheAlgorithm) {
    const Target target = target_of_kind(Processor::gpu);
    const auto decomposed = [&](const Dims& shape, Tensor (*f)(const Tensor&)) {
        graph::Program program = decompose(traced_on(shape, f), target);
        EXPECT_THAT(composites_in(program), ElementsAre());
        return program;
    };
    const auto rows = [](const Tensor& x) { return softmax(x); };
    EXPECT_EQ(count_of_kind<graph::Reduce>(decomposed({100}, rows)), 2);
    EXPECT_EQ(count_of_kind<graph::Reduce>(decomposed({1 << 24}, rows)), 1);
    const auto attend = [](const Tensor& x) { return nn::attention(x, x, x); };
    EXPECT_EQ(count_of_kind<graph::Attention>(decomposed({32, 8}, attend)), 1);
    EXPECT_EQ(count_of_kind<graph::Attention>(decomposed({4, 8}, attend)), 0);
}

TEST(Decompose, ACompositeByNameIsChecked) {
    using graph::make_composite;
    const auto type_of = [](const graph::Composite& composite,
                            const std::vector<graph::TensorType>& operands) {
        return result_type(composite, operands);
    };
    const graph::Composite variance = make_composite("var", {{"axes", std::vector{0}}});
    EXPECT_EQ(type_of(variance, {{complex64, {3, 4}}}), (graph::TensorType{float32, {1, 4}}));
    EXPECT_ERROR(type_of(variance, {}), ValueError, "var", "0 operands");
    EXPECT_ERROR(type_of(variance, {{float32, {}}}), ShapeError, "axis 0");
    EXPECT_ERROR(type_of(variance, {{int32, {3}}}), TypeError, "int32");
    EXPECT_ERROR(type_of(make_composite("nn.layer_norm", {{"has_bias", true}}),
                         {{float32, {3}}, {float32, {}}}),
                 ValueError, "2 operands");
    EXPECT_ERROR(make_composite("variance"), ValueError, "no op 'variance'");
    EXPECT_ERROR(make_composite("var", {{"axis", true}}), ValueError, "no attribute 'axis'");
    EXPECT_ERROR(make_composite("var", {{"axes", 1.0}}), ValueError, "wrong type");
}

}  // namespace
}  // namespace fusile::testing
