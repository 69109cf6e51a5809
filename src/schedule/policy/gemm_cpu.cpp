// A CPU's GEMM: how it gets its right factor, its block of accumulators, and its strips.

#include <algorithm>

#include "loops/blocking.hpp"
#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

using Feed = Tensorise::Feed;

// A panel of the right factor stays in the first-level cache.
constexpr std::int64_t panel_bytes = 20 << 10;
// Many rows are read in longer runs beside a deeper panel, which stays in the second-level cache.
constexpr double min_rows_of_deep_panels = 128;
constexpr std::int64_t deep_panel_steps = 160;
constexpr std::int64_t deep_panel_bytes = 64 << 10;
// Without a panel, a block of K is as long as accuracy allows, in vectors.
constexpr int direct_steps = 384;
// Each step of a coupled product is a whole block of inputs.
constexpr int coupled_steps = 32;
// With nothing to pack, short strips cost little. They keep their rows in the second-level cache,
// and balance the cores.
constexpr std::int64_t max_direct_strip_rows = 96;
// A chunk of a split K has at least this many steps, to pay for storing its sums and adding them
// up.
constexpr std::int64_t min_chunk_k = 1024;

// Up to this many rows, it is faster for each block of them to unpack quantised weights than to
// share a panel.
constexpr double max_rows_that_unpack = 8;
// The levels of a word, at 4 bits.
constexpr int max_period = 8;
// The instructions that unpack one vector, which multiplications only partly hide.
constexpr double cost_of_unpacking = 2;
// Longer runs of K are packed by transposing them.
constexpr double max_taps = 15;
// A right factor whose steps of K are at most this far apart is as good as a panel.
constexpr std::int64_t max_packed_pitch_bytes = 256;

// Lanes must read evenly spaced memory. So if the right factor's columns are rows of pixels, which
// do not follow one another, each row starts a new vector.
Dim line_of(const Nest& nest, const Gemm& gemm, int lanes) {
    std::vector<int> loads = sources_of(nest, {&gemm.right, 1});
    std::erase_if(loads, [&](int id) { return nest.terms[id].kind != Term::Kind::load; });
    const Dim line = known_gcd(gemm.shape.columns, axis_extent(nest, loads, parallel, 1));
    return Estimate(3 * line) > lanes ? line : gemm.shape.columns;
}

// Whether the right factor is floats that are computed from integers.
bool is_quantised(const Nest& nest, const Gemm& gemm) {
    const std::optional<int> load = main_load_of(nest, gemm);
    return load && is_integer(nest.terms[*load].dtype) && is_float(nest.terms[gemm.sum].dtype);
}

bool is_packed(const Nest& nest, const Gemm& gemm, const Dim& line, int lanes) {
    const Term& right = nest.terms[gemm.right];
    if (right.kind != Term::Kind::load || !right.inputs.empty()) return false;
    const Dim pitch = slope_of(right.index, reduced, 1);
    return Estimate(pitch) * Dim(bytes_of(right.dtype)) <= max_packed_pitch_bytes &&
           known_equal(pitch, line) && known_equal(slope_of(right.index, parallel, 1), 1) &&
           known_multiple(line, lanes) &&
           known_equal(axis_extent(nest, {&gemm.right, 1}, reduced, 1), gemm.shape.k);
}

// Whether the right factor's K starts with a short axis, as the rows of a convolution's window are.
bool has_windows(const Nest& nest, const Gemm& gemm) {
    const std::optional<int> load = main_load_of(nest, gemm);
    if (!load) return false;
    const Dim taps = axis_extent(nest, {&*load, 1}, reduced, 1);
    return Estimate(taps) <= max_taps && !known_equal(taps, gemm.shape.k);
}

Tensorise with_feed(const Nest& nest, const Gemm& gemm, int lanes) {
    Tensorise tiling{gemm.shape, line_of(nest, gemm, lanes)};
    if (is_packed(nest, gemm, tiling.line, lanes)) {
        tiling.feed = Feed::direct;
        tiling.k_axes = find_k_axes(nest, gemm, 1);
    }
    if (!is_quantised(nest, gemm) || tiling.has_lines()) {
        if (has_windows(nest, gemm)) tiling.k_axes = find_k_axes(nest, gemm, 1);
        return tiling;
    }
    const Estimate rows = gemm.shape.rows;
    if (known_equal(slope_of(nest.terms[*main_load_of(nest, gemm)].index, parallel, 1), 1)) {
        tiling.k_axes = find_k_axes(nest, gemm, gemm.is_coupled ? 1 : max_period);
        if (rows <= max_rows_that_unpack || gemm.is_coupled) tiling.feed = Feed::direct;
    } else if (const auto axes = find_k_axes_for_lanes(nest, gemm, lanes)) {
        tiling.k_axes = *axes;
        if (rows <= max_rows_that_unpack) tiling.feed = Feed::dots;
    }
    return tiling;
}

