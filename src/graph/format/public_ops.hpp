// The primitives under the names of the public API, as the file and the text form have them. These
// names are part of the format, so they stay when a primitive or an enumerator is renamed.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ir/program.hpp"

namespace fusile::graph_format {

using FunctionPtr = std::shared_ptr<const ir::Function>;

/// An integer is a Dim.
using Attribute = std::variant<bool, Dim, Dims, Number, std::vector<Number>, std::string,
                               FunctionPtr, const graph::Launch*>;

struct PublicOp {
    std::string name;
    std::vector<std::pair<std::string_view, Attribute>> attributes = {};
    /// The names of `graph::bodies_of` it.
    std::vector<std::string_view> bodies = {};
    /// False for what only a plan or an unfinished trace holds.
    bool can_be_saved = true;
};

/// It points into the primitive.
PublicOp public_form(const graph::Primitive& primitive);

std::string_view scalar_op_name(ir::Op op);
/// Of the ops that a file may hold.
std::optional<ir::Op> find_scalar_op(std::string_view name);

// Each of these lists is by enumerator.
inline constexpr std::array<std::string_view, 3> bad_index_names = {"raise", "raise_if_negative",
                                                                    "ignore"};
inline constexpr std::array<std::string_view, 4> border_names = {"constant", "edge", "reflect",
                                                                 "wrap"};
inline constexpr std::array<std::string_view, 4> scatter_names = {"scatter_add", "scatter_min",
                                                                  "scatter_max", "scatter"};
inline constexpr std::array<std::string_view, 6> factorisation_names = {
    "slogdet", "qr", "svd", "eigh", "eig", "cofactors"};
inline constexpr std::array<std::string_view, 4> collective_names = {
    "dist.all_reduce", "dist.all_gather", "dist.reduce_scatter", "dist.broadcast"};
inline constexpr std::array<std::string_view, 3> custom_names = {"custom_rules", "checkpoint",
                                                                 "recompute"};
inline constexpr std::array<std::string_view, 3> rule_names = {"jvp", "vjp", "vmap"};

/// The reductions and the scans that have names of their own.
struct NamedCombiner {
    ir::Op op;
    std::string_view reduction;
    std::string_view scan;
};
inline constexpr std::array<NamedCombiner, 4> named_combiners = {
    {{ir::Op::add, "sum", "cumulative_sum"},
     {ir::Op::multiply, "prod", "cumulative_prod"},
     {ir::Op::minimum, "min", ""},
     {ir::Op::maximum, "max", ""}}};

struct NamedOption {
    std::string_view name;
    bool Numerics::*value;
};
inline constexpr std::array<NamedOption, 5> numerics_options = {
    {{"deterministic", &Numerics::deterministic},
     {"vendor_libraries", &Numerics::vendor_libraries},
     {"tf32", &Numerics::tf32},
     {"fast_math", &Numerics::fast_math},
     {"flush_subnormals", &Numerics::flush_subnormals}}};

}  // namespace fusile::graph_format
