#include "graph/format/public_ops.hpp"

#include <map>

#include "base/types/overloaded.hpp"

namespace fusile::graph_format {
namespace {

// The other scalar ops have the names of their public functions.
constexpr std::array<std::pair<ir::Op, std::string_view>, 9> renamed_ops = {
    {{ir::Op::cast, "astype"},
     {ir::Op::select, "where"},
     {ir::Op::bit_and, "bitwise_and"},
     {ir::Op::bit_or, "bitwise_or"},
     {ir::Op::bit_xor, "bitwise_xor"},
     {ir::Op::bit_not, "bitwise_invert"},
     {ir::Op::shift_left, "bitwise_left_shift"},
     {ir::Op::shift_right, "bitwise_right_shift"},
     {ir::Op::scale, "multiply_keeping_zero"}}};

template <std::size_t count>
std::string name_in(const std::array<std::string_view, count>& names, auto enumerator) {
    return std::string(names.at(static_cast<std::size_t>(enumerator)));
}

Dims as_dims(const auto& integers) { return {integers.begin(), integers.end()}; }

PublicOp unsaved(PublicOp op) {
    op.can_be_saved = false;
    return op;
}

/// A visitor of primitives.
class Naming {
public:
    PublicOp operator()(const graph::Input& x) const {
        return unsaved({x.is_donated    ? "donated_input"
                        : x.is_writable ? "writable_input"
                                        : "input"});
    }
    PublicOp operator()(const graph::Parameter& /*x*/) const { return unsaved({"parameter"}); }
    PublicOp operator()(const graph::Copy& /*x*/) const { return unsaved({"copy"}); }
    PublicOp operator()(const graph::Fft& /*x*/) const { return unsaved({"fft"}); }
    PublicOp operator()(const graph::Elimination& /*x*/) const { return unsaved({"elimination"}); }
    PublicOp operator()(const graph::RowMap& /*x*/) const { return unsaved({"row_map"}); }
    PublicOp operator()(const graph::Empty& /*x*/) const { return unsaved({"empty"}); }

    PublicOp operator()(const graph::Constant& x) const {
        if (x.argument) return unsaved({"number", {{"index", Dim(*x.argument)}}});
        return {x.is_broadcast ? "constant" : "full", {{"value", x.value}}};
    }
    PublicOp operator()(const graph::Iota& x) const {
        return {"arange", {{"start", x.start}, {"step", x.step}}};
    }
    PublicOp operator()(const graph::Elementwise& x) const {
        return {std::string(scalar_op_name(x.op))};
    }
    PublicOp operator()(const graph::Map& x) const {
        return {"map", {{"function", x.function}, {"result", Dim(x.result)}}};
    }
    PublicOp operator()(const graph::Detach& /*x*/) const { return {"detach"}; }

    PublicOp operator()(const graph::Reshape& /*x*/) const { return {"reshape"}; }
    PublicOp operator()(const graph::Expand& /*x*/) const { return {"broadcast_to"}; }
    PublicOp operator()(const graph::Permute& x) const {
        return {"permute_dims", {{"axes", as_dims(x.axes)}}};
    }
    PublicOp operator()(const graph::Slice& x) const { return region("slice", x); }
    PublicOp operator()(const graph::UpdateSlice& x) const {
        return region("slice_scatter", x.region);
    }
    PublicOp operator()(const graph::AsStrided& x) const {
        return {"as_strided", {{"strides", x.strides}, {"offset", x.offset}}};
    }
    PublicOp operator()(const graph::Pad& x) const {
        return {"pad", {{"before", x.before}, {"mode", name_in(border_names, x.border)}}};
    }
    PublicOp operator()(const graph::Concat& x) const {
        return {"concat", {{"axis", Dim(x.axis)}}};
    }

    PublicOp operator()(const graph::Reduce& x) const {
        PublicOp op = combining(*x.combiner, &NamedCombiner::reduction, "reduce");
        op.attributes.emplace_back("axes", as_dims(x.axes));
        if (x.needs_elements) op.attributes.emplace_back("needs_elements", true);
        return op;
    }
    PublicOp operator()(const graph::Scan& x) const {
        PublicOp op = combining(*x.combiner, &NamedCombiner::scan, "associative_scan");
        if (op.attributes.empty())
            op.attributes.emplace_back("dtype",
                                       std::string(to_string(x.combiner->identity[0].dtype)));
        op.attributes.emplace_back("axis", Dim(x.axis));
        return op;
    }

    PublicOp operator()(const graph::Gather& x) const {
        return indexing("take_along_axis", x.axis, x.bad_index);
    }
    PublicOp operator()(const graph::Scatter& x) const {
        return indexing(name_in(scatter_names, x.merge), x.axis, x.bad_index);
    }

