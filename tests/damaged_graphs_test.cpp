// Graph files that are damaged, that lie, or that a later release wrote.
#include <fstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/os/files.hpp"
#include "graph/format/limits.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/saved_graphs.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;

class DamagedGraphs : public ::testing::Test {
protected:
    void SetUp() override {
        const Tensor weights = tensor<float>({1, 2, 3});
        export_graph([&](const Tensor& x) { return x * weights; }, Spec{{3}}).save(path);
    }

    void load_bytes(const std::string& bytes) const {
        std::ofstream(path, std::ios::binary) << bytes;
        load_graph(path);
    }

    Graph load_text(const std::string& text) const {
        save_safetensors(path, {{"w", tensor<float>({1, 2, 3})}},
                         {{"fusile.version", "1"}, {"fusile.graph", text}});
        return load_graph(path);
    }

    /// A graph of `x: float32[n]`, as another tool might write it. Its output is the value 1.
    static Json graph_of(const std::string& ops, const std::string& changes = "{}") {
        Json graph = Json::parse(R"({
            "dims": [{"name": "n", "min": 1}],
            "inputs": [{"name": "x", "type": ["float32", "n"]}],
            "outputs": [1], "output_names": ["y"]})");
        graph["ops"] = Json::parse("[" + ops + "]");
        graph.update(Json::parse(changes));
        return graph;
    }

    Graph load(const std::string& ops, const std::string& changes = "{}") const {
        return load_text(graph_of(ops, changes).dump());
    }

    /// A kernel on `x` whose values 0, 1 and 2 are the constants 2, true and 7.0.
    Graph load_kernel(const std::string& access, const std::string& more_arrays = "") const {
        return load(
            R"({"op": "launch", "args": [0], "types": [["float32", "n"]], "kernel": 0, "groups": 1,
                "arguments": []})",
            R"({"kernels": [{"name": "k", "group_size": 1, "arguments": [], "lines": [["k.cpp", 5]],
                "arrays": [{"dtype": "float32", "space": "output"})" +
                more_arrays + R"(], "body": [
                {"op": "constant", "dtype": "int32", "value": 2},
                {"op": "constant", "dtype": "bool", "value": true},
                {"op": "constant", "dtype": "float32", "value": 7}, )" +
                access + "]}]}");
    }

    ScratchFolder folder;
    std::filesystem::path path = folder.path() / "model.fusile";
};

TEST_F(DamagedGraphs, AreNamedWithTheCause) {
    const std::string sound = os::read_file(path);
    const auto replaced = [&](std::string_view from, std::string_view to) {
        return std::string(sound).replace(sound.find(from), from.size(), to);
    };
    EXPECT_ERROR(load_bytes(""), FileError, "model.fusile", "empty");
    EXPECT_ERROR(load_bytes(sound.substr(0, 100)), FileError, "truncated");
    EXPECT_ERROR(load_bytes(sound.substr(0, sound.size() - 1)), FileError, "truncated");
    EXPECT_ERROR(load_bytes(sound.substr(0, sound.size() - 1) + "!"), FileError, "'weight_1'",
                 "checksum");
    EXPECT_ERROR(load_bytes(replaced("multiply", "subtract")), FileError, "its graph", "checksum");
    EXPECT_ERROR(load_bytes(replaced(R"(version":"1")", R"(version":"2")")), FileError,
                 "version '2'", "newer release");
    save_safetensors(path, {{"w", ones({1})}});
    EXPECT_ERROR(load_graph(path), FileError, "no graph", "load_safetensors");
    EXPECT_ERROR(load_text("{"), FileError, "malformed");
    EXPECT_ERROR(load_text("[]"), FileError, "not an object");
}

