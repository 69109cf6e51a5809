#include "schedule/templates/core_tiles.hpp"

#include <algorithm>

#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::schedule {

using lang::Accumulator;
using lang::Expr;

bool suits_tensor_cores(const TemplateOp& op, std::initializer_list<int> operands) {
    // A thread has registers for no more sums.
    constexpr int max_features = 128;
    const AttentionSizes sizes(op);
    return op.target().features.tensor_cores && op.target().access_bytes > 0 &&
           is_half(op.operands()[0].dtype) && sizes.features == sizes.value_features &&
           sizes.features % ir::product_step == 0 && sizes.features <= max_features &&
           std::ranges::all_of(operands, [&](int operand) {
               return has_aligned_rows(op.layout(operand), ir::piece_columns);
           });
}

TemplateKernel on_tensor_cores(TemplateKernel kernel, const Dim& heads, const Dim& rows,
                               int block_rows, int block_columns, int warpgroups) {
    kernel.schedule =
        fmt::format("scores in blocks of {} x {}, on tensor cores", block_rows, block_columns);
    kernel.groups = heads * ceil_div(rows, block_rows);
    kernel.group_size = warpgroups * ir::warpgroup_size;
    kernel.flushes_subnormals = true;  // which makes an exponential one instruction
    return kernel;
}

void HeadRows::fetch(const lang::TileRows& tile, Expr first) const {
    const int pieces = lang::SharedTiles::padded(features) / ir::piece_columns;
    const int rows_at_once = lang::builder().kernel().group_size / pieces;
    const Expr own_row = lang::local_id(int32) / pieces;
    const Expr feature = lang::local_id(int32) % pieces * ir::piece_columns;
    const auto copy_rows = [&] {
        for (int done = 0; done < tile.rows; done += rows_at_once) {
            const Expr row = first + own_row + done;
            const Expr start = operand.start_of(batch, head, row);
            lang::copy_async(tile.array, tile.index_of(own_row, feature) + done * ir::panel_columns,
                             operand.array, start + cast(feature, start.dtype()), row < length);
        }
    };
    features == pieces* ir::piece_columns ? copy_rows() : lang::when(feature < features, copy_rows);
}

lang::LeftOperand HeadRows::as_left_operand(Expr first, bool in_registers) const {
    if (!in_registers) {
        const lang::TileRows tile =
            lang::SharedTiles(operand.array.dtype(), ir::warpgroup_rows, features, 1)[0];
        fetch(tile, first);
        return tile;
    }
    std::vector<Expr> words;
    for (int i = 0; i < features / 2; i += 2) {
        const Expr row = first + Accumulator::row(Accumulator::half_of(i));
        const Expr start = operand.start_of(batch, head, minimum(row, length - 1));
        const std::vector<Expr> pair =
            operand.array.load_vector(start + cast(Accumulator::column(i), start.dtype()), 2);
        words.push_back(lang::pair_in_word(pair[0], pair[1]));
    }
    return words;
}

void store_half(const Accumulator& sums, int half, Expr factor, const lang::Array& result, Expr row,
                Expr exists) {
    for (int i = 2 * half; i < sums.size(); i += 4) {
        const std::array pair = {cast(sums[i] * factor, result.dtype()),
                                 cast(sums[i + 1] * factor, result.dtype())};
        result.store_vector(row * (2 * sums.size()) + cast(Accumulator::column(i), row.dtype()),
                            pair, exists);
    }
}

}  // namespace fusile::schedule
