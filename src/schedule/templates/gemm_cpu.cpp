// A group takes a strip of columns, a few vectors wide. It packs a panel of the right operand so
// that it stays in the first-level cache. It then goes down the rows with a block of accumulators
// in registers, and broadcasts the left operand straight from memory.

#include <algorithm>
#include <optional>

#include "schedule/templates/gemm.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr std::int64_t panel_bytes = 20 << 10;
// Between one panel and the next, the partial sums of a strip stay in the second-level cache.
constexpr std::int64_t max_strip_bytes = 128 << 10;

struct PanelTiling {
    PanelTiling(const Gemm& gemm, DType sum, const Target& target)
        : dtype(sum), lanes(target.subgroup_size) {
        // Accumulators take three quarters of the registers: of 32 if vectors have 16 lanes, else
        // of 16.
        const int sums = (lanes >= 16 ? 24 : 12) * 4 / static_cast<int>(itemsize(dtype));
        std::optional<Estimate> least;
        for (int count = std::min(4, std::max(sums / 4, 1)); count >= 1; --count) {
            const int height = std::min(sums / count, 12);
            const Estimate covered = round_up(gemm.m, height) * round_up(gemm.n, count * lanes);
            // Each row and each vector is a load, which the multiplications only partly hide.
            const Estimate cost = covered * (1 + 0.5 * (count + height) / (count * height));
            if (least && cost >= *least) continue;
            least = cost;
            vectors = count;
            block_rows = height;
        }
        const std::int64_t line_bytes = width() * bytes_of(dtype);
        panel_capacity = panel_bytes / line_bytes;
        panel_k = ceil_div(gemm.k, ceil_div(gemm.k, panel_capacity));
        levels = cascade_levels(ceil_div(gemm.k, panel_k));
        strip_capacity = max_strip_bytes / levels / line_bytes / block_rows * block_rows;
        const Dim strips_wanted =
            ceil_div(target.compute_units, gemm.batches * ceil_div(gemm.n, width()));
        const Dim strips = Dim::max(ceil_div(gemm.m, strip_capacity), strips_wanted);
        strip_rows = round_up(ceil_div(gemm.m, strips), block_rows);
        if (!target.knows_sizes) return;
        panel_capacity = std::min(panel_capacity, room_for(panel_k));
        const bool no_sum_waits = known_at_most(gemm.k, panel_k);
        strip_capacity = no_sum_waits ? 1 : std::min(strip_capacity, room_for(strip_rows));
    }

    int width() const { return vectors * lanes; }

    DType dtype;
    int lanes;
    int vectors = 1;
    int block_rows = 1;
    int levels = 1;  // of the cascade
    std::int64_t panel_capacity = 1;
    Dim panel_k = 1;
    std::int64_t strip_capacity = 1;
    Dim strip_rows = 1;
};

void write_panels(const Gemm& gemm, const PanelTiling& tiling, const Bindings& bound) {
    Arguments& arguments = bound.arguments;
    const std::unique_ptr<GemmOperands> operands = gemm.operands(bound);
    const Expr rows = arguments.size(gemm.m);
    const Expr k = arguments.size(gemm.k);
    const Expr panel_k = arguments.size(tiling.panel_k);
    const Expr strip_rows = arguments.size(tiling.strip_rows);
    const Divisor across = arguments.divisor(ceil_div(gemm.n, tiling.width()));
    const Divisor down = arguments.divisor(ceil_div(gemm.m, tiling.strip_rows));
    const Expr batch = down.quotient(across.quotient(bound.group()));
    const Expr top = down.remainder(across.quotient(bound.group())) * strip_rows;
    const Expr start = across.remainder(bound.group()) * tiling.width();

    const Expr columns = arguments.size(gemm.n);
    const auto column = [&](int vector) {
        return Column{start + vector * tiling.lanes, bound.local()};
    };
    const auto has_column = [&](int vector) { return column(vector).number() < columns; };
    const auto place = [&](Expr line, int vector) {
        return line * tiling.width() + bound.local() + vector * tiling.lanes;
    };
    const lang::Array panel =
        lang::shared_array(tiling.dtype, tiling.panel_capacity * tiling.width());
    const lang::Array waiting =
        lang::shared_array(tiling.dtype, tiling.levels * tiling.strip_capacity * tiling.width());

    lang::loop(0, arguments.size(ceil_div(gemm.k, tiling.panel_k)), 1, [&](Expr number) {
        const Expr first_step = number * panel_k;
        const Expr steps = minimum(k - first_step, panel_k);
        lang::loop(0, steps, 1, [&](Expr step) {
            for (int vector = 0; vector < tiling.vectors; ++vector) {
                const Expr value =
                    operands->right(batch, first_step + step, column(vector), has_column(vector));
                panel.store(place(step, vector), cast(value, tiling.dtype));
            }
        });
        lang::loop(0, minimum(rows - top, strip_rows), tiling.block_rows, [&](Expr line) {
            const AccumulatorBlock sums(tiling.block_rows, tiling.vectors, tiling.dtype);
            lang::loop(0, steps, 1, [&](Expr step) {
                std::vector<Expr> rights;
                for (int vector = 0; vector < tiling.vectors; ++vector)
                    rights.push_back(panel.load(place(step, vector)));
                // Rows past the edge repeat the last. Their sums are never stored.
                std::vector<Expr> lefts;
                for (int i = 0; i < tiling.block_rows; ++i) {
                    const Expr row = minimum(top + line + i, rows - 1);
                    lefts.push_back(
                        cast(operands->left(batch, row, first_step + step, true), tiling.dtype));
                }
                sums.add_outer_product(lefts, rights);
            });
            const Expr is_last = first_step + steps == k;
            const auto waiting_place = [&](Expr level, int i, int vector) {
                return place(level * tiling.strip_capacity + line + i, vector);
            };
            sums.cascade(waiting, waiting_place, number, is_last);
            lang::when(is_last, [&] {
                for (int i = 0; i < tiling.block_rows; ++i) {
                    const Expr row = top + line + i;
                    for (int vector = 0; vector < tiling.vectors; ++vector)
                        operands->store(batch, row, column(vector), sums.at(i, vector),
                                        row < rows && has_column(vector));
                }
            });
        });
    });
}

}  // namespace

void plan_gemm_in_panels(const TemplateOp& op, const Gemm& gemm, TemplateKernel kernel) {
    const PanelTiling tiling(gemm, in_whole_words(kernel.reads[0].dtype), op.target());
    kernel.schedule = fmt::format("blocks of {} x {}", tiling.block_rows, tiling.width());
    kernel.groups =
        gemm.batches * ceil_div(gemm.m, tiling.strip_rows) * ceil_div(gemm.n, tiling.width());
    kernel.group_size = tiling.lanes;
    kernel.prefers_wide_indices = true;
    op.launch(kernel, [&](const Bindings& bound) { write_panels(gemm, tiling, bound); });
}

}  // namespace fusile::schedule
