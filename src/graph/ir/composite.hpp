// General ops that a graph keeps whole. Passes can recognise them and files name them, and
// `decompose` writes them out once the target and the sizes are known.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace fusile {
class Tensor;
struct Application;
}  // namespace fusile

namespace fusile::graph {

struct TensorType;

/// It is part of a plan's signature, so a number that changes from call to call is an operand.
using Attribute = std::variant<bool, std::int64_t, double, std::vector<int>>;
using NamedAttributes = std::vector<std::pair<std::string_view, Attribute>>;

/// Saved files hold its name and the names of its attributes, so neither may ever change.
struct CompositeOp {
    struct Parameter {
        const char* name;
        Attribute default_value;
    };

    /// As in the table of ops, unless a file has a primitive of that name.
    const char* name;
    std::vector<Parameter> attributes = {};
    int least_operands = 1;
    int most_operands = least_operands;

    /// Throws unless the operands and the attributes suit each other, whoever made them.
    TensorType (*result_type)(const Application&);
    /// The same result from simpler ops, none of which may check indices.
    Tensor (*decompose)(const Application&);
    /// Whether the decomposition ends in memory, as a reduction does. Null for never.
    bool (*is_stored)(const Application&) = nullptr;

    /// With this rule, transforms keep the op whole, and take a new first axis of its operands for
    /// a batch. A tangent that is 0 has no value.
    Tensor (*jvp)(const Application&, const Tensor& result,
                  std::span<const Tensor> tangents) = nullptr;
    /// By default, the transpose of that. An op whose `jvp` applies it to a tangent needs its own.
    std::vector<Tensor> (*vjp)(const Application&, const Tensor& result,
                               const Tensor& cotangent) = nullptr;
};

/// It has one result.
struct Composite {
    const CompositeOp* op;
    /// In the order of the op's.
    std::vector<Attribute> attributes = {};
    /// A hint for the lazy graph, which `add_composite` sets.
    bool is_stored = false;

    /// Throws InternalError if the op has no such attribute.
    const Attribute& attribute(std::string_view name) const;
    template <class T>
    const T& get(std::string_view name) const {
        return std::get<T>(attribute(name));
    }
};

/// Adds the op to those that can be found by name. It lasts as long as the process.
const CompositeOp& define_composite(CompositeOp op);
const std::vector<const CompositeOp*>& composite_ops();

/// Attributes that are not given have their defaults. Throws ValueError for an unknown name, or an
/// attribute of the wrong kind.
Composite make_composite(std::string_view name, const NamedAttributes& attributes = {});

/// Throws as the op would. The ops define it, since only they can make tensors.
TensorType result_type(const Composite& composite, std::span<const TensorType> operands);

}  // namespace fusile::graph
