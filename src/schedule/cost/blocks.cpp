#include "schedule/cost/blocks.hpp"

#include "loops/blocking.hpp"
#include "loops/subdivide.hpp"

namespace fusile::schedule {
namespace {

// A multiply-add in a block, with its share of the loads from shared memory.
constexpr double cost_of_a_product = 1.25;
constexpr double cost_on_tensor_cores = 0.1;
// What is left of a term's cost where several elements share each instruction.
constexpr double share_of_packed_term = 0.125;
constexpr double cost_of_a_digit = 4;
// An access whose lanes are further apart than this is made one lane at a time.
constexpr double max_lane_stride = 4;

// Counts additions in a subdivided nest.
class BlockCosts {
public:
    BlockCosts(const Nest& flat, const Target& target) : flat_(flat), target_(target) {}

    // A factor is computed again for each tile that it takes part in. A CPU computes the left one
    // as scalars, which leaves its lanes idle.
    Estimate of(const Tensorise& tiling, bool is_on_tensor_cores) const {
        if (tiling.has_k_axes()) return in_periods(tiling);
        constexpr Loop row{1}, column{2}, step{3};
        const Gemm gemm = find_gemm(flat_).value();
        const auto& [batches, rows, columns, k] = tiling.shape;
        const Nest nest = subdivided(flat_, {batches, rows, columns}, {k});
        if (is_on_tensor_cores)
            return cost_on_tensor_cores * Estimate(flat_.extents[parallel]) * k +
                   of_epilogue(nest, column);
        const auto of_factor = [&](int factor, std::initializer_list<Loop> lanes) {
            double cost = 0;
            for (const int id : sources_of(nest, {&factor, 1}))
                cost += of_term(nest.terms[id], lanes);
            return cost;
        };
        const bool is_cpu = target_.processor == Processor::cpu;
        const double left = is_cpu ? of_factor(gemm.left, {}) * target_.subgroup_size
                                   : of_factor(gemm.left, {row, step});
        const double right =
            is_cpu ? of_factor(gemm.right, {column}) : of_factor(gemm.right, {column, step});
        return Estimate(batches) * k *
                   (cost_of_a_product * Estimate(rows) * tiling.tiles_across() *
                        tiling.tile_columns +
                    left * Estimate(rows) * tiling.tiles_across() +
                    right * Estimate(columns) * tiling.tiles_down()) +
               of_epilogue(nest, column);
    }

    // Tensor cores multiply at no cost beside that of the factors. Those are loaded as vectors, and
    // the right one is unpacked a word at a time.
    Estimate of(const SkinnyGemm& tiling) const {
        const auto& [batches, rows, columns, k] = tiling.shape;
        const auto of_factors = [&](int Gemm::*side) {
            std::vector<int> factors;
            for (const Gemm& gemm : find_gemms(flat_)) factors.push_back(gemm.*side);
            double cost = 0;
            for (const int id : sources_of(flat_, factors)) {
                const Term& term = flat_.terms[id];
                const bool is_packed = term.kind != Term::Kind::apply || term.op == ir::Op::cast ||
                                       (side == &Gemm::right && cost_of(term) <= 1);
                cost += cost_of(term) * (is_packed ? share_of_packed_term : 1);
            }
            return cost;
        };
        Estimate cost = Estimate(batches) * k * tiling.tiles_down() * tiling.tiles_across() *
                        (of_factors(&Gemm::left) * tiling.tile_rows() +
                         of_factors(&Gemm::right) * tiling.tile_columns());
        for (const Term& term : flat_.terms) {
            if (!term.is_in(reduced)) cost += cost_of(term) * Estimate(flat_.extents[parallel]);
        }
        return cost;
    }