TEST_F(DamagedGraphs, DoNotIncludeOneThatAnotherToolWrote) {
    const Graph graph = load(R"({"op": "weight", "name": "w", "types": [["float32", 3]]},
        {"op": "concat", "args": [0, 1], "axis": 0, "types": [["float32", "$0"]]})",
                             R"({"sizes": [["+", 3, "n"]], "outputs": [2]})");
    EXPECT_THAT(graph({zeros({2})})[0].to_vector<float>(), ElementsAre(0, 0, 1, 2, 3));
}

TEST_F(DamagedGraphs, AreRefusedForAnOpThatLies) {
    const std::vector<std::pair<std::string, std::string_view>> lies = {
        {R"("op": "teleport", "args": [0], "types": [["float32", "n"]])", "does not know"},
        {R"("op": "exp", "args": [0], "base": 3, "types": [["float32", "n"]])", "key 'base'"},
        {R"("op": "exp", "args": [1], "types": [["float32", "n"]])", "'args' has 1"},
        {R"("op": "exp", "args": [0, 0], "types": [["float32", "n"]])", "2 operands"},
        {R"("op": "exp", "args": [0], "types": [["int32", "n"]])", "int32[n], not float32[n]"},
        {R"("op": "exp", "args": [0], "types": [["float32", "m"]])", "defined before"},
        {R"("op": "exp", "args": [0], "types": [["float32", -1]])", "negative"},
        {R"("op": "exp", "args": [0], "origin": 0, "types": [["float32", "n"]])", "'origin'"},
        {R"("op": "popcount", "args": [0], "types": [["float32", "n"]])", "not take (float32)"},
        {R"("op": "truncate", "args": [0], "types": [["int32", "n"]])", "does not know"},
        {R"("op": "empty", "types": [["float32", 9]])", "does not know"},
        {R"("op": "constant", "value": 300, "types": [["int8"]])", "-128 to 127"},
        {R"("op": "sum", "args": [0], "axes": [1], "types": [["float32"]])", "no axis 1"},
        {R"("op": "sum", "args": [0], "axes": [0, 0], "types": [["float32"]])", "repeat"},
        {R"("op": "softmax", "args": [0], "axes": [4], "types": [["float32", "n"]])", "axis 4"},
        {R"("op": "matmul", "args": [0, 0], "types": [["float32"]])", "3 axes"},
        {R"("op": "slice", "args": [0], "starts": ["n"], "steps": [1], "types": [["float32", 1]])",
         "outside axis 0"},
        {R"("op": "as_strided", "args": [0], "strides": [-1], "offset": 0, "types": [["float32", 2]])",
         "places -1 to 0"},
        {R"("op": "as_strided", "args": [0], "strides": [4611686018427387904], "offset": 0,
            "types": [["float32", 5]])",
         "64 bits"},
        {R"("op": "take_along_axis", "args": [0, 0], "axis": 0, "out_of_range": "raise",
            "types": [["float32", "n"]])",
         "indices cannot be float32"},
        {R"("op": "weight", "name": "v", "types": [["float32", 3]])", "'v' is missing"},
        {R"("op": "weight", "name": "w", "types": [["float32", 4]])", "'w' is not float32[4]"},
    };
    for (const auto& lie : lies)
        EXPECT_ERROR(load("{" + lie.first + "}"), FileError, "in op 0", lie.second) << lie.first;
}

TEST_F(DamagedGraphs, AreCheckedAtTheSizesOfEachRun) {
    for (const std::string op : {R"("op": "slice", "starts": [1], "steps": [2])",
                                 R"("op": "as_strided", "offset": 1, "strides": [2])"}) {
        const Graph graph = load("{" + op + R"(, "args": [0], "types": [["float32", 3]]})");
        for (const int n : {7, 5, 6, 1}) {
            const auto run = [&] { return graph({arange(n, float32)})[0].to_vector<float>(); };
            if (n > 5) {
                EXPECT_THAT(run(), ElementsAre(1, 3, 5));
            } else {
                EXPECT_ERROR(run(), IndexError, "1 to 5");
            }
        }
        EXPECT_ERROR(jit([&](const Tensor& x) { return graph({x}); })(ones({5})), IndexError,
                     "1 to 5");
    }
    const Graph graph = load(R"({"op": "exp", "args": [0], "types": [["float32", "n"]]},
        {"op": "full", "value": 1, "types": [["float32", 4]]},
        {"op": "add", "args": [2, 1], "types": [["float32", 4]]})",
                             R"({"outputs": [3]})");
    EXPECT_THAT(graph({zeros({4})})[0].to_vector<float>(), ElementsAre(2, 2, 2, 2));
    EXPECT_ERROR(graph({zeros({3})}), ShapeError, "float32[3], not float32[4]");
}

