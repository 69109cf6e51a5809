// From JSON to a Graph. The file's ops are traced as a user's function would be, so what the file
// says of their results is only compared with what follows from their operands.
#include "graph/format/reader.hpp"

#include <map>

#include "base/types/names.hpp"
#include "graph/format/code.hpp"
#include "graph/format/op_readers.hpp"
#include "graph/ir/infer.hpp"
#include "graph/ir/verify.hpp"
#include "io/formats.hpp"
#include "transforms/control.hpp"
#include "transforms/graph.hpp"
#include "transforms/placement.hpp"

namespace fusile::graph_format {
namespace {

using detail::FlatFunction;
using detail::Tensors;
using transforms::head;
using transforms::joined;
using transforms::tail;
using transforms::Types;

template <class Read>
auto read_table(Record& document, const char* key, const Read& read) {
    std::vector<decltype(read(std::declval<Field>()))> entries;
    for (const Field& field : document.items(key))
        entries.push_back(read_within([&] { return fmt::format("{}[{}]", key, entries.size()); },
                                      [&] { return read(field); }));
    return entries;
}

Origin read_origin(const Field& field) {
    constexpr std::size_t longest = 64;
    Record record(field);
    // It names kernels in generated source.
    const Field name = record["op"];
    if (name.text().size() > longest ||
        name.text().find_first_not_of(word_characters) != std::string::npos)
        name.refuse(fmt::format("at most {} letters, digits and _", longest));
    Origin origin{name.lasting_text(), read_site(record["line"])};
    for (const auto& [option, value] : numerics_options) {
        if (const auto given = record.find(option)) origin.numerics.*value = given->flag();
    }
    record.finish();
    return origin;
}

class Reader {
public:
    Reader(Record& document, const WeightSource& weights)
        : document_(document), weights_(weights), tables_{SizeReader(document)} {
        tables_.functions = read_table(document, "functions", read_function);
        tables_.kernels = read_table(document, "kernels", read_kernel);
        origins_ = read_table(document, "origins", read_origin);
    }

    Graph read() && {
        std::vector<Spec> inputs = read_table(document_, "inputs", [&](const Field& field) {
            Record input(field);
            auto [dtype, shape] = tables_.sizes.type(input["type"]);
            Spec spec{std::move(shape), dtype, input["name"].text()};
            input.finish();
            return spec;
        });
        const std::vector<std::string> names =
            read_table(document_, "output_names", [](const Field& name) { return name.text(); });
        scope_ = tables_.sizes.dims();
        Graph graph = detail::export_flat(
            [&](const Tensors& parameters) { return body(document_, parameters); },
            std::move(inputs), CallSite(), names);
        if (names.size() != graph.outputs().size())
            fail<FileError>("{} outputs have {} names", graph.outputs().size(), names.size());
        verify(detail::GraphParts::of(graph).body->program);
        return graph;
    }

private:
    Tensors body(Record& record, Tensors values) {
        if (++depth_ > max_body_depth)
            fail<FileError>("bodies are nested more than {} deep", max_body_depth);
        for (int number = 0; const Field& field : record["ops"].items()) {
            if (++op_count_ > max_items) fail<FileError>("there are more than {} ops", max_items);
            std::string name = "no name";
            const auto place = [&] { return fmt::format("op {} ({})", number, io::excerpt(name)); };
            const Tensors results = read_within(place, [&] {
                Record op_record(field);
                name = op_record["op"].text();
                return op(op_record, values);
            });
            values.insert(values.end(), results.begin(), results.end());
            ++number;
        }
        Tensors outputs = among(values, record["outputs"].items());
        record.finish();
        --depth_;
        return outputs;
    }

    /// The body as a function of its first inputs.
    FlatFunction function(const Field& field, Tensors last_inputs) {
        return [this, field, last_inputs = std::move(last_inputs)](const Tensors& first_inputs) {
            Record record(field);
            return body(record, joined(first_inputs, last_inputs));
        };
    }

