// Saving graphs and loading them again.
#include <bit>
#include <cmath>
#include <fstream>

#include <gmock/gmock.h>

#include "base/os/files.hpp"
#include "graph/format/text.hpp"
#include "support/derivative_cases.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/random_program.hpp"
#include "support/saved_graphs.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Graph dense_graph() {
    const Tensor weights = reshape(tensor<float>({1, 2, 3, 4, 5, 6}), {2, 3});
    const auto dense = [&](const Tensor& x) { return sum(relu(matmul(x, weights) - 5), 1); };
    return export_graph(dense, Spec{{Dim("batch", {.max = 64}), 2}, float32, "points"})
        .with_metadata({{"licence", "none"}});
}

using GraphFiles = OnEveryDevice;

TEST_P(GraphFiles, KeepSizesNamesWeightsAndMetadata) {
    const Graph graph = reloaded(dense_graph());
    EXPECT_EQ(graph.inputs()[0].name, "points");
    EXPECT_EQ(to_string(graph.outputs()[0].shape[0]), "batch");
    EXPECT_EQ(graph.dims()[0].bounds().max, 64);
    EXPECT_EQ(graph.metadata(), (Metadata{{"licence", "none"}}));
    EXPECT_THAT(graph({ones({1, 2})})[0].to_vector<float>(), ElementsAre(6));
    EXPECT_THAT(graph({reshape(tensor<float>({1, 0, 0, 1, 2, 2}), {3, 2})})[0].to_vector<float>(),
                ElementsAre(0, 1, 27));
    EXPECT_ERROR(graph({ones({65, 2})}), ShapeError, "at most 64");
}

TEST_P(GraphFiles, HoldRandomPrograms) {
    for (unsigned seed = 0; seed < 12; ++seed) {
        RandomProgram program = random_program(seed, device());
        SCOPED_TRACE(program.text);
        for (RandomProgram::Step& step : program.steps) step.is_evaluated = false;
        std::vector<Spec> specs;
        for (const reference::Array& input : program.inputs)
            specs.push_back({input.shape, input.dtype});
        const Tensors results = reloaded(export_graph(program, specs))(program.arguments());
        for (std::size_t i = 0; i < results.size(); ++i) {
            const RandomProgram::Output& output = program.outputs[i];
            EXPECT_TRUE(reference::matches(results[i], output.expected, output.bounds()));
        }
    }
}

TEST_P(GraphFiles, HoldBranchesLoopsAndLambdas) {
    const Tensor limit = tensor<int>({100});
    const auto halvings = [](auto n) {
        decltype(n) count = 0;
        loop_while([&] { return n > 1; },
                   [&] {
                       n /= 2;
                       ++count;
                   });
        return count;
    };
    const auto f = [&](const Tensor& x) {
        const auto [total, running] = scan(
            [](const Tensor& state, const Tensor& row) { return std::pair(state + row, state); },
            zeros({}, int32), x);
        const Tensor doubled = while_loop([&](const Tensor& y) { return y < limit; },
                                          [](const Tensor& y) { return y * 2; }, total);
        return Tensors{running, doubled,
                       cond(
                           total > 20, [&] { return x + 1; }, [&] { return -x; }),
                       map<int>(halvings, x),
                       reduce<int>([](auto a, auto b) { return a ^ b; }, 0, x)};
    };
    const Tensors results =
        reloaded(export_graph(f, Spec{{Dim("n")}, int32}))({tensor<int>({1, 8, 5, 3})});
    EXPECT_THAT(results[0].to_vector<int>(), ElementsAre(0, 1, 9, 14));
    EXPECT_EQ(results[1].item<int>(), 136);
    EXPECT_THAT(results[2].to_vector<int>(), ElementsAre(-1, -8, -5, -3));
    EXPECT_THAT(results[3].to_vector<int>(), ElementsAre(0, 3, 2, 1));
    EXPECT_EQ(results[4].item<int>(), 1 ^ 8 ^ 5 ^ 3);
}

TEST_P(GraphFiles, NameTheExportingLineForABadIndex) {
    const int line = __LINE__ + 1;
    const auto f = [](const Tensor& x, const Tensor& i) { return take(x, i, 0); };
    const Tensor result = reloaded(export_graph(f, Spec{{Dim("n")}}, Spec{{1}, int32}))(
        {ones({5}), tensor<int>({5})})[0];
    EXPECT_ERROR(result.to_vector<float>(), IndexError,
                 "take at graph_files_test.cpp:" + std::to_string(line), "extent 5");
}

