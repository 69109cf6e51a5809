#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <fusile/device.hpp>

#include "graph/ir/primitive.hpp"

namespace fusile::graph {

/// Ten times the largest benchmarked program. It stops a runaway trace before that takes all
/// memory.
inline constexpr int max_operations = 1'000'000;

/// A position in `Program::values`.
using ValueId = int;

struct Operation {
    Primitive primitive;
    std::vector<ValueId> operands;
    ValueId first_result = 0;  // its results are numbered consecutively
    int result_count = 1;
    Origin origin;
    /// Where its scalars start among those of a run. An op that a pass made has none there, since
    /// its values are fixed in the plan.
    std::optional<int> first_scalar = {};
    int first_check = 0;
};

/// A graph as a flat list, with each operation after its operands. It holds no data, and is what
/// the scheduler sees. No value is empty. Inputs, constants and index checks are each numbered in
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
    /// The indices in `outputs` of a loop's state. The state is fused with nothing that follows
    /// from it, so that later programs, which find it stored, sum it in the same order.
    std::vector<int> states;
    bool communicates = false;
    /// These count the program as it was traced. Passes keep them, and each op's own numbers.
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
    /// The value whose buffer holds this one. For an update, that is the owner of its base.
    ValueId owner_of(ValueId value) const { return values[value].owner; }
    /// The operation that takes over this value's buffer, after which nothing can read it.
    std::optional<int> overwriter_of(ValueId value) const { return values[value].overwriter; }
    /// Before any pass: the numbers that come with each run, and the ops that report bad indices.
    std::vector<Number> scalars() const;
    std::vector<CheckSite> check_sites() const;

    /// The value that holds the same elements in the same order, before any reshapes.
    ValueId before_reshapes(ValueId value) const { return values[value].before_reshapes; }

    /// The signature is equal for programs that one plan can serve.
    Digest signature() const;
};

/// Applies `change` to every size, in the bodies too. The sizes come in a fixed order, with each
/// op's own before those of its results.
Program map_sizes(Program program, const std::function<Dim(const Dim&)>& change);
Primitive map_sizes(Primitive primitive, const std::function<Dim(const Dim&)>& change);

/// Sets its scalars, checks and digest, from bodies that no pass has changed.
void summarise_bodies(Control& control);

/// Its inputs come first.
struct Subgraph {
    Program program;
    std::vector<Device> devices;  // by operation
};

/// Returns text such as "sum (3, 4) float32 at main.cpp:12".
std::string describe(const Program& program, ValueId value);

}  // namespace fusile::graph
