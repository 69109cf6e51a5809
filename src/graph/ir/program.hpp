#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <fusile/device.hpp>

#include "graph/ir/primitive.hpp"

namespace fusile::graph {

/// Ten times what is timed. It stops a runaway trace before that has taken all memory.
inline constexpr int max_operations = 1'000'000;

/// A position in `Program::values`.
using ValueId = int;

struct Operation {
    Primitive primitive;
    std::vector<ValueId> operands;
    ValueId first_result = 0;  // its results are neighbours
    int result_count = 1;
    Origin origin;
    /// Where its scalars start among those of a run. An op that a pass made has none there, and its
    /// own values are final.
    std::optional<int> first_scalar = {};
    int first_check = 0;
};

/// A graph laid flat, each operation after its operands. It holds no data, and is what the
/// scheduler sees. No value is empty. Inputs, constants and index checks are each numbered in their
/// order.
struct Program {
    struct Value {
        TensorType type;
        int operation = 0;
        ValueId owner = 0;
        ValueId before_reshapes = 0;
        std::optional<int> overwriter = {};
    };

    std::vector<Operation> operations;
    std::vector<Value> values;
    std::vector<ValueId> outputs;
    /// The places in `outputs` of a loop's state. It is fused with nothing that follows from it, so
    /// that later programs, which find it stored, read it in the same order.
    std::vector<int> states;
    bool communicates = false;
    /// Of the program as it was traced. Passes keep these, and the numbers of each op.
    int scalar_count = 0;
    int check_count = 0;

    /// Returns the first result.
    ValueId add(Primitive primitive, std::vector<ValueId> operands,
                const std::vector<TensorType>& results, Origin origin = {});

    /// Appends an op of another program, which keeps its numbers.
    ValueId copy(Operation operation, const std::vector<TensorType>& results);

    const TensorType& type(ValueId value) const { return values[value].type; }
    const Operation& producer(ValueId value) const { return operations[values[value].operation]; }

    std::vector<TensorType> result_types(const Operation& operation) const;
    /// The value in whose buffer this one lies: an update's is its base's.
    ValueId owner_of(ValueId value) const { return values[value].owner; }
    /// The operation that takes over this value's buffer, after which nothing can read it.
    std::optional<int> overwriter_of(ValueId value) const { return values[value].overwriter; }
    /// Before any pass: the numbers that come with each run, and the ops that report bad indices.
    std::vector<Number> scalars() const;
    std::vector<CheckSite> check_sites() const;

    /// The value that holds the same elements in the same order, before any reshapes.
    ValueId before_reshapes(ValueId value) const { return values[value].before_reshapes; }

    /// Equal for programs that one plan serves.
    Digest signature() const;
};

/// With `change` of every size, in its bodies too. The sizes come in a fixed order, each result's
/// after its op's own.
Program map_sizes(Program program, const std::function<Dim(const Dim&)>& change);
Primitive map_sizes(Primitive primitive, const std::function<Dim(const Dim&)>& change);

/// Sets its scalars, checks and digest, from bodies that no pass has changed.
void summarise_bodies(Control& control);

/// Its inputs come first.
struct Subgraph {
    Program program;
    std::vector<Device> devices;  // by operation
};

/// "sum (3, 4) float32 at main.cpp:12"
std::string describe(const Program& program, ValueId value);

}  // namespace fusile::graph