TEST_F(DamagedGraphs, CannotShedAKernelsChecks) {
    const std::string store = R"({"op": "store", "dtype": "float32", "array": 0, "line": 1, )";
    const Graph graph = load_kernel(store + R"("args": [0, 1, 2]})");
    EXPECT_THAT(graph({zeros({3})})[0].to_vector<float>(), ElementsAre(0, 0, 7));
    EXPECT_ERROR(graph({zeros({2})})[0].to_vector<float>(), IndexError, "kernel k", "k.cpp:5");

    for (const std::string space : {"shared", "local"}) {
        const Graph reader =
            load_kernel(R"({"op": "load", "dtype": "float32", "array": 1, "args": [0, 1]}, )" +
                            store + R"("args": [0, 1, 3]})",
                        R"(, {"dtype": "float32", "length": 3, "space": ")" + space + R"("})");
        const Tensor x = ones({3}, float32, Device("check"));
        EXPECT_THAT(reader({x})[0].to_vector<float>(), ElementsAre(1, 1, 0));
    }
    EXPECT_ERROR(load_kernel(store + R"("args": [2, 1, 2]})"), FileError, "kernels[0]",
                 "instruction 3", "index");
    EXPECT_ERROR(load_kernel(R"({"op": "prefetch", "dtype": "bool"})"), FileError, "not know");
}

TEST_F(DamagedGraphs, CannotPutCodeInAName) {
    const std::string op =
        R"({"op": "exp", "args": [0], "origin": 0, "types": [["float32", "n"]]})";
    EXPECT_ERROR(load(op, R"({"origins": [{"op": "f() {} void g", "line": ["", 0]}]})"), FileError,
                 "origins[0]", "letters");
    EXPECT_ERROR(load(op, R"({"origins": [{"op": "f", "line": ["a\n#error", 1]}]})"), FileError,
                 "control characters");
}

TEST_F(DamagedGraphs, AreRefusedPastEachLimit) {
    using namespace graph_format;
    EXPECT_ERROR(load_text(std::string(max_containers + 1, '[')), FileError, "lists and objects");
    EXPECT_ERROR(load_text(std::string(100'000, '[') + std::string(100'000, ']')), FileError,
                 "not an object");

    Json deep = graph_of(R"({"op": "exp", "args": [0], "types": [["float32", "n"]]})");
    for (int depth = 1; depth <= max_body_depth; ++depth) {
        if (depth == max_body_depth) load_text(deep.dump());
        const Json body = {{"ops", deep["ops"]}, {"outputs", deep["outputs"]}};
        deep["ops"][0].update({{"op", "checkpoint"}, {"arguments", 0}, {"body", body}});
    }
    EXPECT_ERROR(load_text(deep.dump()), FileError, "nested more than 32");

    // Each of these squares the one before.
    Json grows = graph_of("", R"({"sizes": [["+", "n", "m", 1]], "dims": [
        {"name": "n", "min": 0, "max": 1}, {"name": "m", "min": 0, "max": 1}]})");
    for (int i = 0; i < 40; ++i)
        grows["sizes"].push_back({"*", "$" + std::to_string(i), "$" + std::to_string(i)});
    EXPECT_ERROR(load_text(grows.dump()), FileError, "the size $4", "64 terms");
}

}  // namespace
}  // namespace fusile::testing