// Tries blocks of each width. Those that feed themselves may also be lower, to fit the rows.
void choose_block(Tensorise& tiling, const Nest& nest, const Gemm& gemm, int lanes) {
    const DType dtype = nest.terms[gemm.sum].dtype;
    const bool unpacks = tiling.feed != Feed::panels && is_quantised(nest, gemm);
    // Accumulators take three quarters of the registers, or beside unpacking half: of 32 if vectors
    // have 16 lanes, else of 16.
    const int registers = lanes >= 16 ? 32 : 16;
    const int sums = registers * (unpacks ? 2 : 3) / static_cast<int>(itemsize(dtype));
    std::optional<Estimate> least;
    const auto consider = [&](int height, int count, const Dim& columns) {
        const Estimate covered = round_up(tiling.shape.rows, height) * columns;
        // Each row and each vector is a load, which the multiplications only partly hide.
        const double overhead = 0.5 * (count + height) + (unpacks ? cost_of_unpacking * count : 0);
        const Estimate cost = covered * (1 + overhead / (count * height));
        if (least && cost >= *least) return;
        least = cost;
        tiling.block_rows = height;
        tiling.block_columns = tiling.feed == Feed::dots ? 1 : count;
    };
    if (tiling.feed == Feed::dots) {
        constexpr int count = Tensorise::columns_of_dots;
        for (int height = std::max(sums / count, 1); height >= 1; --height)
            consider(height, count, 1);
        return;
    }
    // A strip of bytes needs more vectors to read as many cache lines at a time.
    const bool reads_bytes = unpacks && itemsize(nest.terms[*main_load_of(nest, gemm)].dtype) == 1;
    for (int count = reads_bytes ? sums : std::clamp(sums / 4, 1, 4); count >= 1; --count) {
        const int tallest = std::min(sums / count, 12);
        const Dim columns = round_up(tiling.padded_columns(lanes), count * lanes);
        for (int height = tallest; height >= (tiling.feed == Feed::direct ? 1 : tallest); --height)
            consider(height, count, columns);
    }
}

// The words that a step unpacks take many registers, so the block is small.
void choose_coupled_block(Tensorise& tiling, int lanes) {
    const int side = lanes >= 16 ? 4 : 2;
    while (tiling.block_rows < side && Estimate(tiling.shape.rows) > tiling.block_rows)
        tiling.block_rows *= 2;
    tiling.block_columns = side;
}

std::int64_t steps_in_a_panel(const Tensorise& tiling, const Gemm& gemm, DType dtype) {
    if (gemm.is_coupled) return coupled_steps;
    if (tiling.feed == Feed::dots) return std::int64_t{direct_steps} * tiling.tile_columns;
    if (tiling.feed == Feed::direct) return direct_steps;
    const std::int64_t step_bytes = tiling.tile_columns * bytes_of(dtype);
    if (Estimate(tiling.shape.rows) < min_rows_of_deep_panels) return panel_bytes / step_bytes;
    return std::max(panel_bytes / step_bytes,
                    std::min(deep_panel_steps, deep_panel_bytes / step_bytes));
}

}  // namespace

bool suits_few_rows_on_cpu(const Nest& nest, const Gemm& gemm, const Target& target) {
    if (!is_quantised(nest, gemm) && nest.terms[gemm.right].kind != Term::Kind::load) return false;
    const Tensorise tiling = with_feed(nest, gemm, target.subgroup_size);
    if (gemm.is_coupled) return tiling.feed == Feed::direct && nest.has(Term::Kind::call);
    // Other schedules do as well, unless there are divisions to avoid.
    const std::vector<int> right = sources_of(nest, {&gemm.right, 1});
    return tiling.feed != Feed::panels && Estimate(gemm.shape.columns) >= target.subgroup_size &&
           (tiling.has_lines() || !known_equal(axis_extent(nest, right, reduced, 1), gemm.shape.k));
}

Schedule tile_for_cpu(const Nest& nest, const Gemm& gemm, const Target& target) {
    const GemmShape& shape = gemm.shape;
    const DType dtype = nest.terms[gemm.sum].dtype;
    const int lanes = target.subgroup_size;
    Tensorise tiling = with_feed(nest, gemm, lanes);
    const bool packs = tiling.feed == Feed::panels;
    gemm.is_coupled ? choose_coupled_block(tiling, lanes) : choose_block(tiling, nest, gemm, lanes);
    tiling.tile_columns = tiling.block_columns * lanes;
    tiling.tile_k =
        static_cast<int>(round_up(steps_in_a_panel(tiling, gemm, dtype), tiling.k_axes.period()));

    // Each strip packs its panels again, so then the cores divide K before they divide the rows.
    Schedule schedule(nest, target.processor);
    const Dim columns_of_strips = shape.batches * tiling.tiles_across();
    const Dim short_strips = packs ? 1 : ceil_div(shape.rows, max_direct_strip_rows);
    split_k(schedule, tiling, columns_of_strips * short_strips, target.compute_units, min_chunk_k,
            tiling.k_axes.period());
    const Panels panels(tiling, schedule.units_per_chunk(), dtype);
    const Dim strips =
        Dim::max(Dim::max(ceil_div(shape.rows, panels.max_strip_rows), short_strips),
                 ceil_div(target.compute_units, columns_of_strips * schedule.chunks()));
    tiling.tile_rows = round_up(ceil_div(shape.rows, strips), tiling.block_rows);
    schedule.apply(Bind{parallel, lanes});
    schedule.apply(tiling);
    return schedule;
}

}  // namespace fusile::schedule
