// A product with few rows takes the time of reading its right factor. So each lane should have
// several of the widest loads in flight, and every compute unit many subgroups.

#include "loops/skinny_gemm.hpp"

#include <algorithm>

#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

// Each tile of rows computes the right factor again. Past this many rows, storing it costs less.
constexpr std::int64_t max_skinny_rows = 128;
constexpr std::int64_t min_skinny_k = 256;
constexpr std::int64_t min_skinny_columns = 64;
// Groups do not share out K, so a long one needs enough columns to keep the device busy.
constexpr std::int64_t max_k_for_any_columns = 4096;
constexpr std::int64_t max_k_per_column = 16;
// One or two rows by a matrix that needs no computing are a plain reduction, which fuses with more.
constexpr std::int64_t max_reduced_rows = 2;

constexpr int max_lane_rows = 4;
constexpr int max_lane_columns = 4;
constexpr int min_k_run = 8;
constexpr int max_k_run = 32;
// How many runs of K a lane has in flight, over all its columns.
constexpr int runs_in_flight = 4;
// Tiles are made wider, so that more columns share the left factor, while there are this many.
constexpr int min_groups_per_unit = 3;
constexpr int subgroups_per_unit = 32;
constexpr int max_subgroups = 16;

// The load that has the most of a factor's bytes.
const Term* main_load_of(const Nest& nest, int factor) {
    const Term* main = nullptr;
    for (const int id : sources_of(nest, {&factor, 1})) {
        const Term& term = nest.terms[id];
        if (term.kind != Term::Kind::load || !term.is_in(parallel) || !term.is_in(reduced))
            continue;
        if (main == nullptr ||
            Estimate(nest.buffers[term.buffer].bytes()) > nest.buffers[main->buffer].bytes())
            main = &term;
    }
    return main;
}

// As many steps of K as 16 bytes hold, however they are packed.
int k_run_for(const Nest& nest, const Term& load, const GemmShape& shape) {
    const Estimate elements = Estimate(shape.batches) * shape.columns * shape.k;
    const Estimate bytes =
        Estimate::min(nest.buffers[load.buffer].bytes(), elements * Dim(bytes_of(load.dtype)));
    int run = max_k_run;
    while (run > min_k_run && (bytes * run > elements * ir::max_access_bytes ||
                               !known_multiple(shape.k, SkinnyGemm::lanes_along_k * run)))
        run /= 2;
    return run;
}

}  // namespace

bool is_skinny(const GemmShape& shape, const Target& target) {
    return target.features.tensor_cores && Estimate(shape.k) >= min_skinny_k &&
           Estimate(shape.columns) >= min_skinny_columns &&
           Estimate(shape.rows) <= max_skinny_rows &&
           Estimate(shape.k) <=
               Estimate::max(max_k_for_any_columns,
                             max_k_per_column * Estimate(shape.batches) * shape.columns) &&
           known_multiple(shape.k, SkinnyGemm::lanes_along_k * min_k_run);
}

std::optional<Schedule> choose_skinny_gemm(const Nest& nest, const Target& target) {
    if (!target.features.tensor_cores) return std::nullopt;
    const std::vector<Gemm> gemms = find_gemms(nest);
    if (!tensor_core_dtype(nest, gemms) || !is_skinny(gemms[0].shape, target) || find_window(nest))
        return std::nullopt;
    const GemmShape& shape = gemms[0].shape;
    const Term* load = main_load_of(nest, gemms[0].right);
    if (load == nullptr) return std::nullopt;
    const bool is_plain =
        load == &nest.terms[nest.terms[gemms[0].right].inputs[0]] && is_half(load->dtype);
    if (is_plain && Estimate(shape.rows) <= max_reduced_rows) return std::nullopt;

    SkinnyGemm tiling{.shape = shape, .k_run = k_run_for(nest, *load, shape)};
    while (tiling.lane_rows < max_lane_rows && Estimate(shape.rows) > tiling.tile_rows())
        tiling.lane_rows *= 2;
    const auto groups = [&] {
        return Estimate(shape.batches * tiling.tiles_down() * tiling.tiles_across());
    };
    const int products = static_cast<int>(gemms.size());
    while (tiling.lane_columns * products < max_lane_columns &&
           groups() >= min_groups_per_unit * target.compute_units)
        tiling.lane_columns *= 2;
    if (known_equal(slope_of(load->index, parallel, 1), 1)) {
        while (tiling.column_run < tiling.lane_columns &&
               known_multiple(shape.columns, 2 * tiling.column_run))
            tiling.column_run *= 2;
    }
    int subgroups = 2;
    const int most = groups() <= target.compute_units ? max_subgroups : max_subgroups / 2;
    while (subgroups < most &&
           groups() * 2 * subgroups <= subgroups_per_unit * target.compute_units &&
           Estimate(shape.k) > subgroups * tiling.tile_k() &&
           2 * subgroups * products * partial_sums_of(tiling) * bytes_of(float32) <=
               target.shared_bytes)
        subgroups *= 2;
    while (tiling.unroll * tiling.lane_columns * products < runs_in_flight &&
           known_multiple(shape.k, 2 * subgroups * tiling.tile_k()))
        tiling.unroll *= 2;

    Schedule schedule(nest, target.processor);
    schedule.apply(Bind{parallel, subgroups * target.subgroup_size});
    schedule.apply(tiling);
    if (check_skinny_gemm(nest, schedule, target)) return std::nullopt;
    return schedule;
}

}  // namespace fusile::schedule
