#include "graph/ir/primitive.hpp"

#include <algorithm>
#include <bit>

#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"
#include "graph/ir/program.hpp"

namespace fusile::graph {
namespace {

BadIndex bad_index_of(const Primitive& primitive) {
    if (const auto* gather = std::get_if<Gather>(&primitive)) return gather->bad_index;
    const auto* scatter = std::get_if<Scatter>(&primitive);
    return scatter != nullptr ? scatter->bad_index : BadIndex::ignored;
}

void write_composite(ByteWriter& out, const Composite& composite) {
    out.write(std::string_view(composite.op->name));
    for (const Attribute& attribute : composite.attributes) {
        std::visit(Overloaded{[&](double x) { out.write(std::bit_cast<std::uint64_t>(x)); },
                              [&](const auto& x) { out.write(x); }},
                   attribute);
    }
}

}  // namespace

Layout view_layout(const Primitive& view, const Dims& source, const Dims& result) {
    if (const auto* strided = std::get_if<AsStrided>(&view))
        return {result, strided->strides, strided->offset};
    const Dims strides = contiguous_strides(source);
    Layout layout{result, contiguous_strides(result)};
    for (std::size_t axis = 0; axis < result.size(); ++axis) {
        Dim& stride = layout.strides[axis];
        if (const auto* permute = std::get_if<Permute>(&view)) {
            stride = strides[permute->axes[axis]];
        } else if (const auto* slice = std::get_if<Slice>(&view)) {
            stride = strides[axis] * slice->steps[axis];
            layout.offset += strides[axis] * slice->starts[axis];
        } else if (is<Expand>(view)) {
            const std::size_t added = result.size() - source.size();
            stride =
                axis < added || known_equal(source[axis - added], 1) ? 0 : strides[axis - added];
        }
    }
    return layout;
}

std::vector<SubgraphPtr*> subgraphs_of(Primitive& primitive) {
    if (auto* x = std::get_if<Custom>(&primitive)) return {&x->body};
    if (auto* x = std::get_if<Cond>(&primitive)) return {&x->branches[0], &x->branches[1]};
    if (auto* x = std::get_if<While>(&primitive)) return {&x->test, &x->body};
    if (auto* x = std::get_if<ScanLoop>(&primitive)) return {&x->body};
    return {};
}

std::vector<const Program*> bodies_of(const Primitive& primitive) {
    std::vector<const Program*> bodies;
    if (const auto* control = std::get_if<Control>(&primitive)) {
        for (const auto& body : control->bodies) bodies.push_back(body.get());
    }
    for (const SubgraphPtr* body : subgraphs_of(const_cast<Primitive&>(primitive)))
        bodies.push_back(&(*body)->program);
    return bodies;
}

bool communicates(const Primitive& primitive) {
    const auto in = [](const SubgraphPtr& body) { return body->program.communicates; };
    return std::visit(
        Overloaded{
            [](const Collective&) { return true; },
            [](const Control& x) { return std::ranges::any_of(x.bodies, &Program::communicates); },
            [&](const Custom& x) { return in(x.body); },
            [&](const Cond& x) { return std::ranges::any_of(x.branches, in); },
            [&](const While& x) { return in(x.test) || in(x.body); },
            [&](const ScanLoop& x) { return in(x.body); },
            [](const OneOf<Input, Constant, Iota, Empty, Elementwise, Map, Reshape, Permute, Expand,
                           Slice, AsStrided, Pad, Concat, Reduce, Gather, Scatter, UpdateSlice,
                           Scan, Sort, Matmul, Conv, Attention, AttentionVjp, Fft, Elimination,
                           RowMap, Factorise, Launch, Copy, Parameter, Detach, Composite> auto&) {
                return false;
            }},
        primitive);
}

bool has_small_factors(std::int64_t length) {
    constexpr int largest_prime = 31;
    for (int factor = 2; factor <= largest_prime; ++factor) {
        while (length % factor == 0) length /= factor;
    }
    return length == 1;
}

std::optional<int> overwritten_operand(const Primitive& primitive, int result) {
    if (const auto* launch = std::get_if<Launch>(&primitive))
        return std::ranges::find(launch->kernel->bindings, result, &UserKernel::Binding::result)
            ->operand;
    if (const auto* control = std::get_if<Control>(&primitive))
        return result < control->carried ? std::optional(result) : std::nullopt;
    return is_update(primitive) ? std::optional(0) : std::nullopt;
}

std::span<const Number> scalars_of(const Primitive& primitive) {
    if (const auto* constant = std::get_if<Constant>(&primitive)) return {&constant->value, 1};
    if (const auto* launch = std::get_if<Launch>(&primitive)) return launch->arguments;
    if (const auto* control = std::get_if<Control>(&primitive)) return control->scalars;
    return {};
}

int indexed_axis(const Primitive& primitive) {
    const auto* gather = std::get_if<Gather>(&primitive);
    return gather != nullptr ? gather->axis : std::get<Scatter>(primitive).axis;
}

bool checks_indices(const Primitive& primitive) {
    if (const auto* launch = std::get_if<Launch>(&primitive))
        return !launch->kernel->checked_accesses.empty();
    return bad_index_of(primitive) != BadIndex::ignored;
}

bool counts_from_end(const Primitive& primitive) {
    return bad_index_of(primitive) != BadIndex::reported_if_negative_too;
}

const ir::Function* function_of(const Primitive& primitive) {
    if (const auto* map = std::get_if<Map>(&primitive)) return map->function.get();
    if (const auto* scan = std::get_if<Scan>(&primitive)) return scan->combiner->function.get();
    const auto* reduce = std::get_if<Reduce>(&primitive);
    return reduce != nullptr ? reduce->combiner->function.get() : nullptr;
}

bool watches_loops(const Primitive& primitive) {
    if (const auto* launch = std::get_if<Launch>(&primitive)) return launch->kernel->watches_loops;
    const ir::Function* function = function_of(primitive);
    return function != nullptr && function->has_loops;
}

std::vector<CheckSite> check_sites(const Primitive& primitive, const Dims& indexed, Origin origin) {
    if (const auto* control = std::get_if<Control>(&primitive)) return control->checks;
    if (count_checks(primitive) == 0) return {};
    CheckSite site{.origin = origin,
                   .counts_from_end = counts_from_end(primitive),
                   .watches_loops = watches_loops(primitive)};
    if (const auto* launch = std::get_if<Launch>(&primitive)) site.kernel = launch->kernel;
    if (is<Gather, Scatter>(primitive)) site.extent = indexed[indexed_axis(primitive)];
    return {site};
}

int count_checks(const Primitive& primitive) {
    const auto* control = std::get_if<Control>(&primitive);
    return control != nullptr
               ? static_cast<int>(control->checks.size())
               : static_cast<int>(checks_indices(primitive) || watches_loops(primitive));
}

std::pair<Layout, Layout> separate_axes(const Dims& shape, const std::vector<int>& axes) {
    const Dims strides = contiguous_strides(shape);
    std::pair<Layout, Layout> layouts;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        Layout& layout = std::ranges::count(axes, axis) != 0 ? layouts.first : layouts.second;
        layout.shape.push_back(shape[axis]);
        layout.strides.push_back(strides[axis]);
    }
    return layouts;
}