    static Tensors among(const Tensors& values, const std::vector<Field>& numbers) {
        Tensors chosen;
        for (const Field& number : numbers) chosen.push_back(values[number.index(values.size())]);
        return chosen;
    }

    Tensors op(Record& record, const Tensors& values) {
        const Tensors operands = among(values, record.items("args"));
        Types stated;
        for (const Field& type : record["types"].items())
            stated.push_back(tables_.sizes.type(type));
        if (stated.empty()) record["types"].refuse("a list of one or more");
        const std::optional<Field> origin = record.find("origin");
        const Call call(origin ? origins_[origin->index(origins_.size())] : Origin{"graph"});

        Tensors results = add(call, record, operands, stated);
        record.finish();
        graph::require_same_types("a stated result", transforms::types_of(results), stated);
        return results;
    }

    Tensors add(const Call& call, Record& record, const Tensors& operands, const Types& stated) {
        const Field name = record["op"];
        if (name.text() == "weight" && operands.empty()) return {weight(record, stated[0])};
        if (name.text() == "cond") return cond(call, record, operands);
        if (name.text() == "while_loop") return while_loop(call, record, operands, stated.size());
        if (name.text() == "scan") return scan(call, record, operands);
        if (std::ranges::count(custom_names, name.text()) != 0)
            return custom(call, record, operands, stated);

        const Types given = transforms::types_of(operands);
        graph::Primitive primitive = read_primitive(name, {record, tables_, given, stated});
        // These leave out what is not wanted, and their derivatives need it.
        const bool may_state_fewer = graph::is<graph::Sort, graph::Factorise>(primitive);
        Types types = infer(primitive, given, may_state_fewer ? Types() : stated);
        if (types.empty()) throw FileError("it has no result");
        // Tracing never converts a tensor to its own dtype, so the rules do not expect that.
        if (const auto* scalar = std::get_if<graph::Elementwise>(&primitive);
            scalar != nullptr && types[0].dtype == given[0].dtype) {
            if (scalar->op == ir::Op::cast) return operands;
            if (scalar->op == ir::Op::bitcast) return {call.detach(operands[0])};
        }
        const std::size_t kept =
            std::min(types.size(), may_state_fewer ? stated.size() : types.size());
        return head(
            call.add_all(std::move(primitive), operands, std::move(types), default_device()), kept);
    }

    Tensor weight(Record& record, const graph::TensorType& type) {
        if (type.shape.is_symbolic()) record["types"].refuse("of fixed sizes");
        const std::optional<Field> checksum = record.find("checksum");
        const auto [found, is_new] = loaded_.try_emplace(record["name"].text());
        if (is_new)
            found->second = weights_(found->first, type,
                                     checksum ? std::optional(checksum->text()) : std::nullopt);
        return found->second;
    }

    Tensors cond(const Call& call, Record& record, const Tensors& operands) {
        if (operands.empty()) throw FileError("it has no condition");
        return transforms::add_cond(call, operands[0],
                                    function(record["if_true"], tail(operands, 1)),
                                    function(record["if_false"], tail(operands, 1)));
    }

    Tensors while_loop(const Call& call, Record& record, const Tensors& operands,
                       std::size_t carried) {
        if (carried > operands.size()) throw FileError("it has more results than operands");
        const FlatFunction test = function(record["test"], tail(operands, carried));
        const auto checked_test = [&](const Tensors& state) {
            Tensors condition = test(state);
            graph::require_same_types("its test's output", Types{{bool_, {}}},
                                      transforms::types_of(condition));
            return condition;
        };
        return transforms::add_while(call, checked_test,
                                     function(record["body"], tail(operands, carried)),
                                     head(operands, carried));
    }