    PublicOp operator()(const graph::Sort& x) const {
        return {"sort", {{"descending", x.is_descending}}};
    }
    PublicOp operator()(const graph::Matmul& /*x*/) const { return {"matmul"}; }
    PublicOp operator()(const graph::Conv& x) const {
        const auto& [down, across] = x.shape.axes;
        return {x.shape.is_transposed ? "conv_transpose2d" : "conv2d",
                {{"stride", Dims{down.stride, across.stride}},
                 {"padding", Dims{down.padding, across.padding}},
                 {"dilation", Dims{down.dilation, across.dilation}},
                 {"groups", x.shape.groups}}};
    }
    PublicOp operator()(const graph::Attention& x) const {
        return {"attention",
                {{"scale", Number::from(x.scale, float64)}, {"is_causal", x.is_causal}}};
    }
    PublicOp operator()(const graph::AttentionVjp& x) const {
        return {"attention_vjp", (*this)(x.attention).attributes};
    }
    PublicOp operator()(const graph::Factorise& x) const {
        PublicOp op{name_in(factorisation_names, x.kind)};
        if (x.kind == Factorisation::qr || x.kind == Factorisation::svd)
            op.attributes.emplace_back("full_matrices", x.vectors == Vectors::complete);
        return op;
    }
    PublicOp operator()(const graph::Collective& x) const {
        PublicOp op{name_in(collective_names, x.kind),
                    {{"ranks", Dim(x.ranks)}, {"label", x.label}}};
        if (x.kind == Exchange::broadcast) op.attributes.emplace_back("root", Dim(x.root));
        return op;
    }
    PublicOp operator()(const graph::Launch& x) const {
        return {"launch", {{"kernel", &x}, {"groups", x.groups}}, {}, x.kernel->is_portable};
    }

    PublicOp operator()(const graph::Composite& x) const {
        const Overloaded converted{
            [](bool flag) -> Attribute { return flag; },
            [](std::int64_t integer) -> Attribute { return Dim(integer); },
            [](double real) -> Attribute { return Number::from(real, float64); },
            [](const std::vector<int>& integers) -> Attribute { return as_dims(integers); }};
        PublicOp op{x.op->name};
        for (std::size_t i = 0; i < x.attributes.size(); ++i)
            op.attributes.emplace_back(x.op->attributes[i].name,
                                       std::visit(converted, x.attributes[i]));
        return op;
    }

    PublicOp operator()(const graph::Control& x) const {
        using enum graph::Control::Kind;
        if (x.kind == branch) return unsaved({"branch", {}, {"if_true", "if_false"}});
        PublicOp op{x.kind == counted ? "for" : "while", {{"carried", Dim(x.carried)}}, {"body"}};
        if (x.kind == counted) op.attributes.emplace_back("count", x.count);
        return unsaved(std::move(op));
    }
    PublicOp operator()(const graph::Custom& x) const {
        return {name_in(custom_names, x.kind), {{"arguments", Dim(x.arguments)}}, {"body"}};
    }
    PublicOp operator()(const graph::Cond& /*x*/) const {
        return {"cond", {}, {"if_true", "if_false"}};
    }
    PublicOp operator()(const graph::While& /*x*/) const {
        return {"while_loop", {}, {"test", "body"}};
    }
    PublicOp operator()(const graph::ScanLoop& x) const {
        return {"scan",
                {{"carried", Dim(x.carried)},
                 {"scanned", Dim(x.scanned)},
                 {"length", x.length},
                 {"reverse", x.is_reversed}},
                {"body"}};
    }

private:
    static PublicOp region(const char* name, const graph::Slice& slice) {
        return {name, {{"starts", slice.starts}, {"steps", as_dims(slice.steps)}}};
    }

    static PublicOp indexing(std::string name, int axis, graph::BadIndex bad_index) {
        return {std::move(name),
                {{"axis", Dim(axis)}, {"out_of_range", name_in(bad_index_names, bad_index)}}};
    }

    static PublicOp combining(const graph::Combiner& combiner,
                              std::string_view NamedCombiner::*name, const char* otherwise) {
        const auto* named = std::ranges::find(named_combiners, combiner.op, &NamedCombiner::op);
        if (named != named_combiners.end() && !(named->*name).empty())
            return {std::string(named->*name)};
        return {otherwise,
                {{"function", combiner.function},
                 {"identity", combiner.identity},
                 {"rounds", combiner.rounds},
                 {"commutes", combiner.commutes}}};
    }
};

}  // namespace

PublicOp public_form(const graph::Primitive& primitive) { return std::visit(Naming(), primitive); }

std::string_view scalar_op_name(ir::Op op) {
    for (const auto& [renamed, name] : renamed_ops) {
        if (renamed == op) return name;
    }
    return ir::info(op).name;
}

std::optional<ir::Op> find_scalar_op(std::string_view name) {
    static const auto& ops = *[] {
        auto* all = new std::map<std::string_view, ir::Op>;
        for (int number = 0; number < ir::op_count; ++number)
            all->emplace(scalar_op_name(static_cast<ir::Op>(number)), static_cast<ir::Op>(number));
        // Out of range its result is undefined, which could defeat a bounds check.
        all->erase(scalar_op_name(ir::Op::truncate));
        all->erase(scalar_op_name(ir::Op::dot_bytes));  // only a pass makes it
        return all;
    }();
    const auto found = ops.find(name);
    return found != ops.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace fusile::graph_format
