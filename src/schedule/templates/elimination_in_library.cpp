// Elimination by a vendor's library, and the kernels that bring its results into Fusile's form.

#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr int finishing_group = 128;

// `body` gets a matrix and a column, and the matrix's entries among the pivots.
void for_each_column(const TemplateOp& op, const runtime::BasicEliminationCall<Dim>& call,
                     const char* name, const Storage& pivots,
                     const std::function<void(const Bindings&, Expr matrix, Expr column,
                                              const std::function<Expr(Expr)>& entry)>& body) {
    const Dim groups_each = ceil_div(call.order, finishing_group);
    op.launch(
        {.name = name,
         .schedule = "a thread for each column",
         .groups = call.batches * groups_each,
         .group_size = finishing_group,
         .work = Estimate(call.batches * call.order) * call.order,
         .reads = {pivots},
         .writes = op.results()},
        [&](const Bindings& bound) {
            const Divisor each = bound.arguments.divisor(groups_each);
            const Expr matrix = each.quotient(bound.group());
            const Expr column = each.remainder(bound.group()) * finishing_group + bound.local();
            const Expr order = bound.arguments.size(call.order);
            lang::when(column < order, [&] {
                body(bound, matrix, column, [&](Expr place) {
                    return cast(bound.reads[0].load(matrix * (order + 1) + place), order.dtype());
                });
            });
        });
}

// The library stops at a bad pivot, and would leave plausible numbers behind.
void mark_failure(const TemplateOp& op, const runtime::BasicEliminationCall<Dim>& call,
                  const Storage& pivots) {
    for_each_column(op, call, "mark_indefinite", pivots,
                    [&](const Bindings& bound, Expr matrix, Expr column, const auto& entry) {
                        const Expr order = bound.arguments.size(call.order);
                        const Expr failed = entry(order);
                        const Expr nan = lang::constant(NAN, call.dtype);
                        lang::when(failed > 0 && column + 1 >= failed, [&] {
                            lang::loop(0, column + 1, 1, [&](Expr row) {
                                bound.writes[0].store((matrix * order + row) * order + column, nan);
                            });
                        });
                    });
}

// Each thread follows one row of the matrix through the exchanges, and writes its number there.
void exchange_numbers(const TemplateOp& op, const runtime::BasicEliminationCall<Dim>& call,
                      const Storage& pivots) {
    for_each_column(op, call, "exchange_numbers", pivots,
                    [&](const Bindings& bound, Expr matrix, Expr column, const auto& entry) {
                        const Expr order = bound.arguments.size(call.order);
                        const lang::Variable place(column);
                        lang::loop(0, order, 1, [&](Expr step) {
                            const Expr other = entry(step) - 1;
                            const Expr now = place.get();
                            place.set(select(now == step, other, select(now == other, step, now)));
                        });
                        bound.writes[0].store((matrix * (order + 1) + order) * order + place.get(),
                                              cast(column, call.dtype),
                                              place.get() >= 0 && place.get() < order);
                    });
}

void transpose(const TemplateOp& op, const Storage& from, const Storage& to, const Dim& rows,
               const Dim& columns) {
    op.launch({.name = "transpose",
               .schedule = "elementwise",
               .groups = ceil_div(to.size, finishing_group),
               .group_size = finishing_group,
               .work = 4 * Estimate(to.size),
               .reads = {from},
               .writes = {to}},
              [&](const Bindings& bound) {
                  const Expr place = bound.group() * finishing_group + bound.local();
                  const Divisor down = bound.arguments.divisor(rows);
                  const Divisor across = bound.arguments.divisor(columns);
                  const Expr line = down.quotient(place);
                  const Expr row = across.quotient(line) * down.size() + down.remainder(place);
                  const Expr exists = place < bound.arguments.size(to.size);
                  bound.writes[0].store(
                      place,
                      bound.reads[0].load(row * across.size() + across.remainder(line), exists),
                      exists);
              });
}

}  // namespace

bool try_library(const TemplateOp& op, const graph::Elimination& elimination) {
    const bool substitutes = elimination.kind == EliminationKind::substitute;
    const Dims shape = op.layout(substitutes ? 1 : 0).shape;
    const Storage work = op.results()[0];
    const runtime::BasicEliminationCall<Dim> call{work.dtype, elimination.kind, shape[0],
                                                  shape[substitutes ? 1 : 2],
                                                  shape[substitutes ? 2 : 1]};
    if (!op.has_library(call)) return false;
    if (substitutes) {
        const Storage sides = op.temporary(work.dtype, work.size);
        transpose(op, work, sides, call.order, call.columns);
        op.call_library(call, {op.operands()[0]}, {sides});
        transpose(op, sides, work, call.columns, call.order);
        return true;
    }
    const Storage pivots = op.temporary(int32, call.batches * (call.order + 1));
    op.call_library(call, {work}, {work, pivots});
    (elimination.kind == EliminationKind::lu ? exchange_numbers : mark_failure)(op, call, pivots);
    return true;
}

}  // namespace fusile::schedule