    // A sliding term is computed once for each element of a patch, or else of a thread's tile.
    Estimate of(const Slide& slide, bool has_patches) const {
        const WindowAxis& down = slide.window.down;
        const WindowAxis& across = slide.window.across;
        const WindowNest windows(flat_, slide.window);
        const WindowAxis step{1, slide.taps, across.stride, across.dilation};
        const double taps = down.taps * across.taps;
        const double tile = slide.rows * slide.columns;
        const double inputs = has_patches ? down.stride * across.stride
                                          : down.span(slide.rows) * step.span(slide.columns) /
                                                tile * across.taps / slide.taps;
        double cost = 0;
        for (std::size_t id = 0; id < flat_.terms.size(); ++id) {
            const Term& term = windows.nest.terms[id];
            if (term.kind == Term::Kind::reduce && !is_contraction(flat_, static_cast<int>(id)))
                cost += cost_of(term) * taps;
            if (!flat_.terms[id].is_in(reduced)) continue;
            const bool is_shared = !term.is_in(WindowNest::x) && !term.is_in(WindowNest::input_x);
            cost += windows.slides[id]
                        ? of_term(term, {WindowNest::input_x}) * inputs
                        : of_term(term, {WindowNest::x}) * taps / (is_shared ? tile : 1);
        }
        return cost * Estimate(flat_.extents[parallel]) * slide.window.channels +
               of_epilogue(windows.nest, WindowNest::x);
    }

private:
    // The steps of a period share the terms that do not tell them apart. Terms that only tell them
    // apart are constants.
    Estimate in_periods(const Tensorise& tiling) const {
        constexpr Loop row{1}, column{3}, run{4}, period{5}, unrolled{6};
        const Gemm gemm = find_gemm_of_loads(flat_).value();
        const auto& [batches, rows, columns, k] = tiling.shape;
        const KAxes& axes = tiling.k_axes;
        const Nest nest =
            subdivided(flat_, {batches, rows, columns / tiling.line, tiling.line}, axes.extents(k));
        const Loop lanes = axes.lane_axis ? Loop{unrolled + *axes.lane_axis} : column;
        const auto of_factor = [&](int factor) {
            double cost = 0;
            for (const int id : sources_of(nest, {&factor, 1})) {
                Term term = nest.terms[id];
                // A row's divisions are outside the loops of K.
                term.index = term.index.substitute(inner_variable(row), graph::Index());
                double share = term.is_in(run) || term.is_in(period) ? 1 : 0;
                for (int axis = 0; axis < std::ssize(axes.unrolled); ++axis) {
                    if (axes.lane_axis != axis && !term.is_in(Loop{unrolled + axis}))
                        share /= axes.unrolled[axis];
                }
                if (gemm.is_coupled && term.is_in(row)) share *= tiling.block_rows;
                cost += share * of_term(term, {lanes});
            }
            return cost;
        };
        const bool is_dots = tiling.feed == Tensorise::Feed::dots;
        const double left =
            is_dots ? of_factor(gemm.left) / Tensorise::columns_of_dots
                    : of_factor(gemm.left) * target_.subgroup_size / tiling.tile_columns;
        const double right = of_factor(gemm.right);
        const Dim repeats = tiling.feed == Tensorise::Feed::panels
                                ? tiling.tiles_down()
                                : ceil_div(rows, tiling.block_rows);
        return Estimate(batches) * k * tiling.tiles_across() * tiling.tile_columns *
                   ((cost_of_a_product + left) * Estimate(rows) + right * Estimate(repeats)) +
               of_epilogue(nest, column);
    }

    // The threads may lie along any of these loops.
    double of_term(const Term& term, std::initializer_list<Loop> lanes) const {
        double cost = cost_of(term);
        for (const auto& [digit, scale] : term.index.terms())
            cost += digit.nested ? 2 * cost_of_a_digit : digit.wraps() ? cost_of_a_digit : 0;
        const auto is_far_apart = [&](Loop loop) {
            return Estimate(magnitude(slope_of(term.index, Loop{inner_variable(loop)}, 1))) >
                   max_lane_stride;
        };
        const TargetProfile& profile = profile_of(target_);
        const bool is_scattered =
            term.accesses_memory() && lanes.size() > 0 && std::ranges::all_of(lanes, is_far_apart);
        return cost +
               (is_scattered ? (profile.scattered_lane + profile.miss) / profile.addition : 0);
    }

    Estimate of_epilogue(const Nest& nest, Loop lanes) const {
        double cost = 0;
        for (std::size_t id = 0; id < nest.terms.size(); ++id) {
            if (!flat_.terms[id].is_in(reduced)) cost += of_term(nest.terms[id], {lanes});
        }
        return cost * Estimate(flat_.extents[parallel]);
    }

    const Nest& flat_;
    const Target& target_;
};

}  // namespace

Demand demand_of_blocks(const Nest& nest, const Schedule& schedule, const Target& target) {
    const BlockCosts costs(nest, target);
    const auto* tiling = schedule.find<Tensorise>();
    const auto* slide = schedule.find<Slide>();
    const auto* skinny = schedule.find<SkinnyGemm>();
    const Estimate additions = tiling != nullptr   ? costs.of(*tiling, schedule.has<Specialise>())
                               : skinny != nullptr ? costs.of(*skinny)
                               : slide != nullptr  ? costs.of(*slide, schedule.has<CachePatch>())
                                                   : nest.work();
    return {.arithmetic = additions * profile_of(target).addition,
            .bytes = nest.bytes_moved(false) + nest.bytes_moved(true),
            .groups = schedule.groups()};
}

}  // namespace fusile::schedule
