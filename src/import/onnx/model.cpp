// The numbers of the fields are those of onnx.proto.

#include "import/onnx/model.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "import/onnx/constant_reader.hpp"
#include "io/formats.hpp"

namespace fusile::onnx {
namespace {

// Protobuf's own limit. Larger models keep their weights in other files.
constexpr std::size_t max_file_bytes = std::size_t{1} << 31;

std::string usual_name(std::string_view domain) {
    return std::string(domain == "ai.onnx" ? "" : domain);
}

std::string qualified(const std::string& domain, const std::string& op, std::string_view overload) {
    return fmt::format("{}{}{}{}{}", domain, domain.empty() ? "" : ".", op,
                       overload.empty() ? "" : ":", overload);
}

void read_opset(Message opset, Opsets& opsets) {
    std::string domain;
    std::int64_t version = 0;
    while (const unsigned field = opset.next()) {
        if (field == 1) domain = usual_name(opset.bytes());
        if (field == 2) version = opset.integer();
    }
    opsets[domain] = version;
}

Port::Extent read_extent(Message dimension) {
    Port::Extent extent;
    while (const unsigned field = dimension.next()) {
        if (field == 1) extent = dimension.integer();
        if (field == 2) extent = std::string(dimension.bytes());
    }
    return extent;
}

void read_tensor_type(Message type, Port& port) {
    while (const unsigned field = type.next()) {
        if (field == 1) port.type = type.integer();
        if (field != 2) continue;
        std::vector<Port::Extent>& extents = port.shape.emplace();
        for (Message shape = type.message(); const unsigned inner = shape.next();) {
            if (inner == 1) extents.push_back(read_extent(shape.message()));
            if (extents.size() > max_ndim) fail<FileError>("a shape has over {} axes", max_ndim);
        }
    }
}

Port read_port(Message info) {
    Port port;
    while (const unsigned field = info.next()) {
        if (field == 1) port.name = info.bytes();
        if (field != 2) continue;
        for (Message type = info.message(); const unsigned kind = type.next();) {
            if (kind == 1) read_tensor_type(type.message(), port);
        }
    }
    return port;
}

// Going backwards, a name's first use is its last. What nothing defines comes from outside.
void find_last_uses(Body& body) {
    std::set<std::string_view> needed;
    for (const Port& output : body.outputs) needed.insert(output.name);
    for (Node& node : body.nodes | std::views::reverse) {
        for (const std::string& name : node.outputs) {
            if (needed.erase(name) == 0) node.last_uses.push_back(name);
        }
        const auto use = [&](const std::string& name) {
            if (!name.empty() && needed.insert(name).second) node.last_uses.push_back(name);
        };
        std::ranges::for_each(node.inputs, use);
        for (const auto& [name, attribute] : node.attributes) {
            if (attribute.graph) std::ranges::for_each(attribute.graph->captures, use);
        }
    }
    for (const Port& input : body.inputs) needed.erase(input.name);
    for (const Constant& constant : body.initializers) needed.erase(constant.name);
    body.captures = {needed.begin(), needed.end()};
}

class ModelReader {
public:
    explicit ModelReader(const std::filesystem::path& path) : constants_(path, model_.weights) {}

    Model read(Message file) && {
        while (const unsigned field = next(file)) {
            if (field == 7) model_.graph = read_graph(file.message(), 0);
            if (field == 8) read_opset(file.message(), model_.opsets);
            if (field == 14) read_entry(file.message(), model_.metadata);
            if (field == 25) read_function(file.message());
        }
        if (model_.graph.outputs.empty() || model_.opsets.empty())
            throw FileError("it is cut short, or is no ONNX model: it has no outputs or no opset");
        if (!model_.graph.captures.empty())
            fail<FileError>("it uses '{:.60}' before anything defines it",
                            model_.graph.captures[0]);
        return std::move(model_);
    }

private:
    // An item of two bytes may take a hundred times that in memory.
    unsigned next(Message& message) {
        if (++items_ > max_items) fail<FileError>("it has over {} items", max_items);
        return message.next();
    }