    Tensors scan(const Call& call, Record& record, const Tensors& operands) {
        transforms::Pieces pieces(operands);
        const Tensors initial = pieces.next(record["carried"].index(operands.size() + 1));
        const Tensors scanned =
            pieces.next(record["scanned"].index(operands.size() - initial.size() + 1));
        const Dim length = tables_.sizes.size(record["length"]);
        checked_size("its length", Dims{length});
        for (const Tensor& x : scanned) {
            const Types steps = {{x.dtype(), head(x.dims(), std::min(x.ndim(), 1))}};
            graph::require_same_types("a first axis", Types{{x.dtype(), {length}}}, steps);
        }
        return transforms::add_scan_loop(call, function(record["body"], pieces.rest()), initial,
                                         scanned, length, record["reverse"].flag());
    }

    Tensors custom(const Call& call, Record& record, const Tensors& operands, const Types& stated) {
        graph::Custom primitive{record["op"].one_of<graph::Custom::Kind>(custom_names), nullptr};
        const Tensors arguments = head(operands, record["arguments"].index(operands.size() + 1));
        if (primitive.kind == graph::Custom::Kind::with_rules) {
            detail::CustomRules rules;
            for (const transforms::RuleKind kind : transforms::all_rule_kinds) {
                const auto field = record.find(rule_names[static_cast<int>(kind)]);
                if (!field) continue;
                if (arguments.empty()) throw FileError("it has a rule and no argument");
                transforms::set_rule(rules, kind,
                                     rule(call, *field,
                                          {kind, transforms::types_of(arguments), stated,
                                           transforms::batch_symbol(rule_depth_)}));
            }
            primitive.rules = std::make_shared<detail::CustomRules>(std::move(rules));
        }
        return transforms::add_custom(call, std::move(primitive),
                                      function(record["body"], tail(operands, arguments.size())),
                                      arguments);
    }

    FlatFunction rule(const Call& call, const Field& field, transforms::RuleSignature signature) {
        const Origin origin = call.origin();
        if (field.json().is_null()) {
            return [origin](const Tensors&) -> Tensors {
                fail<UnsavedRule>(
                    "{} at {}: a file keeps rules within rules only {} deep; transform the "
                    "function before you export it",
                    origin.op, to_string(origin.site), max_rule_depth);
            };
        }
        if (++rule_depth_ > max_rule_depth)
            fail<FileError>("rules are nested more than {} deep", max_rule_depth);
        const std::vector<Dim> outer = scope_;
        if (signature.kind == transforms::RuleKind::vmap) scope_.push_back(signature.batch);
        transforms::Closure closure = transforms::trace_rule(call, signature, function(field, {}));
        scope_ = outer;
        --rule_depth_;
        verify(closure.body().program);
        graph::require_same_types("an output of its rule", signature.outputs(),
                                  transforms::output_types(closure.body()));
        // It is called as a user's closure is: at the symbolic sizes, which therefore stay.
        return [origin, outer, signature = std::move(signature),
                closure = std::move(closure)](const Tensors& parameters) {
            return transforms::replay_rule(Call(origin), signature, closure, {outer, outer},
                                           parameters);
        };
    }

    Record& document_;
    const WeightSource& weights_;
    Tables tables_;
    std::vector<Origin> origins_;
    std::map<std::string, Tensor> loaded_;
    std::vector<Dim> scope_;  // the symbols that the current body may use
    int op_count_ = 0;
    int depth_ = 0;
    int rule_depth_ = 0;
};

Json parse(std::string_view text) {
    if (text.size() > max_graph_bytes)
        fail<FileError>("its graph takes more than {} bytes", max_graph_bytes);
    if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > max_containers)
        fail<FileError>("its graph has more than {} lists and objects", max_containers);
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        fail<FileError>("its graph is malformed: {}", io::excerpt(error.what(), 160));
    }
}

}  // namespace

Graph read_graph(std::string_view text, const WeightSource& weights) {
    const Json json = parse(text);
    // Or each op would keep this thread's setting.
    const OptionsScope options({.deterministic = false});
    return read_within([] { return "its graph"; },
                       [&] {
                           Record document(Field(json, "fusile.graph"));
                           return Reader(document, weights).read();
                       });
}

}  // namespace fusile::graph_format
