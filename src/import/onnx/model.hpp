// An ONNX file, as far as running it needs.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <fusile/io.hpp>

#include "import/onnx/value.hpp"

namespace fusile::onnx {

inline constexpr int newest_opset = 29;
/// Of the nodes, attributes, names and tensors of a file, and of its nodes once every call of a
/// function is written out.
inline constexpr std::int64_t max_items = 4'000'000;
/// Of subgraphs and calls of functions.
inline constexpr int max_nesting = 32;

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

/// A tensor of the file. A small one is known to the host, and any other is among the weights.
struct Constant {
    std::string name;
    std::int64_t type = 0;
    Value known = {};
    std::optional<std::size_t> weight = {};
};

struct Body;

struct Attribute {
    Shape integers;
    std::vector<float> reals;
    std::vector<std::string> texts;
    std::shared_ptr<const Constant> tensor;
    std::shared_ptr<const Body> graph;
    /// Inside a function, the attribute of the call that this one stands for.
    std::string reference;
};
using Attributes = ByName<Attribute>;

struct Node {
    /// For messages.
    std::string label() const;

    int number = 0;  // in the file, from 1
    std::string name;
    std::string op;  // with its domain, unless that is the default one, and with its overload
    std::string domain;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    Attributes attributes;
    /// The names that no later node reads.
    std::vector<std::string> last_uses;
};

/// An input or an output.
struct Port {
    /// A number, a name, or neither.
    using Extent = std::variant<std::monostate, std::int64_t, std::string>;

    std::string name;
    std::int64_t type = 0;  // 0 unless it is a tensor
    std::optional<std::vector<Extent>> shape = {};
};

struct Body {
    std::vector<Port> inputs;  // but for those that have an initializer
    std::vector<Port> outputs;
    std::vector<Constant> initializers;
    std::vector<Node> nodes;
    /// The names that it reads from the graphs around it.
    std::vector<std::string> captures;
};

/// By domain.
using Opsets = ByName<std::int64_t>;

struct Function {
    Body body;
    Attributes defaults;
    Opsets opsets;
};

struct Model {
    Body graph;
    Opsets opsets;
    ByName<Function> functions;  // by `Node::op`
    Metadata metadata;
    std::vector<Tensor> weights;
};

/// The weights go to the default device. Throws FileError.
Model read_model(const std::filesystem::path& path);

}  // namespace fusile::onnx