    Body read_graph(Message graph, int depth) {
        if (depth > max_nesting) fail<FileError>("its graphs nest over {} deep", max_nesting);
        Body body;
        std::set<std::string> initialized;
        while (const unsigned field = next(graph)) {
            if (field == 1) body.nodes.push_back(read_node(graph.message(), depth));
            if (field == 5)
                initialized.insert(
                    body.initializers.emplace_back(constants_.read(graph.message())).name);
            if (field == 11) body.inputs.push_back(read_port(graph.message()));
            if (field == 12) body.outputs.push_back(read_port(graph.message()));
            if (field == 15) throw FileError("it has a sparse initializer, which Fusile lacks");
        }
        std::erase_if(body.inputs, [&](const Port& x) { return initialized.contains(x.name); });
        find_last_uses(body);
        return body;
    }

    Node read_node(Message message, int depth) {
        Node node;
        node.number = ++nodes_;
        std::string_view overload;
        while (const unsigned field = next(message)) {
            if (field == 1) node.inputs.emplace_back(message.bytes());
            if (field == 2) node.outputs.emplace_back(message.bytes());
            if (field == 3) node.name = message.bytes();
            if (field == 4) node.op = message.bytes();
            if (field == 5) read_attribute(message.message(), node.attributes, depth);
            if (field == 7) node.domain = usual_name(message.bytes());
            if (field == 8) overload = message.bytes();
        }
        node.op = qualified(node.domain, node.op, overload);
        return node;
    }

    void read_attribute(Message message, Attributes& attributes, int depth) {
        constexpr std::int64_t float_type = 1;
        constexpr std::int64_t integer_type = 2;
        std::string name;
        std::int64_t type = 0;
        Attribute x;
        while (const unsigned field = next(message)) {
            if (field == 1) name = message.bytes();
            if (field == 2 || field == 7) message.append_to(x.reals);
            if (field == 3 || field == 8) message.append_to(x.integers);
            if (field == 4 || field == 9) x.texts.emplace_back(message.bytes());
            if (field == 5)
                x.tensor = std::make_shared<Constant>(constants_.read(message.message()));
            if (field == 6)
                x.graph = std::make_shared<Body>(read_graph(message.message(), depth + 1));
            if (field == 20) type = message.integer();
            if (field == 21) x.reference = message.bytes();
        }
        // A writer of proto3 leaves a zero out.
        if (type == float_type) x.reals.resize(1);
        if (type == integer_type) x.integers.resize(1);
        attributes[name] = std::move(x);
    }

    void read_function(Message message) {
        Function function;
        std::string name;
        std::string domain;
        std::string_view overload;
        while (const unsigned field = next(message)) {
            if (field == 1) name = message.bytes();
            if (field == 4) function.body.inputs.push_back({std::string(message.bytes())});
            if (field == 5) function.body.outputs.push_back({std::string(message.bytes())});
            if (field == 7) function.body.nodes.push_back(read_node(message.message(), 1));
            if (field == 9) read_opset(message.message(), function.opsets);
            if (field == 10) domain = usual_name(message.bytes());
            if (field == 11) read_attribute(message.message(), function.defaults, 1);
            if (field == 13) overload = message.bytes();
        }
        find_last_uses(function.body);
        if (!function.body.captures.empty())
            fail<FileError>("its function '{:.60}' uses '{:.60}' before anything defines it", name,
                            function.body.captures[0]);
        model_.functions[qualified(domain, name, overload)] = std::move(function);
    }

    Model model_;
    ConstantReader constants_;
    std::int64_t items_ = 0;
    int nodes_ = 0;
};

}  // namespace

std::string Node::label() const {
    return name.empty() ? fmt::format("node {}", number) : fmt::format("'{:.100}'", name);
}

Model read_model(const std::filesystem::path& path) {
    return io::decode_file(path, [&](io::Source& file) {
        if (file.size() > max_file_bytes) throw FileError("it has over 2 GiB, which no model can");
        const std::string bytes = file.text(0, file.size());
        if (bytes.starts_with("version https://git-lfs"))
            throw FileError("it is a Git LFS pointer, and not the model; run `git lfs pull`");
        try {
            return ModelReader(path).read(Message(bytes));
        } catch (const protozero::exception&) {
            throw FileError("it is damaged or cut short, or is no ONNX model");
        }
    });
}

}  // namespace fusile::onnx
