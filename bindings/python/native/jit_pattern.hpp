// What a jit function does to arrays, beside computing: which it writes, and which its results
// view.

#pragma once

#include <memory>
#include <vector>

#include <fusile/jit.hpp>

#include "captures.hpp"
#include "handle.hpp"

namespace fusile::python {

/// Where a replay finds an array that the trace saw.
struct Source {
    enum class Kind : std::uint8_t { input, captured, output };

    Kind kind = Kind::output;
    std::size_t place = 0;  // among the inputs or the outputs
    std::weak_ptr<Storage> captured = {};
    std::uint64_t version = 0;  // of a captured array that is written, when it was traced
};

/// What a trace found, beside its graph. The graph's last outputs are the values that it writes.
struct Pattern {
    struct Result {
        Source source;
        std::shared_ptr<const View> view = nullptr;
    };

    std::shared_ptr<const nb::object> structure;
    std::vector<Result> results;
    std::vector<Source> writes;
    std::vector<std::weak_ptr<Storage>> frozen;
};

/// One call's leaves. The inputs are its arrays, and then the captured ones that change.
struct Arguments {
    nb::list leaves;
    std::vector<nb::handle> arrays;
    std::vector<Handle> inputs;
    detail::JitCall call;
};

bool is_plain_number(nb::handle leaf);

/// Calls `function` on stand-ins for the inputs and the numbers, and gives the graph its `outputs`.
std::shared_ptr<Pattern> trace_pattern(nb::handle function, const Arguments& arguments,
                                       const detail::Tensors& inputs,
                                       const detail::Tensors& numbers, Captures& captures,
                                       detail::Tensors& outputs);

/// The trace took each input for an array of its own, which is wrong if a write to one reaches
/// another.
bool has_aliased_write(const Pattern& pattern, std::vector<Handle> arrays);

/// The function's results, after a replay. It takes the call's outputs.
nb::list results_of(const Pattern& pattern, Arguments& arguments);

}  // namespace fusile::python
