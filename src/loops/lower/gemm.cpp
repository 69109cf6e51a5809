#include "loops/lower/gemm.hpp"

#include "loops/blocking.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

// K is last, so that the rest of each index is hoisted out of its loop.
constexpr Loop batch_loop{0}, row_loop{1}, line_loop{2}, column_loop{3}, k_loop{4};

// Fewer contiguous steps than this, as a window has, do not fill a memory transaction.
constexpr std::int64_t min_k_major_run = 16;

Nest with_gemm_loops(const Nest& nest, const Tensorise& tiling) {
    const GemmShape& shape = tiling.shape;
    return subdivided(nest, {shape.batches, shape.rows, shape.columns / tiling.line, tiling.line},
                      {shape.k});
}

// A masked load gives 0, and so does a cast of it.
bool is_zero_if_masked(const Nest& nest, int id) {
    const Term& term = nest.terms[id];
    if (term.kind == Term::Kind::apply && term.op == ir::Op::cast)
        return is_zero_if_masked(nest, term.inputs[0]);
    return term.kind == Term::Kind::load && term.is_in(reduced);
}

}  // namespace

void write_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                const Numbering& numbering, Arguments& arguments) {
    GemmTile tile(nest, schedule, target, numbering, arguments);
    if (schedule.has<Specialise>())
        return write_gemm_in_warpgroups(tile, schedule, target, arguments);
    (target.processor == Processor::cpu ? write_gemm_in_panels : write_gemm_in_tiles)(
        tile, schedule, target, arguments);
}

GemmTile::GemmTile(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments)
    : nest_(nest),
      gemm_(find_gemm(nest).value()),
      place_(locate(schedule, arguments)),
      terms_(with_gemm_loops(nest, *schedule.find<Tensorise>()), {gemm_.sum}, column_loop, target,
             numbering, arguments, place_.chunk) {}

GemmTile::Place GemmTile::locate(const Schedule& schedule, Arguments& arguments) {
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const Divisor across = arguments.divisor(tiling.tiles_across());
    const Divisor down = arguments.divisor(tiling.tiles_down());
    const Expr group = lang::group_id(arguments.index_dtype());
    Place place{.chunk = arguments.literal(0),
                .batch = down.quotient(across.quotient(group)),
                .top = down.remainder(across.quotient(group)) * arguments.size(tiling.tile_rows),
                .first_column = across.remainder(group) * tiling.tile_columns,
                .first_step = arguments.literal(0),
                .end_step = arguments.size(tiling.shape.k)};
    if (!schedule.is_factored()) return place;
    const Divisor batches = arguments.divisor(tiling.shape.batches);
    const Expr steps = arguments.size(schedule.units_per_chunk());
    place.chunk = batches.quotient(place.batch);
    place.batch = batches.remainder(place.batch);
    place.first_step = place.chunk * steps;
    place.end_step = minimum(place.first_step + steps, place.end_step);
    return place;
}

// Tiles go down a band and then across it, so that those in progress form a square, whose factors
// stay in the cache.
void GemmTile::visit_in_bands(const Schedule& schedule, Arguments& arguments,
                              const std::function<void()>& visit) {
    constexpr int band_height = 16;
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const Divisor in_batch = arguments.divisor(tiling.tiles_down() * tiling.tiles_across());
    const Divisor in_band = arguments.divisor(band_height * tiling.tiles_across());
    const Expr down = arguments.size(tiling.tiles_down());
    lang::loop(lang::group_id(arguments.index_dtype()), arguments.size(tiling.tiles()),
               arguments.size(schedule.groups()), [&](Expr number) {
                   const Expr above = in_band.quotient(in_batch.remainder(number)) * band_height;
                   const Expr place = in_band.remainder(in_batch.remainder(number));
                   const Expr height = minimum(down - above, band_height);
                   place_.batch = in_batch.quotient(number);
                   place_.top = (above + place % height) * tiling.tile_rows.value();
                   place_.first_column = place / height * tiling.tile_columns;
                   visit();
               });
}

bool GemmTile::is_k_major(int factor) const {
    const std::vector<int> sources = sources_of(nest_, {&factor, 1});
    return std::ranges::any_of(sources, [&](int id) {
        return nest_.terms[id].kind == Term::Kind::load && nest_.terms[id].is_in(parallel) &&
               known_equal(slope_of(nest_.terms[id].index, reduced, 1), 1) &&
               Estimate(axis_extent(nest_, {&id, 1}, reduced, 1)) >=
                   Dim::min(gemm_.shape.k, min_k_major_run);
    });
}