// Each rule differs from its function's own derivative.
TEST_P(GraphFiles, KeepCustomRules) {
    const Tensor gain = tensor<float>({10});
    const auto f = [&](const Tensor& x) {
        const Dim& n = x.dim(0);
        const auto reverse = custom_vjp([](const Tensor& y) { return y * y; },
                                        [gain, n](const Tensor& y, const Tensor&, const Tensor& g) {
                                            return g * y * gain + n * g;
                                        });
        const auto forward =
            custom_jvp([](const Tensor& y) { return y + 1; },
                       [](const Tensor&, const Tensor&, const Tensor& t) { return t * 3; });
        const auto mapped = custom_vmap([](const Tensor& y) { return y; },
                                        [](const Tensor& y) { return y * y.dim(0); });
        return Tensors{reverse(x), forward(x), mapped(x),
                       checkpoint([](const Tensor& y) { return y * y * y; })(x)};
    };
    const Graph exported = export_graph(f, Spec{{Dim("n")}});
    for (const Graph& graph : {exported, reloaded(exported), reloaded(reloaded(exported))}) {
        const Tensor x = tensor<float>({1, 2});
        const auto gradient = [&](int output) {
            return grad([&, output](const Tensor& y) { return sum(graph({y})[output]); });
        };
        EXPECT_THAT(graph({x})[0].to_vector<float>(), ElementsAre(1, 4));
        EXPECT_THAT(gradient(0)(x).to_vector<float>(), ElementsAre(12, 22));
        EXPECT_THAT(gradient(1)(x).to_vector<float>(), ElementsAre(3, 3));
        EXPECT_THAT(gradient(3)(x).to_vector<float>(), ElementsAre(3, 12));
        EXPECT_THAT(
            grad([&](const Tensor& y) { return sum(gradient(0)(y)); })(x).to_vector<float>(),
            ElementsAre(10, 10));
        const Tensor batch = vmap([&](const Tensor& y) { return graph({y})[2]; })(ones({3, 1}));
        EXPECT_THAT(batch.to_vector<float>(), ElementsAre(3, 3, 3));
        EXPECT_THAT(vmap(gradient(0))(ones({2, 1})).to_vector<float>(), ElementsAre(11, 11));
    }
}

TEST_P(GraphFiles, HoldKernelsForAnyDeviceAndSize) {
    const auto block_sums =
        kernel("block sums", [](In<Vec<int, 2>> x, Out<int> sums, Value<int> by) {
            Shared<int> partial(64 / subgroup_size());
            Value<int> own = 0;
            when(global_id() < x.size(), [&] { own = sum(Vec<int, 2>(x[global_id()])) * by; });
            own = subgroup_sum(own);
            when(lane_id() == 0, [&] { partial[subgroup_id()] = own; });
            barrier();
            when(local_id() == 0, [&] { sums[group_id()] = partial[0] + partial[1]; });
        });
    const auto f = [&](const Tensor& x) {
        Tensor sums = zeros({(x.dim(0) + 63) / 64 + 1}, int32) - 1;
        block_sums.launch(threads(x.dim(0), {.group = 64}), x, sums, 3);
        return sums;
    };
    const Graph graph = reloaded(export_graph(f, Spec{{Dim("n", {.min = 0}), 2}, int32}));
    for (const int n : {0, 1, 64, 150}) {
        std::vector<int> expected((n + 63) / 64 + 1);
        for (int i = 0; i < 2 * n; ++i) expected[i / 128] += 3 * i;
        EXPECT_EQ(graph({reshape(arange(2 * n, int32), {n, 2})})[0].to_vector<int>(), expected);
    }
}

TEST_P(GraphFiles, HoldAKernelWithMatricesAndCopies) {
    const auto square = kernel("square", [](In<Float16> x, Out<float> out) {
        const Shared<Float16> tile(256);
        copy_async(tile, local_id() * 8, x, local_id() * 8, 8);
        commit_copies();
        wait_for_copies();
        barrier();
        SumMatrix<float> product;
        product.add_product(LeftMatrix<Float16>(tile, 0, 16), RightMatrix<Float16>(x, 0, 16));
        product.store(out, 0, 16);
    });
    const auto f = [&](const Tensor& x) {
        Tensor out = zeros({16, 16});
        square.launch(groups(1, {.group = capabilities(x.device()).subgroup_size}), x, out);
        return out;
    };
    std::mt19937 random(1);
    const reference::Array x = reference::random_integers(random, float16, {16, 16}, -3, 3);
    const Tensor result =
        reloaded(export_graph(f, Spec{{16, 16}, float16}))({reference::upload(x)})[0];
    EXPECT_TRUE(reference::matches(result, reference::astype(reference::matmul(x, x), float32)));
}

