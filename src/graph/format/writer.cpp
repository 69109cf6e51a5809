// From a Graph to the JSON that docs/graph-format.md describes.
#include "graph/format/writer.hpp"

#include <map>

#include "api/host_bytes.hpp"
#include "base/types/names.hpp"
#include "base/types/overloaded.hpp"
#include "graph/format/code.hpp"
#include "graph/format/public_ops.hpp"
#include "graph/format/reader.hpp"
#include "graph/format/size_table.hpp"
#include "io/formats.hpp"
#include "transforms/graph.hpp"
#include "transforms/user_rules.hpp"

namespace fusile::graph_format {
namespace {

/// A list in which equal entries share a place.
template <class Key>
class Table {
public:
    template <class Make>
    std::size_t place_of(const Key& key, const Make& make) {
        const auto [found, is_new] = places_.try_emplace(key, entries_.size());
        if (is_new) entries_.push_back(make());
        return found->second;
    }

    void move_to(Json& document, const char* key) {
        if (!entries_.empty()) document[key] = std::move(entries_);
    }

private:
    std::map<Key, std::size_t> places_;
    Json entries_ = Json::array();
};

class Writer {
public:
    Document write(const Graph& graph) && {
        const detail::GraphParts& parts = detail::GraphParts::of(graph);
        Json document = body(parts.body->program, parts.inputs.size(), parts.weights);
        document["inputs"] = Json::array();
        for (const Spec& input : parts.inputs)
            document["inputs"].push_back(
                {{"name", input.name}, {"type", sizes_.type({input.dtype, input.shape})}});
        document["output_names"] = Json::array();
        for (const Spec& output : parts.outputs) document["output_names"].push_back(output.name);
        origins_.move_to(document, "origins");
        functions_.move_to(document, "functions");
        kernels_.move_to(document, "kernels");
        std::move(sizes_).write_tables(graph.dims(), document);
        try {
            return {document.dump(), std::move(weights_)};
        } catch (const Json::exception&) {
            throw ValueError("a name is not UTF-8");
        }
    }

private:
    /// Its inputs are so many parameters, and then the weights.
    Json body(const graph::Program& program, std::size_t parameters,
              const std::vector<Tensor>& weights = {}) {
        Json ops = Json::array();
        for (const Tensor& x : weights) ops.push_back(weight(x));
        for (const graph::Operation& operation :
             std::span(program.operations).subspan(parameters + weights.size()))
            ops.push_back(op(program, operation));
        Json entry = {{"outputs", program.outputs}};
        entry["ops"] = std::move(ops);
        return entry;
    }

    Json weight(const Tensor& x) {
        Json& entry = weight_entries_[{node_of(x), result_of(x)}];
        if (entry.is_null()) {
            const std::string name = fmt::format("weight_{}", weights_.size() + 1);
            weights_[name] = x;
            entry = {{"op", "weight"},
                     {"name", name},
                     {"checksum", to_string(digest_of(io::as_text(HostBytes(x).bytes())))},
                     {"types", Json::array({sizes_.type(transforms::type_of(x))})}};
        }
        return entry;
    }