Expr GemmTile::factor_at(int factor, Coordinates at, Expr step, Expr has_step) {
    at.push_back({batch_loop, place_.batch});
    at.push_back({k_loop, step, has_step});
    const Expr value = terms_.compute({&factor, 1}, at)[0];
    return has_step.is_number() || is_zero_if_masked(nest_, factor) ? value
                                                                    : select(has_step, value, 0);
}

Expr GemmTile::left(Expr row, Expr step, Expr has_step) {
    return factor_at(gemm_.left, {{row_loop, row}}, step, has_step);
}

Expr GemmTile::right(Expr step, const Column& column, Expr has_step) {
    return factor_at(gemm_.right,
                     {{line_loop, column.line}, {column_loop, column.place, column.exists}}, step,
                     has_step);
}

void GemmTile::prefetch_right(Expr step, Expr column) {
    for (const int id : sources_of(nest_, {&gemm_.right, 1})) {
        const Term& term = nest_.terms[id];
        // Anything else would cost more to locate than it saves.
        const bool is_plain = std::ranges::none_of(
            terms_.nest().terms[id].index.terms(),
            [](const auto& part) { return part.digit.wraps() || part.digit.nested; });
        if (term.kind == Term::Kind::load && term.inputs.empty() && term.is_in(parallel) &&
            term.is_in(reduced) && is_plain && !is_complex(term.dtype))
            terms_.prefetch(id,
                            {{batch_loop, place_.batch}, {column_loop, column}, {k_loop, step}});
    }
}

void GemmTile::finish(Expr row, Expr has_row, std::span<const Column> columns,
                      std::span<const Expr> sums) {
    std::vector<PointEvaluator::Row> results;
    for (const Column& column : columns)
        results.push_back({column.place, column.exists, {{sums[results.size()]}}});
    terms_.finish(
        {{batch_loop, place_.batch}, {row_loop, row, has_row}, {line_loop, columns[0].line}},
        results);
}

AccumulatorBlock::AccumulatorBlock(int rows, int columns, DType dtype) : sums_(rows) {
    for (std::vector<lang::Variable>& row : sums_) {
        for (int column = 0; column < columns; ++column) row.emplace_back(lang::constant(0, dtype));
    }
}

void AccumulatorBlock::for_each(
    const std::function<void(const lang::Variable&, int, int)>& visit) const {
    for (int row = 0; row < std::ssize(sums_); ++row) {
        for (int column = 0; column < std::ssize(sums_[row]); ++column)
            visit(sums_[row][column], row, column);
    }
}

void AccumulatorBlock::clear() const {
    for_each([](const lang::Variable& sum, int, int) { sum.set(0); });
}

// Each digit of the block's number counts the sums that its level holds. A level that is full
// carries into the next, as when a counter is incremented.
void AccumulatorBlock::cascade(const lang::Array& waiting, const Place& place, Expr block,
                               Expr is_last) const {
    const lang::Variable digits(block);
    const lang::Variable level(lang::constant(0, block.dtype()));
    const lang::Variable carries(lang::constant(true, bool_));
    lang::repeat(carries, [&] {
        const Expr at = level.get();
        const Expr digit = digits.get() & (cascade_radix - 1);
        lang::when(digit != 0, [&] {
            for_each([&](const lang::Variable& sum, int row, int column) {
                sum.set(sum.get() + waiting.load(place(at, row, column)));
            });
        });
        digits.set(digits.get() >> cascade_bits);
        carries.set(select(is_last, digits.get() != 0, digit == cascade_radix - 1));
        lang::when(!is_last && !carries.get(), [&] {
            for_each([&](const lang::Variable& sum, int row, int column) {
                waiting.store(place(at, row, column), sum.get());
            });
        });
        level.set(at + 1);
    });
}

void AccumulatorBlock::add_outer_product(std::span<const Expr> lefts,
                                         std::span<const Expr> rights) const {
    for (std::size_t row = 0; row < lefts.size(); ++row) {
        for (std::size_t column = 0; column < rights.size(); ++column) {
            const lang::Variable& sum = sums_[row][column];
            sum.set(multiply_add(lefts[row], rights[column], sum.get()));
        }
    }
}

}  // namespace fusile::loops