TEST_P(GraphFiles, KeepAKernelsBoundsChecksThoughItWaivedThem) {
    const int line = __LINE__ + 2;
    const auto spill =
        kernel("spill", [](InOut<int> x, In<int> place) { x(place[0], place[1]) = 7; });
    const auto f = [&](Tensor x, const Tensor& place) {
        spill.launch(threads(1, {.group = 1, .check_bounds = false}), x, place);
        return x;
    };
    const Graph graph = reloaded(export_graph(f, Spec{{Dim("n"), 2}, int32}, Spec{{2}, int32}));
    const auto run = [&](int row, int column) {
        return graph({zeros({2, 2}, int32), tensor<int>({row, column})})[0].to_vector<int>();
    };
    EXPECT_THAT(run(1, 0), ElementsAre(0, 0, 7, 0));
    for (const auto& place : {std::pair(2, 0), {0, 2}, {-1, 0}, {1 << 30, 0}})
        EXPECT_ERROR(run(place.first, place.second), IndexError, "kernel spill",
                     "graph_files_test.cpp:" + std::to_string(line));
}

FUSILE_TEST_ON_EVERY_DEVICE(GraphFiles);

// The ops that the rules make are not all ones that a user can.
TEST(SavedGraphs, HoldTheGradientOfEveryOp) {
    const Device device("check");
    set_default_device(device);
    for (const DerivativeCase& test : derivative_cases()) {
        if (!test.has_reverse_mode) continue;
        SCOPED_TRACE(test.name);
        std::vector<Spec> specs;
        Tensors arguments;
        for (const Shape& shape : test.shapes) {
            specs.push_back({shape, float64});
            const Tensor unit =
                random::uniform(random::key(arguments.size()), shape, {.dtype = float64});
            arguments.push_back(test.low + (test.high - test.low) * unit);
        }
        const auto gradient = grad([&](const Tensors& x) { return sum(sin(test.function(x))); });
        const Tensors expected = gradient(arguments);
        const Tensors results = reloaded(export_graph(gradient, specs))(arguments);
        for (std::size_t i = 0; i < results.size(); ++i)
            EXPECT_TRUE(reference::matches(results[i], reference::download(expected[i]), 1e-9));
    }
    set_default_device(Device("cpu"));
}

