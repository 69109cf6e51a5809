#include "kernel/dsl/tile_products.hpp"

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::lang {
namespace {

using ir::product_step;
using ir::TileProduct;

Expr lane_in_warp() { return local_id(int32) % 32; }
Expr first_row_of_warp() { return local_id(int32) % ir::warpgroup_size / 32 * product_step; }

// Four blocks of 8 x 8, which go down and then across, or else across and then down.
std::vector<Expr> load_square(const TileRows& tile, int column, bool goes_down, bool transposes) {
    const Expr lane = lane_in_warp();
    const Expr inner = lane & 8;
    const Expr outer = lane / 16 * 8;
    return load_blocks(
        tile.array,
        tile.index_of(lane % 8 + (goes_down ? inner : outer), (goes_down ? outer : inner) + column),
        transposes);
}

void multiply_by_warps(const Accumulator& sums, const LeftOperand& left, const TileRows& right,
                       int depth, int flags) {
    if ((flags & TileProduct::accumulates) == 0) sums.clear();
    std::vector<Expr> totals;
    for (int i = 0; i < sums.size(); ++i) totals.push_back(sums[i]);
    for (int step = 0; step < depth; step += product_step) {
        const auto* words = std::get_if<std::vector<Expr>>(&left);
        const std::vector<Expr> a =
            words != nullptr ? std::vector(words->begin() + step / 4, words->begin() + step / 4 + 4)
                             : load_square(std::get<TileRows>(left).from_row(first_row_of_warp()),
                                           step, true, false);
        for (int column = 0; column < 2 * sums.size(); column += product_step) {
            const std::vector<Expr> b =
                (flags & TileProduct::sums_right_rows) != 0
                    ? load_square(right.from_row(constant(step, int32)), column, true, true)
                    : load_square(right.from_row(constant(column, int32)), step, false, false);
            for (int half = 0; half < 2; ++half) {
                const auto four = std::span(totals).subspan(column / 2 + 4 * half, 4);
                std::ranges::copy(multiply_blocks(right.array.dtype(), a,
                                                  std::span(b).subspan(2 * half, 2), four),
                                  four.begin());
            }
        }
    }
    for (int i = 0; i < sums.size(); ++i) sums.set(i, totals[i]);
}

Array aligned_array(DType dtype, std::int64_t length) {
    if (const std::int64_t excess = ir::shared_bytes(builder().kernel()) % ir::tile_alignment)
        shared_array(uint8, ir::tile_alignment - excess);
    return shared_array(dtype, length);
}

}  // namespace

Expr warpgroup_id() { return broadcast_first(local_id(int32) / ir::warpgroup_size); }

SharedTiles::SharedTiles(DType dtype, int rows, int columns, int stages)
    : rows_(rows), size_(rows * padded(columns)), array_(aligned_array(dtype, stages * size_)) {}

int SharedTiles::padded(int columns) {
    return static_cast<int>(round_up(columns, ir::panel_columns));
}

Accumulator::Accumulator(int columns)
    : size_(columns / 2), array_({.dtype = float32, .space = ir::Space::local, .length = size_}) {}

Accumulator::Accumulator(const Array& declared)
    : size_(static_cast<int>(builder().kernel().arrays[declared.number()].length)),
      array_(declared) {}

Expr Accumulator::row(int half) { return first_row_of_warp() + lane_in_warp() / 4 + 8 * half; }

Expr Accumulator::column(int i) { return lane_in_warp() % 4 * 2 + (i / 4 * 8 + i % 2); }

void Accumulator::clear() const {
    for (int i = 0; i < size_; ++i) set(i, 0);
}

std::vector<Expr> Accumulator::rounded(DType dtype) const {
    std::vector<Expr> words;
    for (int i = 0; i < size_; i += 2)
        words.push_back(round_pair((*this)[i], (*this)[i + 1], dtype));
    return words;
}

void TileProducts::set_to_dot_products(const Accumulator& sums, const LeftOperand& left,
                                       const TileRows& right, int depth) const {
    multiply(sums, left, right, depth, 0);
}

void TileProducts::add_product(const Accumulator& sums, std::vector<Expr> left,
                               const TileRows& right) const {
    const int depth = 4 * static_cast<int>(left.size());
    multiply(sums, std::move(left), right, depth,
             TileProduct::accumulates | TileProduct::sums_right_rows);
}

void TileProducts::add_product(const Accumulator& sums, const TileRows& left, bool is_left_k_major,
                               const TileRows& right, bool is_right_k_major, int depth) const {
    expect(is_native_, "a product of two tiles needs wgmma");
    multiply(sums, left, right, depth,
             TileProduct::accumulates | (is_left_k_major ? 0 : TileProduct::sums_left_rows) |
                 (is_right_k_major ? 0 : TileProduct::sums_right_rows));
}

void TileProducts::wait(const Accumulator& sums, int later) const {
    if (!is_native_) return;
    emit({.kind = ir::Kind::wait_for_tiles,
          .detail = static_cast<std::uint16_t>(later),
          .immediate = sums.array().number()});
}

void TileProducts::multiply(const Accumulator& sums, const LeftOperand& left, const TileRows& right,
                            int depth, int flags) const {
    if (!is_native_) return multiply_by_warps(sums, left, right, depth, flags);
    std::vector<ir::Id> operands = {constant(depth, int32).id()};
    const auto add_tile = [&](const TileRows& tile) {
        operands.insert(operands.end(), {constant(tile.array.number(), int32).id(),
                                         constant(tile.rows, int32).id(), tile.start.id()});
    };
    add_tile(right);
    if (const auto* tile = std::get_if<TileRows>(&left)) {
        add_tile(*tile);
        flags |= TileProduct::left_is_tile;
    } else {
        for (const Expr word : std::get<std::vector<Expr>>(left)) operands.push_back(word.id());
    }
    emit({.kind = ir::Kind::multiply_tiles,
          .detail = static_cast<std::uint16_t>(flags),
          .immediate = sums.array().number(),
          .operands = std::move(operands)});
}

}  // namespace fusile::lang
