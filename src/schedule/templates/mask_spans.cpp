// An entry is two words: how far its span begins before the other side's end, and where it ends. So
// zeros are an empty span, and an atomic maximum widens it.

#include "schedule/templates/mask_spans.hpp"

#include "schedule/templates/scores.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr int mask_operand = 3;
constexpr int span_block = 64;
// With fewer keys, the table would cost more than it can save.
constexpr int min_keys_to_skip = 512;

/// The mask's shape, with 1 for the axes along which it repeats.
Dims distinct_extents(const TemplateOp& op) {
    graph::Layout layout = op.layout(mask_operand);
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
        if (known_equal(layout.strides[axis], 0)) layout.shape[axis] = 1;
    }
    return layout.shape;
}

Dim query_blocks(const TemplateOp& op) { return ceil_div(distinct_extents(op)[2], span_block); }
Dim entries_of_a_batch(const TemplateOp& op) {
    return query_blocks(op) + ceil_div(AttentionSizes(op).keys, span_block);
}

}  // namespace

MaskSpans::MaskSpans(const TemplateOp& op, Arguments& arguments, const lang::Array& table)
    : table_(table),
      batch_stride_(
          arguments.size(known_equal(distinct_extents(op)[0], 1) ? 0 : entries_of_a_batch(op))),
      queries_{arguments.literal(0), arguments.size(query_blocks(op) - 1),
               cast(arguments.size(AttentionSizes(op).keys), int32)},
      keys_{queries_.last_block + 1, arguments.size((AttentionSizes(op).keys - 1) / span_block),
            cast(arguments.size(AttentionSizes(op).queries), int32)} {}

std::optional<Storage> MaskSpans::plan(const TemplateOp& op, const graph::Attention& attention) {
    if (!attention.has_mask || attention.has_fill || op.target().limits_loops() ||
        Estimate(distinct_extents(op)[3]) < min_keys_to_skip)
        return std::nullopt;
    const Dims shape = distinct_extents(op);
    const Storage table = op.zeros(int32, 2 * shape[0] * entries_of_a_batch(op));
    // A thread goes down one key's column, through a block of queries.
    const int lanes = std::min(op.target().subgroup_size, span_block);
    const Dim strips = ceil_div(shape[3], lanes);
    const TemplateKernel kernel{.name = "mask_spans",
                                .schedule = fmt::format("blocks of {} x {}", span_block, lanes),
                                .groups = shape[0] * shape[1] * query_blocks(op) * strips,
                                .group_size = lanes,
                                .work = Estimate(element_count(shape)),
                                .reads = op.operands(),
                                .writes = {table}};
    op.launch(kernel, [&](const Bindings& bound) {
        const MaskSpans spans(op, bound.arguments, bound.writes[0]);
        const Heads mask(op, bound, mask_operand, Heads::Loads::scalars);
        const Divisor across = bound.arguments.divisor(strips);
        const HeadBlock block(bound, shape[1], shape[2], span_block, {},
                              across.quotient(bound.group()));
        const Expr first_key = cast(across.remainder(bound.group()), int32) * lanes;
        const Expr key = first_key + lang::local_id(int32);
        const Expr rows = cast(bound.arguments.size(shape[2]), int32);
        const Expr end = minimum(block.first_row + span_block, rows);
        const lang::Variable is_seen(lang::constant(false, bool_));
        lang::loop(block.first_row, end, 1, [&](Expr row) {
            const Expr element =
                mask.array.load(mask.index_of(mask.start_of(block.batch, block.head, row), key),
                                key < spans.queries_.others);
            const Expr passes = element.dtype() == bool_
                                    ? element
                                    : cast(element, widened(element.dtype())) != masked_score;
            is_seen.set(is_seen.get() || (passes && key < spans.queries_.others));
        });
        lang::when(lang::ballot(is_seen.get()) != 0 && key == first_key, [&] {
            spans.widen(spans.queries_, block.batch, block.first_row, {key, key + lanes});
            // A mask with one row is every query's.
            spans.widen(spans.keys_, block.batch, key,
                        {block.first_row, select(rows == 1, spans.keys_.others, end)});
        });
    });
    return table;
}

std::optional<MaskSpans> MaskSpans::find(const TemplateOp& op, const Bindings& bound) {
    if (bound.reads.size() == op.operands().size()) return std::nullopt;
    return MaskSpans(op, bound.arguments, bound.reads.back());
}

RowRange MaskSpans::keys_seen_by(Expr batch, Expr first, int count) const {
    return span_of(queries_, batch, first, count);
}

RowRange MaskSpans::queries_that_see(Expr batch, Expr first, int count) const {
    return span_of(keys_, batch, first, count);
}

Expr MaskSpans::entry_of(const Side& side, Expr batch, Expr row) const {
    const Expr block = minimum(cast(row / span_block, batch.dtype()), side.last_block);
    return 2 * (batch * batch_stride_ + side.first_entry + block);
}

RowRange MaskSpans::span_of(const Side& side, Expr batch, Expr first, int count) const {
    Expr before_end = lang::constant(0, int32);
    Expr end = before_end;
    for (int row = 0; row < count; row += span_block) {
        const Expr entry = entry_of(side, batch, first + row);
        before_end = maximum(before_end, table_.load(entry));
        end = maximum(end, table_.load(entry + 1));
    }
    return {side.others - before_end, end};
}

void MaskSpans::widen(const Side& side, Expr batch, Expr row, RowRange span) const {
    const Expr entry = entry_of(side, batch, row);
    table_.atomic(ir::Op::maximum, entry, side.others - span.begin);
    table_.atomic(ir::Op::maximum, entry + 1, span.end);
}

}  // namespace fusile::schedule