void write_signature(ByteWriter& out, const Primitive& primitive) {
    out.write(static_cast<std::uint8_t>(primitive.index()));
    const auto write_attention = [&](const Attention& x) {
        out.write(std::bit_cast<std::uint64_t>(x.scale), x.is_causal, x.has_mask, x.temperature,
                  x.has_fill, x.empty_rows_are_nan, x.interleaves_heads,
                  x.score_function ? x.score_function->digest : Digest());
    };
    std::visit(
        Overloaded{[&](const Elementwise& x) { out.write(x.op); },
                   [&](const Map& x) { out.write(x.function->digest, x.result); },
                   [&](const Launch& x) {
                       out.write(x.kernel->digest, x.groups, x.sizes.size());
                       for (const SizeArgument& size : x.sizes) out.write(size.place, size.value);
                   },
                   [&](const Permute& x) { out.write(x.axes); },
                   [&](const Slice& x) { out.write(x.starts, x.steps); },
                   [&](const Reduce& x) {
                       out.write(x.axes, x.combiner->digest, x.combiner->op.has_value());
                   },
                   [&](const AsStrided& x) { out.write(x.strides, x.offset); },
                   [&](const Pad& x) { out.write(x.before, x.border); },
                   [&](const Concat& x) { out.write(x.axis); },
                   [&](const Gather& x) { out.write(x.axis, x.bad_index); },
                   [&](const Scatter& x) { out.write(x.axis, x.merge, x.bad_index); },
                   [&](const UpdateSlice& x) { out.write(x.region.starts, x.region.steps); },
                   [&](const Scan& x) { out.write(x.axis, x.combiner->digest); },
                   [&](const Fft& x) {
                       out.write(x.is_inverse, std::bit_cast<std::uint64_t>(x.divisor),
                                 x.gives_pairs, x.untangles);
                   },
                   [&](const Elimination& x) { out.write(x.kind, x.block); },
                   [&](const RowMap& x) { out.write(x.function->digest, x.lengths); },
                   [&](const Factorise& x) { out.write(x.kind, x.vectors); },
                   [&](const Collective& x) { out.write(x.kind, x.label, x.root); },
                   [&](const Attention& x) { write_attention(x); },
                   [&](const AttentionVjp& x) { write_attention(x.attention); },
                   [&](const Composite& x) { write_composite(out, x); },
                   [&](const Sort& x) { out.write(x.is_descending); },
                   [&](const Conv& x) {
                       out.write(x.shape.is_transposed, x.gives_weights);
                       map_sizes(x.shape, [&](const Dim& size) {
                           out.write(size);
                           return 0;
                       });
                   },
                   [&](const Control& x) { out.write(x.kind, x.count, x.carried, x.digest); },
                   [&](const Input& x) { out.write(x.is_writable, x.is_donated); },
                   [&](const Iota& x) { out.write(x.start, x.step); },
                   [&](const Constant& x) { out.write(x.argument.has_value()); },
                   [](const Structured auto&) { internal_error("a trace reached a plan"); },
                   []<class Plain>(const Plain&) { static_assert(std::is_empty_v<Plain>); }},
        primitive);
}

}  // namespace fusile::graph