TEST(SavedGraphs, AreSafetensorsFilesWithTheSameBytesEachTime) {
    const ScratchFolder folder;
    const auto path = folder.path() / "a.fusile";
    dense_graph().save(path);
    const std::string bytes = os::read_file(path);
    EXPECT_THAT(load_safetensors(path).at("weight_1").to_vector<float>(),
                ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_EQ(load_safetensors_metadata(path).at("licence"), "none");
    EXPECT_THAT(bytes, ::testing::Not(HasSubstr("tests/")));

    dense_graph().save(path);
    EXPECT_EQ(os::read_file(path), bytes);
    load_graph(path).save(path);
    EXPECT_EQ(os::read_file(path), bytes);
    EXPECT_EQ(folder.files().size(), 1U);
}

TEST(SavedGraphs, OutliveTheirFile) {
    const ScratchFolder folder;
    const auto path = folder.path() / "a.fusile";
    dense_graph().save(path);
    const Graph graph = load_graph(path);
    std::ofstream(path, std::ios::trunc).close();
    EXPECT_THAT(graph({ones({1, 2})})[0].to_vector<float>(), ElementsAre(6));
}

TEST(SavedGraphs, KeepEveryBitOfTheirNumbers) {
    const std::vector<double> reals = {-0.0,      0.1,
                                       5e-324,    1.7976931348623157e308,
                                       -INFINITY, std::bit_cast<double>(0xfff8'0000'0000'0123)};
    const Tensor weight = complex(tensor<double>({1, 2}), tensor<double>({3, 4}));
    const Tensors results = reloaded(export_graph([&] {
        Tensors all = {weight, full({}, ~std::uint64_t{0}, uint64), full({}, INT64_MIN, int64),
                       full({}, 0.1, bfloat16), zeros({0, 3})};
        for (const double real : reals) all.push_back(full({}, real, float64));
        return all;
    }))({});
    EXPECT_THAT(imag(results[0]).to_vector<double>(), ElementsAre(3, 4));
    EXPECT_EQ(results[1].item<std::uint64_t>(), ~std::uint64_t{0});
    EXPECT_EQ(results[2].item<std::int64_t>(), INT64_MIN);
    EXPECT_EQ(bitcast(results[3], uint16).item<int>(), 0x3dcd);
    EXPECT_EQ(results[4].shape(), (Shape{0, 3}));
    for (std::size_t i = 0; i < reals.size(); ++i)
        EXPECT_EQ(std::bit_cast<std::uint64_t>(results[5 + i].item<double>()),
                  std::bit_cast<std::uint64_t>(reals[i]));
}

TEST(SavedGraphs, KeepTheOptionsOfEachOp) {
    const auto f = [](const Tensor& x) {
        const Tensor exact = x * x;
        const OptionsScope scope({.flush_subnormals = true});
        return Tensors{exact, x * x};
    };
    const Tensors results = reloaded(export_graph(f, Spec{{1}}))({tensor<float>({0x1p-70F})});
    EXPECT_EQ(results[0].item<float>(), 0x1p-140F);
    EXPECT_EQ(results[1].item<float>(), 0);
}

Tensor exp_by_rule(const Tensor& x) {
    return custom_jvp(
        [](const Tensor& y) { return exp(y); },
        [](const Tensor& y, const Tensor&, const Tensor& t) { return 2 * exp_by_rule(y) * t; })(x);
}

TEST(SavedGraphs, RefuseADerivativeBeyondTheRulesThatTheyKept) {
    const Graph graph = reloaded(reloaded(export_graph(exp_by_rule, Spec{})));
    std::function<Tensor(const Tensor&)> f = [&](const Tensor& x) { return graph({x})[0]; };
    for (const float expected : {2, 4, 8}) {
        f = grad(f);
        EXPECT_FLOAT_EQ(f(zeros({})).item<float>(), expected);
    }
    EXPECT_ERROR(grad(f)(zeros({})), ValueError, "custom_jvp at graph_files_test.cpp", "3 deep");
}

TEST(SavedGraphs, KeepCollectives) {
    const Graph graph = reloaded(export_graph(
        [](const Tensor& x) { return dist::all_gather(dist::all_reduce(x)); }, Spec{{2}}));
    EXPECT_THAT(to_string(graph), HasSubstr("dist.all_gather"));
    EXPECT_THAT(graph({ones({2})})[0].to_vector<float>(), ElementsAre(1, 1));
}

TEST(SavedGraphs, SayWhatCannotBeSavedAndLeaveTheOldFile) {
    const ScratchFolder folder;
    const auto path = folder.path() / "a.fusile";
    dense_graph().save(path);
    const auto reads_its_size =
        custom_vjp([](const Tensor& x) { return x; },
                   [](const Tensor& x, const Tensor&, const Tensor& g) { return g * x.shape(0); });
    EXPECT_ERROR(export_graph(reads_its_size, Spec{{Dim("n")}}).save(path), ValueError,
                 "the rule of custom_vjp at graph_files_test.cpp", "read as an integer");
    EXPECT_ERROR(dense_graph().with_metadata({{"fusile.graph", ""}}).save(path), ValueError,
                 "reserves");
    EXPECT_ERROR(
        export_graph([](const Tensor& x) { return x; }, Spec{{}, float32, "\xff"}).save(path),
        ValueError, "UTF-8");
    const auto prints = [](Tensor x) {
        kernel("talker", [](InOut<float> y) { debug_print("{}", y[0]); }).launch(threads(1), x);
        return x;
    };
    EXPECT_ERROR(export_graph(prints, Spec{{1}}), ValueError, "talker", "debug_print");
    EXPECT_EQ(load_graph(path).inputs()[0].name, "points");
    EXPECT_EQ(folder.files().size(), 1U);
}

TEST(GraphText, HasALineForEachOpAndIndentsBodies) {
    const int line = __LINE__;
    const auto f = [](const Tensor& x, const Tensor& flag) {
        const auto total = [&] { return sum(x, 0); };
        const auto most = [&] { return max(x, 0); };
        return cond(flag, total, most);
    };
    const Graph graph =
        export_graph(f, Spec{{Dim("n", {.max = 9}), 2}, float32, "x\n"}, Spec{{}, bool_});
    EXPECT_EQ(to_string(graph), fmt::format(R"(n = Dim(min=1, max=9)
%0: float32[n, 2] = input 'x\x0a'
%1: bool[] = input 'input_2'
%2: float32[2] = cond(%1, %0)  # cond at {0}:{3}
    if_true:
        %0: float32[n, 2] = input()
        %1: float32[2] = sum(%0, axes=[0])  # sum at {0}:{1}
        return %1
    if_false:
        %0: float32[n, 2] = input()
        %1: float32[2] = max(%0, axes=[0], needs_elements=true)  # max at {0}:{2}
        return %1
output 'output_1' = %2
)",
                                            "graph_files_test.cpp", line + 2, line + 3, line + 4));
    EXPECT_EQ(to_string(reloaded(graph)), to_string(graph));
}

TEST(GraphText, ShowsAProgramThatOnlyAPlanHolds) {
    graph::Program program;
    const graph::TensorType type{int8, {3}};
    program.add(graph::Input{.is_writable = true}, {}, {type});
    program.outputs = {program.add(graph::Copy{}, {0}, {type}, {"index_set"})};
    EXPECT_EQ(to_string(program),
              "%0: int8[3] = writable_input()\n%1: int8[3] = copy(%0)  # index_set\nreturn %1\n");
}

}  // namespace
}  // namespace fusile::testing
