// The files of tests/data/graphs, which earlier releases saved and every later one must run.
#include <random>
#include <set>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "fuzz/graphs.hpp"
#include "graph/format/code.hpp"
#include "graph/format/op_readers.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"
#include "support/saved_graphs.hpp"

namespace fusile::testing {
namespace {

using Json = nlohmann::json;

Json graph_in(const std::filesystem::path& path) {
    return Json::parse(load_safetensors_metadata(path).at("fusile.graph"));
}

/// Every value in it, at any depth.
void collect_values(Json& json, std::vector<Json*>& all) {
    if (!json.is_structured()) return;
    for (Json& item : json) {
        all.push_back(&item);
        collect_values(item, all);
    }
}

void expect_as_kept(const Tensor& result, const Tensor& expected) {
    if (is_complex(expected.dtype())) {
        expect_as_kept(real(result), real(expected));
        return expect_as_kept(imag(result), imag(expected));
    }
    const double tolerance = expected.dtype() == float32   ? 2e-5
                             : expected.dtype() == float16 ? 1e-3
                                                           : 0;
    EXPECT_TRUE(reference::matches(result, reference::download(expected), tolerance));
}

using KeptGraphs = OnEveryDevice;

TEST_P(KeptGraphs, GiveWhatNumPyGives) {
    for (std::filesystem::path path : kept_graph_files()) {
        const Graph graph = load_graph(path);
        const NamedTensors arrays = load_npz(path.replace_extension(".npz"));
        std::vector<Tensor> inputs;
        for (const Spec& input : graph.inputs()) inputs.push_back(arrays.at(input.name));
        const std::vector<Tensor> results = graph(inputs);
        for (auto result = results.begin(); const Spec& output : graph.outputs()) {
            SCOPED_TRACE(path.stem().string() + ": " + output.name);
            expect_as_kept(*result++, arrays.at(output.name));
        }
        if (!arrays.contains("gradient")) continue;
        expect_as_kept(grad([&](const Tensor& x) { return sum(graph({x})[0]); })(inputs[0]),
                       arrays.at("gradient"));
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(KeptGraphs);

TEST(KeptGraphFiles, HoldEveryOpOfTheFormat) {
    std::set<std::string> missing = {"weight", "cond", "while_loop", "scan"};
    for (const auto& names : {graph_format::primitive_names(), graph_format::instruction_names()})
        missing.insert(names.begin(), names.end());
    missing.insert(graph_format::custom_names.begin(), graph_format::custom_names.end());
    for (const std::filesystem::path& path : kept_graph_files()) {
        Json graph = graph_in(path);
        graph.erase("origins");
        std::vector<Json*> values;
        collect_values(graph, values);
        for (const Json* value : values) {
            if (value->contains("op")) missing.erase(value->at("op").get<std::string>());
        }
    }
    EXPECT_THAT(missing, ::testing::IsEmpty()) << "see tests/data/graphs/expected.py";
}

// The graph is cut short after some op, and one value of that op or of a table is changed.
Json mutant_of(Json graph, std::mt19937& random) {
    const auto below = [&](std::size_t count) { return random() % count; };
    Json& ops = graph["ops"];
    ops.erase(ops.begin() + 1 + below(ops.size()), ops.end());
    std::size_t last_value = graph["inputs"].size() - 1;
    for (const Json& op : ops) last_value += op["types"].size();
    graph["outputs"] = {last_value};
    graph["output_names"] = {"y"};

    std::vector<Json*> values;
    collect_values(graph, values);
    const auto pick = [&](Json::value_t type) {
        Json* value = nullptr;
        while (value == nullptr || value->type() != type) value = values[below(values.size())];
        return value;
    };
    std::vector<Json*> targets;
    collect_values(ops.back(), targets);
    for (const char* table : {"sizes", "functions", "kernels"}) {
        if (graph.contains(table) && below(3) == 0) collect_values(graph[table], targets);
    }
    Json& target = *targets[below(targets.size())];
    const Json extremes = {0, -1, 1 << 30, INT64_MAX, INT64_MIN, 0.5, nullptr, "#0"};
    if (below(8) == 0) {
        target = extremes[below(extremes.size())];
    } else if (target.is_number_integer()) {
        target = target.get<std::int64_t>() + (below(2) == 0 ? 1 : -1);
    } else if (target.is_boolean()) {
        target = !target.get<bool>();
    } else {
        target = Json(*pick(target.type()));
    }
    return graph;
}

TEST(KeptGraphFiles, AreRefusedOrRunSafelyAfterAnyChange) {
    const char* given = std::getenv("FUSILE_TEST_MUTANTS");
    const int mutants = given != nullptr ? std::atoi(given) : 25;
    set_default_device(Device("check"));
    std::map<FuzzOutcome, int> counts;
    for (const std::filesystem::path& path : kept_graph_files()) {
        const Json graph = graph_in(path);
        for (int seed = 0; seed < mutants; ++seed) {
            std::mt19937 random(seed);
            const Json mutant = mutant_of(graph, random);
            EXPECT_NO_THROW(++counts[load_and_run(mutant.dump())])
                << path << ", seed " << seed << ": " << mutant["ops"].back();
        }
    }
    set_default_device(Device("cpu"));
    EXPECT_GT(counts[FuzzOutcome::refused], mutants);
    EXPECT_GT(counts[FuzzOutcome::ran], mutants);
}

/// Each op of the graph alone, by its name. The first inputs are its operands.
void collect_single_ops(const Json& graph, std::map<std::string, Json>& singles) {
    Json types = Json::array();
    for (const Json& input : graph["inputs"]) types.push_back(input["type"]);
    for (Json op : graph["ops"]) {
        Json single = graph;
        Json& inputs = single["inputs"];
        for (int place = 0; Json & operand : op["args"]) {
            inputs.insert(inputs.begin() + place,
                          Json{{"name", ""}, {"type", types[operand.get<int>()]}});
            operand = place++;
        }
        if (op["args"].is_null()) op.erase("args");
        types.insert(types.end(), op["types"].begin(), op["types"].end());
        single.update(
            {{"ops", Json::array({op})}, {"outputs", {inputs.size()}}, {"output_names", {"y"}}});
        singles.emplace(op["op"], std::move(single));
    }
}

// Scalar ops are left out, since one table says what they take.
TEST(KeptGraphFiles, AreRefusedOrRunSafelyInAnyDtype) {
    std::map<std::string, Json> singles;
    for (const auto& path : kept_graph_files()) collect_single_ops(graph_in(path), singles);
    std::erase_if(singles,
                  [](const auto& x) { return graph_format::find_scalar_op(x.first).has_value(); });
    set_default_device(Device("check"));
    int runs = 0;
    for (const auto& [name, single] : singles) {
        for (const char* dtype : {"bool", "uint8", "bfloat16", "complex64"}) {
            Json changed = single;
            std::vector<Json*> values;
            collect_values(changed, values);
            for (Json* value : values) {
                if (*value == "float32") *value = dtype;
            }
            EXPECT_NO_THROW(runs += load_and_run(changed.dump()) == FuzzOutcome::ran)
                << name << " of " << dtype;
        }
    }
    set_default_device(Device("cpu"));
    EXPECT_GT(runs, std::ssize(singles));
}

}  // namespace
}  // namespace fusile::testing
