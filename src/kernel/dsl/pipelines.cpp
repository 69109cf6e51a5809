#include "kernel/dsl/pipelines.hpp"

#include <bit>

#include "kernel/dsl/trace.hpp"
#include "kernel/ir/tile_copy.hpp"

namespace fusile::lang {
namespace {

constexpr int warp_size = 32;

void emit_on(const Array& mbarriers, ir::Kind kind, Expr index, Expr value) {
    emit({.kind = kind,
          .immediate = mbarriers.number(),
          .operands = {index.as(int32).id(), value.as(int32).id()}});
}

void limit_registers(int count) {
    emit({.kind = ir::Kind::limit_registers, .immediate = static_cast<std::uint64_t>(count)});
}

}  // namespace

Mbarriers::Mbarriers(int count, int arrivals) : array_(shared_array(uint64, count)) {
    const Expr own = local_id(int32);
    when(own < count, [&] { emit_on(array_, ir::Kind::init_mbarrier, own, arrivals); });
}

void Mbarriers::arrive(Expr index, int announced_bytes) const {
    emit_on(array_, ir::Kind::arrive, index, announced_bytes);
}

void Mbarriers::wait(Expr index, Expr phase) const {
    emit_on(array_, ir::Kind::wait_for_phase, index, phase.as(int32) & 1);
}

void TensorMap::copy(const TileRows& tile, int columns, std::vector<Expr> coordinates,
                     const Mbarriers& mbarriers, Expr mbarrier) const {
    using ir::TileCopy;
    const ir::Kernel& kernel = builder().kernel();
    const auto number = [](std::int64_t x) { return constant(x, int32).id(); };
    for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
        Expr& x = coordinates[axis];
        x = repeats[axis] ? constant(0, int32) : x.is_number() ? x.as(int32) : cast(x, int32);
    }
    for (int column = 0; column < columns; column += ir::panel_columns) {
        ir::Instruction copy{
            .kind = ir::Kind::copy_tile,
            .dtype = input.dtype(),
            .detail = static_cast<std::uint16_t>(input.number()),
            .immediate = tile.array.number(),
            .operands = {(tile.start + column * tile.rows).id(), number(mbarriers.array().number()),
                         mbarrier.as(int32).id(), number(0), number(tile.rows),
                         number(first_argument)}};
        for (const Expr x : coordinates) copy.operands.push_back(x.id());
        const std::vector<fusile::TensorMap> maps = tensor_maps_of(kernel);
        copy.operands[TileCopy::map] =
            number(std::ranges::find(maps, TileCopy::map_of(kernel, copy)) - maps.begin());
        emit(std::move(copy));
        coordinates[0] = coordinates[0] + ir::panel_columns;
    }
}

StageRing::StageRing(int stages, int consumers)
    : stages_(stages),
      filled_(stages, 1),
      freed_(stages, consumers * ir::warpgroup_size / warp_size) {}

Expr StageRing::round_of(Expr turn) const { return turn >> std::countr_zero<unsigned>(stages_); }

void StageRing::fill(Expr turn, std::int64_t bytes,
                     const std::function<void(Expr, const Mbarriers&)>& copy) const {
    freed_.wait(stage_of(turn), round_of(turn) - 1);
    filled_.arrive(stage_of(turn), static_cast<int>(bytes));
    copy(stage_of(turn), filled_);
}

Expr StageRing::take(Expr turn) const {
    filled_.wait(stage_of(turn), round_of(turn));
    return stage_of(turn);
}

void StageRing::release(Expr turn) const {
    when(local_id(int32) % warp_size == 0, [&] { freed_.arrive(stage_of(turn)); });
}

void specialise(const std::function<void()>& produce, const std::function<void()>& consume) {
    // A multiprocessor has this many registers for each thread of one warpgroup.
    constexpr int all_registers = 512;
    const int consumers = builder().kernel().group_size / ir::warpgroup_size - 1;
    const int at_launch = all_registers / (consumers + 1) / 8 * 8 * (consumers + 1);
    const int for_producer = consumers > 2 ? 32 : 40;
    const int for_consumer = std::min((at_launch - for_producer) / consumers / 8 * 8, 232);
    const Expr own = local_id(int32);
    barrier();  // the mbarriers are ready
    when(
        warpgroup_id() == consumers,
        [&] {
            limit_registers(for_producer);
            when(own == consumers * ir::warpgroup_size, produce);
        },
        [&] {
            limit_registers(for_consumer);
            consume();
        });
}

}  // namespace fusile::lang
