// Exported graphs, and plans that serve many sizes.
#include <cmath>
#include <numeric>
#include <thread>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

using Graphs = OnEveryDevice;
using Floats = std::vector<float>;

Tensor counting(const Shape& shape) {
    Floats values(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
    std::iota(values.begin(), values.end(), 0.0F);
    return tensor(values, shape);
}

// The rows of `counting({rows, 3})`, times (1, 10, 100), less the number of rows.
Graph weighing() {
    const Tensor weights = tensor<float>({1, 10, 100}, {3}, Device("cpu"));
    return export_graph([&](const Tensor& x) { return sum(x * weights, 1) - x.dim(0); },
                        Spec{{Dim("rows", {0, 600}), 3}, float32, "x"});
}

Floats weighed(std::int64_t rows) {
    Floats expected;
    for (std::int64_t row = 0; row < rows; ++row)
        expected.push_back(static_cast<float>(333 * row + 210 - rows));
    return expected;
}

TEST_P(Graphs, RunAtSizesThatWereNeverTraced) {
    const Graph graph = weighing();
    EXPECT_EQ(to_string(graph.outputs()[0].shape[0]), "rows");
    EXPECT_EQ(graph.weights().size(), 1);
    for (const std::int64_t rows : {7, 0, 1, 600, 128, 2}) {
        const Tensor result = graph({counting({rows, 3})})[0];
        EXPECT_EQ(result.device(), device());
        EXPECT_EQ(result.to_vector<float>(), weighed(rows));
    }
}

TEST_P(Graphs, PlanOnceForEachClassOfSizes) {
    const Graph graph = weighing();
    reset_stats();
    for (std::int64_t rows = 1; rows <= 512; ++rows)
        ASSERT_EQ(graph({counting({rows, 3})})[0].to_vector<float>(), weighed(rows));
    EXPECT_LE(stats().plans, 8);
}

TEST_P(Graphs, WorkUnderTransforms) {
    const Graph graph = weighing();
    const auto f = [&](const Tensor& x) { return graph({x})[0]; };
    EXPECT_EQ(jit(f)(counting({4, 3})).to_vector<float>(), weighed(4));
    EXPECT_EQ(grad([&](const Tensor& x) { return sum(f(x)); })(counting({2, 3})).to_vector<float>(),
              (Floats{1, 10, 100, 1, 10, 100}));
    EXPECT_EQ(vmap(f)(counting({2, 1, 3})).to_vector<float>(), (Floats{209, 542}));
}

TEST_P(Graphs, NestInOtherGraphs) {
    const Graph inner = weighing();
    const Graph outer = export_graph(
        [&](const Tensor& x) {
            return inner({reshape(x, {-1, 3})});
        },
        Spec{{Dim("rows", {.max = 300}), 6}, float32});
    EXPECT_EQ(outer({counting({5, 6})})[0].to_vector<float>(), weighed(10));
}

TEST_P(Graphs, ReadASizeFromAMultipleOfIt) {
    const Dim n("n");
    const Graph graph = export_graph(
        [](const NamedTensors& x) {
            return slice(x.at("odd"), {{1, {}, 2}}) + x.at("short");
        },
        std::map<std::string, Spec>{{"odd", {{2 * n + 1}}}, {"short", {{1}}}});
    EXPECT_EQ(graph({counting({7}), ones({1})})[0].to_vector<float>(), (Floats{2, 4, 6}));
    EXPECT_ERROR(graph({counting({8}), ones({1})}), ShapeError, "'odd' has shape (8,)",
                 "2 * n + 1");
}

TEST_P(Graphs, ReportABadIndexWithTheExtentOfTheCall) {
    const Graph graph = export_graph([](const Tensor& x, const Tensor& i) { return take(x, i, 0); },
                                     Spec{{Dim("n")}}, Spec{{}, int32});
    EXPECT_EQ(graph({counting({10}), full({}, 9, int32)})[0].item<float>(), 9);
    EXPECT_ERROR(graph({counting({9}), full({}, 9, int32)})[0].item<float>(), IndexError,
                 "graphs_test.cpp", "index 9", "extent 9");
}

TEST_P(Graphs, ServeSeveralThreads) {
    const Graph graph = weighing();
    std::vector<std::jthread> threads;
    for (int first = 1; first <= 4; ++first) {
        threads.emplace_back([&, first, on = device()] {
            const DefaultsScope scope({.device = on});
            for (std::int64_t rows = first; rows < 40; rows += 3)
                EXPECT_EQ(graph({counting({rows, 3})})[0].to_vector<float>(), weighed(rows));
        });
    }
}

TEST_P(Graphs, ShareAPlanAmongTheLengthsOfAPlainJitFunction) {
    const auto f = jit([](const Tensor& x) {
        return sum(reshape(square(x), {-1, 4}), 1) + sum(x);
    });
    const auto check = [&](std::int64_t rows) {
        const Floats result = f(ones({rows, 8}) * 2).to_vector<float>();
        EXPECT_EQ(result, Floats(2 * rows, static_cast<float>(16 + 16 * rows)));
    };
    for (const std::int64_t rows : {81, 83}) check(rows);
    reset_stats();
    for (std::int64_t rows = 85; rows < 96; rows += 2) check(rows);
    EXPECT_EQ(stats().plans, 0);
}

FUSILE_TEST_ON_EVERY_DEVICE(Graphs);

TEST(Exporting, NamesTheLineThatReadsASymbolicSize) {
    const Spec spec{{Dim("n"), 3}};
    const auto line = [](int number) { return "graphs_test.cpp:" + std::to_string(number); };
    EXPECT_ERROR(export_graph([](const Tensor& x) { return x / x.shape(0); }, spec), ShapeError,
                 "read as an integer", "x.dim(axis)");
    const auto by_size = [](const Tensor& x) { return x / x.size(); };
    const auto by_comparing = [](const Tensor& x) { return x.dim(0) > 4 ? x : -x; };
    const int last = __LINE__ - 1;
    EXPECT_ERROR(export_graph(by_size, spec), ShapeError, line(last - 1), "3 * n");
    EXPECT_ERROR(export_graph(by_comparing, spec), ShapeError, line(last), "n <= 4");
    EXPECT_NO_THROW(export_graph([](const Tensor& x) { return x / x.shape(1); }, spec));
}

TEST(Exporting, RefusesSizesThatNoInputTells) {
    const Dim n("n");
    const Dim m("m");
    const auto same = [](const Tensor& x) { return x; };
    const auto add_both = [](const Tensor& x, const Tensor& y) { return x + y; };
    EXPECT_ERROR(export_graph(same, Spec{{n * m}}), ShapeError, "no input tells");
    EXPECT_ERROR(export_graph(same, Spec{{n, Dim("n", {.max = 4})}}), ShapeError, "both named n");
    EXPECT_ERROR(export_graph([&](const Tensor&) { return zeros({m}); }, Spec{{n}}), ShapeError,
                 "named m that no input has");
    EXPECT_ERROR(export_graph(add_both, Spec{{n}}, Spec{{m}}), ShapeError, "add at graphs_test.cpp",
                 "one name");
}

TEST(Exporting, ChecksTheInputsOfACall) {
    const Graph graph = weighing();
    EXPECT_ERROR(graph({}), ValueError, "0 inputs", "takes 1");
    EXPECT_ERROR(graph({zeros({2, 3}, int32)}), TypeError, "'x' is int32", "float32");
    EXPECT_ERROR(graph({zeros({3})}), ShapeError, "(3,)", "(rows, 3)");
    EXPECT_ERROR(graph({zeros({2, 4})}), ShapeError, "(2, 4)", "which here is (2, 3)");
    EXPECT_ERROR(graph({zeros({601, 3})}), ShapeError, "rows at most 600");
}

}  // namespace
}  // namespace fusile::testing
