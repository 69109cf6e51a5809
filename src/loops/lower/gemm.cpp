#include "loops/lower/gemm.hpp"

#include "loops/blocking.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

// Fewer contiguous steps than this, as a window has, do not fill a memory transaction.
constexpr std::int64_t min_k_major_run = 16;

// The loop over a panel takes K whole, and so does the left factor in it.
Nest with_gemm_loops(const Nest& nest, const Gemm& gemm, const Tensorise& tiling) {
    const GemmShape& shape = tiling.shape;
    const Dims rows = {shape.batches, shape.rows, shape.columns / tiling.line, tiling.line};
    Nest whole = subdivided(nest, rows, {shape.k});
    if (!tiling.has_k_axes()) return whole;
    Dims axes = tiling.k_axes.extents(shape.k);
    axes.insert(axes.begin(), 1);
    Nest split = subdivided(nest, rows, axes);
    split.extents[GemmLoop::k] = shape.k;
    if (tiling.feed != Tensorise::Feed::panels) return split;
    for (const int id : sources_of(nest, {&gemm.left, 1})) split.terms[id] = whole.terms[id];
    find_loops_of_terms(split);
    return split;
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
    const auto write = schedule.has<Specialise>()           ? write_gemm_in_warpgroups
                       : target.processor == Processor::gpu ? write_gemm_in_tiles
                       : schedule.find<Tensorise>()->feed == Tensorise::Feed::dots
                           ? write_gemm_as_dots
                           : write_gemm_in_panels;
    write(tile, schedule, target, arguments);
}

GemmTile::GemmTile(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments)
    : nest_(nest),
      has_prefetches_(target.features.prefetches),
      gemm_(find_gemm_of_loads(nest).value()),
      place_(locate(schedule, arguments)),
      terms_(with_gemm_loops(nest, gemm_, *schedule.find<Tensorise>()), {gemm_.sum},
             GemmLoop::column, target, numbering, arguments, place_.chunk) {}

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

Coordinates GemmTile::with_step(Coordinates at, const KStep& step) const {
    at.push_back({GemmLoop::batch, place_.batch});
    at.push_back({GemmLoop::k, step.number, step.exists});
    if (std::ssize(terms_.nest().extents) > GemmLoop::run)
        at.insert(at.end(), step.axes.begin(), step.axes.end());
    return at;
}

Expr GemmTile::factor_at(int factor, const Coordinates& at, const KStep& step) {
    const Expr value = terms_.compute({&factor, 1}, with_step(at, step))[0];
    return step.exists.is_number() || is_zero_if_masked(nest_, factor)
               ? value
               : select(step.exists, value, 0);
}

Expr GemmTile::left(Expr row, const KStep& step) {
    return factor_at(gemm_.left, {{GemmLoop::row, row}}, step);
}

Expr GemmTile::right(const KStep& step, const Column& column) {
    return factor_at(
        gemm_.right,
        {{GemmLoop::line, column.line}, {GemmLoop::column, column.place, column.exists}}, step);
}

Expr GemmTile::product(Expr row, const KStep& step, const Column& column) {
    return factor_at(gemm_.right,
                     {{GemmLoop::row, row},
                      {GemmLoop::line, column.line},
                      {GemmLoop::column, column.place, column.exists}},
                     step);
}

void GemmTile::prefetch(int term, const Coordinates& at) {
    if (has_prefetches_ && !is_complex(nest_.terms[term].dtype)) terms_.prefetch(term, at);
}

void GemmTile::prefetch_right(const KStep& step, const Column& column, int offset) {
    const auto is_mask = [&](int id) { return nest_.terms[id].kind == Term::Kind::inside; };
    for (const int id : sources_of(nest_, {&gemm_.right, 1})) {
        const Term& term = terms_.nest().terms[id];
        if (term.kind != Term::Kind::load || !term.is_in(GemmLoop::column) ||
            !nest_.terms[id].is_in(reduced))
            continue;
        // Anything else would cost more to locate than it saves.
        const bool is_plain = std::ranges::all_of(term.inputs, is_mask) &&
                              std::ranges::none_of(term.index.terms(), [](const auto& part) {
                                  return part.digit.wraps() || part.digit.nested;
                              });
        const bool is_new = (step.advanced & ~term.loops) == 0 &&
                            offset * bytes_of(term.dtype) % cache_line_bytes == 0;
        if (is_plain && is_new)
            prefetch(
                id,
                with_step({{GemmLoop::line, column.line}, {GemmLoop::column, column.place}}, step));
    }
}

void GemmTile::prefetch_left(Expr row, const KStep& step) {
    const Term& term = nest_.terms[gemm_.left];
    if (term.kind == Term::Kind::load && term.inputs.empty())
        prefetch(gemm_.left, with_step({{GemmLoop::row, row}}, step));
}

void GemmTile::prefetch_epilogue(Expr row, const Column& column) {
    for (int id = 0; id < std::ssize(nest_.terms); ++id) {
        const Term& term = terms_.nest().terms[id];
        const bool is_plain = term.kind == Term::Kind::store
                                  ? term.inputs.size() == 1
                                  : term.kind == Term::Kind::load && term.inputs.empty();
        if (is_plain && !nest_.terms[id].is_in(reduced) && term.is_in(GemmLoop::row) &&
            term.is_in(GemmLoop::column))
            prefetch(id, {{GemmLoop::batch, place_.batch},
                          {GemmLoop::row, row},
                          {GemmLoop::line, column.line},
                          {GemmLoop::column, column.place}});
    }
}

MultiplyAdd GemmTile::multiply_adder() const {
    const Term& product = nest_.terms[nest_.terms[gemm_.sum].inputs[0]];
    if (product.op != ir::Op::dot_bytes) return multiply_add;
    if (product.inputs[0] == gemm_.left)
        return [](Expr a, Expr b, Expr sum) {
            return sum + lang::apply_op(ir::Op::dot_bytes, {a, b});
        };
    return [](Expr a, Expr b, Expr sum) { return sum + lang::apply_op(ir::Op::dot_bytes, {b, a}); };
}

void GemmTile::finish(Expr row, Expr has_row, std::span<const Column> columns,
                      std::span<const Expr> sums) {
    std::vector<PointEvaluator::Row> results;
    for (const Column& column : columns)
        results.push_back({column.place, column.exists, {{sums[results.size()]}}});
    terms_.finish({{GemmLoop::batch, place_.batch},
                   {GemmLoop::row, row, has_row},
                   {GemmLoop::line, columns[0].line}},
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

void AccumulatorBlock::add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights,
                                         MultiplyAdd step) const {
    for (std::size_t row = 0; row < lefts.size(); ++row) {
        for (std::size_t column = 0; column < rights.size(); ++column) {
            const lang::Variable& sum = sums_[row][column];
            sum.set(step(lefts[row], rights[column], sum.get()));
        }
    }
}

}  // namespace fusile::loops