    Json op(const graph::Program& program, const graph::Operation& operation) {
        const graph::Primitive& primitive = operation.primitive;
        const Origin& from = operation.origin;
        if (++op_count_ > max_items) fail<ValueError>("it has more than {} ops", max_items);
        // A file cannot promise that updates fill all of an Empty.
        const PublicOp form =
            graph::is<graph::Empty>(primitive)
                ? public_form(graph::Constant{{program.type(operation.first_result).dtype}, false})
                : public_form(primitive);
        if (!form.can_be_saved)
            fail<ValueError>("{} at {} was traced for one device; call it on the graph's inputs",
                             from.op, to_string(from.site));

        Json entry = {{"op", form.name}, {"origin", origin(from)}};
        if (!operation.operands.empty()) entry["args"] = operation.operands;
        for (const graph::TensorType& type : program.result_types(operation))
            entry["types"].push_back(sizes_.type(type));
        for (const auto& [key, value] : form.attributes) entry[std::string(key)] = attribute(value);
        const std::size_t parameters =
            operation.operands.size() - (graph::is<graph::Cond>(primitive) ? 1 : 0);
        for (auto key = form.bodies.begin(); const graph::Program* inner : bodies_of(primitive))
            entry[std::string(*key++)] = body(*inner, parameters);

        if (const auto* launch = std::get_if<graph::Launch>(&primitive))
            entry["arguments"] = arguments(*launch);
        const auto* custom = std::get_if<graph::Custom>(&primitive);
        if (custom == nullptr || !custom->rules || custom->arguments == 0) return entry;
        for (const transforms::RuleKind kind : transforms::all_rule_kinds) {
            if (transforms::has_rule(*custom->rules, kind))
                entry[std::string(rule_names[static_cast<int>(kind)])] = rule(*custom, kind, from);
        }
        return entry;
    }

    Json attribute(const Attribute& value) {
        return std::visit(Overloaded{[](bool flag) -> Json { return flag; },
                                     [](const std::string& text) -> Json { return text; },
                                     [](Number number) { return to_json(number); },
                                     [&](const Dim& size) { return sizes_.size(size); },
                                     [&](const Dims& sizes) { return sizes_.sizes(sizes); },
                                     [](const std::vector<Number>& numbers) {
                                         Json list = Json::array();
                                         for (const Number number : numbers)
                                             list.push_back(to_json(number));
                                         return list;
                                     },
                                     [&](const FunctionPtr& function) -> Json {
                                         return functions_.place_of(
                                             function->digest, [&] { return to_json(*function); });
                                     },
                                     [&](const graph::Launch* launch) -> Json {
                                         return kernels_.place_of(launch->kernel, [&] {
                                             return to_json(*launch->kernel);
                                         });
                                     }},
                          value);
    }

    Json arguments(const graph::Launch& launch) {
        Json list = attribute(launch.arguments);
        for (const auto& [place, value, max] : launch.sizes)
            list[place] = {{"size", sizes_.size(value)}, {"max", max}};
        return list;
    }

    /// Null for one that lies too deep.
    Json rule(const graph::Custom& custom, transforms::RuleKind kind, const Origin& from) {
        if (rule_depth_ == max_rule_depth) return nullptr;
        const auto signature =
            transforms::RuleSignature::of(custom, kind, transforms::batch_symbol(rule_depth_));
        transforms::Closure closure;
        try {
            closure = transforms::trace_rule(Call(from), signature, *custom.rules);
        } catch (const UnsavedRule&) {
            return nullptr;
        } catch (const Error& error) {
            fail<ValueError>("the rule of {} at {} cannot be traced: {}", from.op,
                             to_string(from.site), error.what());
        }
        ++rule_depth_;
        Json entry = body(closure.body().program, signature.parameters().size(), closure.captured);
        --rule_depth_;
        return entry;
    }

    std::size_t origin(const Origin& from) {
        ByteWriter key;
        key.write(std::string(from.op), to_string(from.site), from.numerics);
        return origins_.place_of(key.bytes(), [&] {
            std::string name = from.op;
            std::ranges::replace_if(
                name, [](char c) { return word_characters.find(c) == std::string_view::npos; },
                '_');
            Json entry = {{"op", name}, {"line", to_json(from.site)}};
            for (const auto& [option, value] : numerics_options) {
                if (from.numerics.*value != Numerics().*value)
                    entry[std::string(option)] = from.numerics.*value;
            }
            return entry;
        });
    }

    SizeWriter sizes_;
    Table<std::string> origins_;
    Table<Digest> functions_;
    Table<std::shared_ptr<const graph::UserKernel>> kernels_;
    std::map<std::pair<NodePtr, int>, Json> weight_entries_;
    NamedTensors weights_;
    int op_count_ = 0;
    int rule_depth_ = 0;
};

}  // namespace

Document write_graph(const Graph& graph) { return Writer().write(graph); }

}  // namespace fusile::graph_format
