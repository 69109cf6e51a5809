#include "loops/k_axes.hpp"

#include <array>
#include <functional>
#include <numeric>

namespace fusile::loops {
namespace {

// With lanes along K, a period has at most this many vectors.
constexpr int max_vectors_in_a_period = 8;

// Takes the axes of K from the innermost outwards.
class KAxisFinder {
public:
    KAxisFinder(const Nest& nest, const Gemm& gemm)
        : nest_(nest), terms_(sources_of(nest, std::array{gemm.left, gemm.right})) {}

    int period() const { return axes_.period(); }
    Dim next_extent() const { return axis_extent(nest_, terms_, reduced, period()); }
    bool is_at_last_axis() const {
        return known_equal(period() * next_extent(), nest_.extents[reduced]);
    }

    /// Unrolls as much of the next axis as fits the period. Returns whether that is anything.
    bool unroll_next(int max_period) {
        const Dim extent = next_extent();
        int count = max_period / period();
        while (count > 1 && !known_multiple(extent, count)) --count;
        if (count <= 1 || axes_.unrolled.size() == KAxes::max_unrolled) return false;
        axes_.unrolled.insert(axes_.unrolled.begin(), count);
        return true;
    }

    /// Does so with every axis but the last, and returns how many it took.
    int unroll_short_axes(int max_period) {
        int count = 0;
        while (!is_at_last_axis() && unroll_next(max_period)) ++count;
        return count;
    }

    KAxes finish() && {
        if (!is_at_last_axis()) axes_.run = period() * next_extent();
        return std::move(axes_);
    }

private:
    const Nest& nest_;
    std::vector<int> terms_;
    KAxes axes_;
};

}  // namespace

int KAxes::period() const {
    return std::accumulate(unrolled.begin(), unrolled.end(), 1, std::multiplies());
}

int KAxes::lane_stride() const {
    return std::accumulate(unrolled.begin() + lane_axis.value() + 1, unrolled.end(), 1,
                           std::multiplies());
}

Dims KAxes::extents(const Dim& k) const {
    Dims all = {run ? k / *run : Dim(1), run.value_or(k) / period()};
    all.insert(all.end(), unrolled.begin(), unrolled.end());
    return all;
}

std::optional<int> main_load_of(const Nest& nest, const Gemm& gemm) {
    const auto bytes = [&](int id) {
        return Estimate(nest.buffers[nest.terms[id].buffer].bytes());
    };
    std::optional<int> largest;
    for (const int id : sources_of(nest, {&gemm.right, 1})) {
        const Term& term = nest.terms[id];
        if (term.kind == Term::Kind::load && term.is_in(reduced) &&
            known_equal(invariant_extent(nest, {&id, 1}, 1), 1) &&
            (!largest || bytes(id) > bytes(*largest)))
            largest = id;
    }
    return largest;
}

KAxes find_k_axes(const Nest& nest, const Gemm& gemm, int max_period) {
    KAxisFinder finder(nest, gemm);
    finder.unroll_short_axes(max_period);
    return std::move(finder).finish();
}

std::optional<KAxes> find_k_axes_for_lanes(const Nest& nest, const Gemm& gemm, int lanes) {
    const std::optional<int> load = main_load_of(nest, gemm);
    if (!load) return std::nullopt;
    KAxisFinder finder(nest, gemm);
    // The levels that share an element come first.
    while (!known_equal(slope_of(nest.terms[*load].index, reduced, finder.period()), 1)) {
        if (finder.is_at_last_axis() || !finder.unroll_next(max_vectors_in_a_period))
            return std::nullopt;
    }
    const int vectors = finder.is_at_last_axis() ? finder.period() : max_vectors_in_a_period;
    if (!finder.unroll_next(vectors * lanes)) return std::nullopt;
    const int outer_axes = finder.unroll_short_axes(max_vectors_in_a_period * lanes);
    KAxes axes = std::move(finder).finish();
    axes.lane_axis = outer_axes;
    return axes.unrolled[outer_axes] % lanes == 0 ? std::optional(axes) : std::nullopt;
}

}  // namespace fusile::loops
