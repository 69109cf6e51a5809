#include "schedule/templates/library_attention.hpp"

#include "graph/passes/replacing.hpp"

namespace fusile::schedule {
namespace {

using AttentionCall = runtime::BasicAttentionCall<Dim>;
using runtime::AttentionPass;

constexpr int statistics_group = 256;

bool is_plain(const graph::Attention& attention) {
    return attention.operand_count() == 3 && !attention.score_function;
}

runtime::BasicHeads<Dim> heads_in(const graph::Layout& layout) {
    return {layout.offset, layout.strides[0], layout.strides[1], layout.strides[2]};
}

// Of an Attention or its VJP. The library compiles a kernel for each set of sizes, which a plan
// that serves many cannot wait for.
std::optional<AttentionCall> attention_call(const Program& program, const Operation& operation,
                                            const graph::Attention& attention, AttentionPass pass) {
    const DType dtype = program.type(operation.operands[0]).dtype;
    if (!is_half(dtype) || !is_plain(attention) || !operation.origin.numerics.vendor_libraries)
        return std::nullopt;
    const auto layout = [&](int i) { return place_of_operand(program, operation, i).layout; };
    const graph::Layout q = layout(0);
    const graph::Layout k = layout(1);
    const graph::Layout v = layout(2);
    const graph::Layout cotangent =
        pass == AttentionPass::backward ? layout(attention.cotangent_operand()) : q;
    graph::Layout result{q.shape, contiguous_strides(q.shape)};
    if (attention.interleaves_heads) {
        result.strides[1] = q.shape[3];
        result.strides[2] = q.shape[1] * q.shape[3];
    }
    const AttentionCall call{
        dtype,
        pass,
        attention.scale,
        attention.is_causal,
        q.shape[0],
        q.shape[1],
        k.shape[1],
        q.shape[2],
        k.shape[2],
        q.shape[3],
        {heads_in(q), heads_in(k), heads_in(v), heads_in(result), heads_in(cotangent)}};

    bool is_fixed = true;
    map_sizes(call, [&](const Dim& size) { return is_fixed &= sizes::may_guard(size, 0); });
    if (!is_fixed || !known_equal(v.shape[3], call.features) ||
        !known_equal(cotangent.strides[3], 1) ||
        (call.is_causal && !known_equal(call.queries, call.keys)))
        return std::nullopt;
    return call;
}

bool is_used(const Program& program, ValueId value) {
    const auto reads_it = [&](const Operation& x) {
        return std::ranges::count(x.operands, value) > 0;
    };
    return std::ranges::count(program.outputs, value) > 0 ||
           std::ranges::any_of(program.operations, reads_it);
}

// Fusile has an offset and a factor for each query, and the library a logsumexp.
void convert_statistics(const TemplateOp& op, const Storage& from, const Storage& to,
                        bool to_pairs) {
    const Dim rows = to_pairs ? from.size : to.size;
    op.launch({.name = "attention_statistics",
               .schedule = "elementwise",
               .groups = ceil_div(rows, statistics_group),
               .group_size = statistics_group,
               .work = 4 * Estimate(rows),
               .reads = {from},
               .writes = {to}},
              [&](const Bindings& bound) {
                  const lang::Array& given = bound.reads[0];
                  const lang::Array& wanted = bound.writes[0];
                  const lang::Expr row = bound.group() * statistics_group + bound.local();
                  lang::when(row < bound.arguments.size(rows), [&] {
                      if (to_pairs) {
                          wanted.store(2 * row, given.load(row));
                          wanted.store(2 * row + 1, lang::constant(1.0, float32));
                      } else {
                          wanted.store(row, given.load(2 * row) - log(given.load(2 * row + 1)));
                      }
                  });
              });
}

// The Attention of which this is the VJP.
const Operation* forward_of(const Program& program, const Operation& vjp) {
    const graph::Attention& wanted = std::get<graph::AttentionVjp>(vjp.primitive).attention;
    for (const Operation& x : std::span(program.operations.data(), &vjp)) {
        const auto* found = std::get_if<graph::Attention>(&x.primitive);
        if (found != nullptr && is_plain(*found) && !found->interleaves_heads &&
            found->scale == wanted.scale && found->is_causal == wanted.is_causal &&
            std::ranges::equal(x.operands, std::span(vjp.operands).first(3)))
            return &x;
    }
    return nullptr;
}

}  // namespace

bool try_attention_library(const TemplateOp& op, const Program& program,
                           const Operation& operation) {
    const auto& attention = std::get<graph::Attention>(operation.primitive);
    std::optional<AttentionCall> call =
        attention_call(program, operation, attention, AttentionPass::inference);
    // With wide heads Fusile's own kernel is as fast, and compiles sooner.
    const bool is_ours_as_fast =
        op.target().features.warpgroup_products && op.layout(0).shape[3].value() > 64;
    if (!call || is_ours_as_fast) return false;
    if (is_used(program, operation.first_result + 1)) call->pass = AttentionPass::training;
    if (!op.has_library(*call)) return false;

    const std::vector<Storage> results = op.results();
    if (call->pass == AttentionPass::inference) {
        op.call_library(*call, op.operands(), {results[0]});
        return true;
    }
    const Storage sums = op.temporary(float32, results[1].size / 2);
    op.call_library(*call, op.operands(), {results[0], sums});
    convert_statistics(op, sums, results[1], true);
    return true;
}

Program offer_attention_vjps(Program program, const LibraryTest& has_library) {
    graph::Replacements changes;
    for (const Operation& operation : program.operations) {
        const auto* vjp = std::get_if<graph::AttentionVjp>(&operation.primitive);
        // The library adds the queries' cotangents by atomics.
        if (vjp == nullptr || !has_library || operation.origin.numerics.deterministic) continue;
        const auto call =
            attention_call(program, operation, vjp->attention, AttentionPass::backward);
        const Operation* forward = call ? forward_of(program, operation) : nullptr;
        if (forward == nullptr || !has_library(*call)) continue;
        changes[program.values[operation.first_result].operation] =
            [&operation, vjp, result = forward->first_result,
             types = program.result_types(operation)](graph::Builder& out) {
                const std::vector<ValueId>& x = operation.operands;
                return out.add_all(
                    graph::AttentionVjp{vjp->attention, true},
                    {out[x[0]], out[x[1]], out[x[2]], out[x[3]], out[result], out[result + 1]},
                    types);
            };
    }
    return replaced(std::move(program), changes);
}

void plan_attention_vjp_in_library(const TemplateOp& op, const Program& program,
                                   const Operation& operation) {
    const auto& attention = std::get<graph::AttentionVjp>(operation.primitive).attention;
    const std::vector<Storage> x = op.operands();
    const Storage sums = op.temporary(float32, x[5].size / 2);
    convert_statistics(op, x[5], sums, false);
    op.call_library(attention_call(program, operation, attention, AttentionPass::backward).value(),
                    {x[0], x[1], x[2], x[4], sums, x[3]}, op.results());
}

}  // namespace fusile::schedule
