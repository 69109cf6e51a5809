#include "loops/block_neighbours.hpp"

#include <algorithm>

#include "kernel/ir/tile_product.hpp"
#include "loops/blocking.hpp"

namespace fusile::loops {
namespace {

// More than this only makes a kernel slow to compile.
constexpr std::int64_t max_block = 64;
constexpr std::int64_t max_taps_in_a_step = 1024;

class BlockChanger {
public:
    explicit BlockChanger(const Schedule& schedule)
        : schedule_(schedule), threads_(schedule.group_size()) {}

    std::vector<Schedule> run() && {
        for (const bool grows : {true, false}) {
            grows_ = grows;
            if (const auto* tiling = schedule_.find<Tensorise>()) {
                change(*tiling);
                if (const auto* ring = schedule_.find<Specialise>()) change(*tiling, *ring);
                continue;
            }
            if (const auto* tiling = schedule_.find<SkinnyGemm>()) change(*tiling);
            if (const auto* slide = schedule_.find<Slide>()) change(*slide);
            if (const auto* stages = schedule_.find<ComputeAtRows>())
                offer(ComputeAtRows{scaled(stages->rows)});
            offer(Bind{parallel, scaled(threads_)});
        }
        return std::move(found_);
    }

private:
    int scaled(int x) const { return grows_ ? 2 * x : (x + 1) / 2; }
    Dim scaled(const Dim& x) const { return grows_ ? 2 * x : ceil_div(x, 2); }

    template <class... Changes>
    void offer(const Changes&... changes) {
        Schedule changed = schedule_;
        (changed.apply(changes), ...);
        if (changed.has<Specialise>() || rows_in_a_block(changed) <= max_block)
            found_.push_back(std::move(changed));
    }

    void change(const SkinnyGemm& now) {
        constexpr int max_computed_at_once = 256;
        for (int SkinnyGemm::*size :
             {&SkinnyGemm::lane_rows, &SkinnyGemm::lane_columns, &SkinnyGemm::column_run,
              &SkinnyGemm::k_run, &SkinnyGemm::unroll}) {
            SkinnyGemm x = now;
            x.*size = scaled(x.*size);
            if (x.*size != now.*size &&
                std::max(x.lane_rows, x.lane_columns) * x.k_run * x.unroll <= max_computed_at_once)
                offer(x);
        }
    }

    void change(const Tensorise& now) {
        Tensorise x = now;
        x.block_rows = scaled(now.block_rows);
        x.tile_rows = now.tile_rows / now.block_rows * x.block_rows;
        offer(x);
        x = now;
        x.block_columns = scaled(now.block_columns);
        x.tile_columns = now.threads_across() * x.block_columns;
        offer(x);
        x = now;
        x.tile_k = scaled(now.tile_k);
        offer(x);
        x = now;
        x.tile_rows = round_up(scaled(now.tile_rows), now.block_rows);
        offer(x);
        offer(x, Bind{parallel, scaled(threads_)});
        x = now;
        x.tile_columns = scaled(now.threads_across()) * now.block_columns;
        offer(x, Bind{parallel, scaled(threads_)});
        x = now;
        x.line = now.shape.columns;
        if (grows_ && now.has_lines()) offer(x);
        if (!grows_ || schedule_.is_factored()) offer(Factor{scaled(schedule_.units_per_chunk())});
    }

    void change(Tensorise tiling, const Specialise& now) {
        offer(Specialise{scaled(now.stages), now.groups});
        offer(Specialise{now.stages, scaled(now.groups)});
        tiling.tile_rows = scaled(tiling.tile_rows);
        const auto consumers = static_cast<int>(tiling.tile_rows.value()) / ir::warpgroup_rows;
        offer(tiling, Bind{parallel, (consumers + 1) * ir::warpgroup_size});
    }

    void change(const Slide& now) {
        const auto* patch = schedule_.find<CachePatch>();
        for (int Slide::*size : {&Slide::rows, &Slide::columns, &Slide::taps}) {
            Slide x = now;
            x.*size = now.*size + (grows_ ? 1 : -1);
            if (x.*size < 1 ||
                x.rows * x.columns * x.taps * x.window.down.taps > max_taps_in_a_step)
                continue;
            if (patch == nullptr) {
                offer(x);
            } else {
                offer(x,
                      CachePatch{patch->planes, round_up(patch->rows, x.rows),
                                 round_up(patch->columns, x.columns * threads_), patch->capacity});
            }
        }
        if (patch == nullptr) return;
        offer(CachePatch{patch->planes, round_up(scaled(patch->rows), now.rows), patch->columns,
                         patch->capacity});
        offer(CachePatch{1, patch->rows, scaled(Dim(patch->columns)).value(), patch->capacity});
    }

    const Schedule& schedule_;
    int threads_;
    bool grows_ = true;
    std::vector<Schedule> found_;
};

}  // namespace

std::vector<Schedule> changes_of_blocks(const Schedule& schedule) {
    return BlockChanger(schedule).run();
}

}  // namespace fusile::loops
