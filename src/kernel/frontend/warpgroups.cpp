// Checks what a user's kernel asks of Hopper's instructions, and traces it. An index that is out of
// bounds is reported and replaced by 0, since to skip its op could leave others waiting.

#include <fusile/lang/warpgroups.hpp>

#include "base/types/error.hpp"
#include "kernel/dsl/pipelines.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/frontend/arrays.hpp"
#include "kernel/ir/tile_copy.hpp"

namespace fusile {
namespace {

using frontend::KernelTracer;
using lang::Expr;

constexpr int max_tile_side = 256;

KernelTracer& kernel_with_warpgroups(std::string_view what) {
    KernelTracer& kernel = KernelTracer::current(what);
    if (!kernel.target().features.warpgroup_products)
        fail<ValueError>(
            "{} needs a Hopper GPU, and cannot be in a graph; ask capabilities().has_warpgroups",
            what);
    if (kernel.invocations() % warpgroup_size != 0)
        fail<ValueError>("{} needs whole warpgroups; make the group a multiple of {}, not {}", what,
                         warpgroup_size, kernel.invocations());
    return kernel;
}

void require_tile_side(std::string_view what, int side) {
    if (side < 1 || side > max_tile_side || side % ir::panel_columns != 0)
        fail<ValueError>("{}: a side of {} is not 64, 128, 192 or 256", what, side);
}

Expr checked_index(KernelTracer& kernel, const detail::Subscript& which, std::int64_t count) {
    const Expr index = frontend::as_index(frontend::expr(which.id));
    const Expr is_within = kernel.admit(index >= 0 && index < count, which.site);
    kernel.come_from(which.site);
    return cast(select(is_within, index, 0), int32);
}

lang::TileRows rows_of(const KernelTracer& kernel, const detail::TilePart& part) {
    const frontend::UserArray& tiles = kernel.array(part.array);
    return {tiles.storage, static_cast<int>(tiles.shape[1]), frontend::expr(part.start.get())};
}

std::pair<int, int> shape_of(const detail::TilePart& part) {
    return part.is_transposed ? std::pair(part.columns, part.rows)
                              : std::pair(part.rows, part.columns);
}

std::pair<lang::Mbarriers, Expr> mbarrier_at(detail::ArrayId id, const detail::Subscript& which) {
    KernelTracer& kernel = KernelTracer::current("Mbarriers");
    const frontend::UserArray& array = kernel.array(id);
    return {lang::Mbarriers(array.storage), checked_index(kernel, which, array.shape[0])};
}

lang::Accumulator sums_at(detail::ArrayId id) {
    return lang::Accumulator(KernelTracer::current("WarpgroupSums").array(id).storage);
}

lang::TensorMap tensor_map_of(KernelTracer& kernel, const frontend::UserArray& tensor) {
    const int rank = static_cast<int>(tensor.shape.size());
    const auto word = [&](int place) {
        return kernel.argument(
            {frontend::Quantity::Of::tensor_map, int64, tensor.parameter, place});
    };
    const auto first = static_cast<int>(lang::builder()[word(0).id()].immediate);
    for (int place = 1; place < 2 * rank; ++place) word(place);
    return {tensor.storage, first, std::vector<bool>(rank)};
}

}  // namespace

Index warpgroup_id() {
    kernel_with_warpgroups("warpgroup_id");
    return Index(frontend::id_of(lang::warpgroup_id()));
}

namespace detail {

ArrayId declare_tiles(DType dtype, int count, int rows, int columns) {
    KernelTracer& kernel = kernel_with_warpgroups("SharedTiles");
    if (!is_half(dtype))
        fail<TypeError>("SharedTiles: they hold float16 or bfloat16, and not {}", dtype);
    require_tile_side("SharedTiles", rows);
    require_tile_side("SharedTiles", columns);
    if (count < 1 ||
        count * lang::SharedTiles::bytes(rows, columns) > kernel.target().max_user_shared_bytes)
        fail<ValueError>("SharedTiles: {} tiles of {} x {} cannot be in shared memory", count, rows,
                         columns);
    return kernel.add({.storage = lang::SharedTiles(dtype, rows, columns, count)[0].array,
                       .space = ir::Space::shared,
                       .shape = {count, rows, columns}});
}

TilePart tile_of(ArrayId tiles, const Subscript& which) {
    KernelTracer& kernel = KernelTracer::current("SharedTiles");
    const Shape& shape = kernel.array(tiles).shape;
    const Expr start = checked_index(kernel, which, shape[0]) * (shape[1] * shape[2]);
    return {tiles, Traced(frontend::id_of(start)), static_cast<int>(shape[1]),
            static_cast<int>(shape[2])};
}

TilePart part_of(const TilePart& tile, int axis, const Subscript& which, int length) {
    KernelTracer& kernel = KernelTracer::current("Tile");
    require_tile_side("Tile", length);
    const bool goes_down = (axis == 0) != tile.is_transposed;
    TilePart part = tile;
    const int whole = std::exchange(goes_down ? part.rows : part.columns, length);
    if (length > whole) fail<ValueError>("Tile: a side of {} has no band of {}", whole, length);
    const Expr first = checked_index(kernel, which, whole / length) * length;
    const lang::TileRows all = rows_of(kernel, tile);
    return {
        part.array,
        Traced(frontend::id_of((goes_down ? all.from_row(first) : all.from_column(first)).start)),
        part.rows, part.columns, part.is_transposed};
}

ArrayId declare_mbarriers(int count, int arrivals) {
    constexpr int most_arrivals = (1 << 20) - 1;
    KernelTracer& kernel = kernel_with_warpgroups("Mbarriers");
    if (count < 1 || count > warpgroup_size || arrivals < 1 || arrivals > most_arrivals)
        fail<ValueError>("Mbarriers: there may be 1 to {}, each with 1 to {} arrivals",
                         warpgroup_size, most_arrivals);
    return kernel.add({.storage = lang::Mbarriers(count, arrivals).array(),
                       .space = ir::Space::shared,
                       .shape = {count}});
}

void arrive(ArrayId mbarriers, const Subscript& which, int bytes) {
    if (bytes < 0 || bytes >= 1 << 20)
        fail<ValueError>("Mbarriers: an arrival cannot announce {} bytes", bytes);
    const auto [array, index] = mbarrier_at(mbarriers, which);
    array.arrive(index, bytes);
}

void wait_for_phase(ArrayId mbarriers, const Subscript& which, Id phase) {
    const auto [array, index] = mbarrier_at(mbarriers, which);
    array.wait(index, frontend::expr(phase));
}

void copy_tile(const TilePart& to, ArrayId from, const std::vector<Subscript>& corner,
               ArrayId mbarriers, const Subscript& which) {
    KernelTracer& kernel = KernelTracer::current("copy_tile");
    const frontend::UserArray& tensor = kernel.array(from);
    const lang::TileRows tile = rows_of(kernel, to);
    if (corner.size() != tensor.shape.size() || corner.size() < 2 ||
        corner.size() > TensorMap::max_rank)
        fail<ShapeError>(
            "copy_tile: a tensor of {} axes is given {} coordinates; it needs 2 to 5 of each",
            tensor.shape.size(), corner.size());
    if (to.is_transposed || to.rows != tile.rows)
        throw ValueError("copy_tile: it fills all the rows of a tile that is not transposed");
    std::vector<Expr> coordinates;
    for (const Subscript& x : corner)
        coordinates.insert(coordinates.begin(), cast(frontend::expr(x.id), int32));
    const Expr is_aligned = (coordinates[0] & (ir::piece_columns - 1)) == 0;
    coordinates[0] = select(kernel.admit(is_aligned, corner.back().site), coordinates[0], 0);
    const auto [array, index] = mbarrier_at(mbarriers, which);
    tensor_map_of(kernel, tensor).copy(tile, to.columns, std::move(coordinates), array, index);
    if (tensor_maps_of(lang::builder().kernel()).size() > max_tensor_maps)
        fail<ValueError>("copy_tile: a kernel may have {} pairs of a tensor and a tile's height",
                         max_tensor_maps);
}

ArrayId declare_sums(int columns) {
    KernelTracer& kernel = kernel_with_warpgroups("WarpgroupSums");
    require_tile_side("WarpgroupSums", columns);
    const lang::Accumulator sums(columns);
    sums.clear();
    return kernel.add({.storage = sums.array(), .space = ir::Space::local});
}

void add_product(ArrayId sums, const TilePart& left, const TilePart& right, CallSite site) {
    KernelTracer& kernel = KernelTracer::current("WarpgroupSums");
    const lang::Accumulator totals = sums_at(sums);
    const auto [rows, depth] = shape_of(left);
    const auto [steps, columns] = shape_of(right);
    if (rows != warpgroup_rows || depth != steps || columns != 2 * totals.size())
        fail<ShapeError>("add_product at {}: {} x {} by {} x {} does not give sums of {} x {}",
                         to_string(site), rows, depth, steps, columns, warpgroup_rows,
                         2 * totals.size());
    kernel.come_from(site);
    lang::TileProducts(kernel.target().features)
        .add_product(totals, rows_of(kernel, left), !left.is_transposed, rows_of(kernel, right),
                     right.is_transposed, depth);
}

void wait_for_sums(ArrayId sums, int later) {
    constexpr int most = 7;
    if (later < 0 || later > most)
        fail<ValueError>("WarpgroupSums: 0 to {} products may go on, and not {}", most, later);
    lang::TileProducts(KernelTracer::current("WarpgroupSums").target().features)
        .wait(sums_at(sums), later);
}

void for_each_pair(ArrayId sums, Callback<void(Id, Id, Id, Id)> visit) {
    using frontend::id_of;
    using lang::Accumulator;
    const Accumulator totals = sums_at(sums);
    for (int i = 0; i < totals.size(); i += 2)
        visit(id_of(Accumulator::row(Accumulator::half_of(i))), id_of(Accumulator::column(i)),
              id_of(totals[i]), id_of(totals[i + 1]));
}

void specialise(Callback<void()> produce, Callback<void()> consume) {
    const int warpgroups = kernel_with_warpgroups("specialise").invocations() / warpgroup_size;
    if (warpgroups < 2 || warpgroups > 4)
        fail<ValueError>("specialise: the group has {} warpgroups; give it 2 to 4", warpgroups);
    // The kernel's own body is a block.
    if (lang::builder().depth() > 1 ||
        contains(lang::builder().kernel(), ir::Kind::limit_registers))
        throw ValueError("specialise: a kernel has one, outside all branches and loops");
    frontend::Tracer& tracer = frontend::Tracer::current();
    const std::size_t before = lang::builder().kernel().instructions.size();
    // The producer is two blocks deep: those of its warpgroup and of its one thread.
    lang::specialise([&] { tracer.run_block([&] { tracer.run_block(produce); }); },
                     [&] { tracer.run_block(consume); });
    const auto traced = std::span(lang::builder().kernel().instructions).subspan(before);
    if (std::ranges::count(traced, ir::Kind::barrier, &ir::Instruction::kind) > 1)
        throw ValueError("specialise: its warpgroups cannot meet at a barrier; use Mbarriers");
}

}  // namespace detail
}  // namespace fusile
