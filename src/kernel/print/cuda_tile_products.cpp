#include "kernel/print/cuda_tile_products.hpp"

#include "base/types/text.hpp"
#include "kernel/ir/tile_copy.hpp"
#include "kernel/ir/tile_product.hpp"
#include "kernel/print/dialect.hpp"

namespace fusile::source {
namespace {

using ir::TileProduct;

// A descriptor counts in units of 16 bytes.
constexpr std::uint64_t descriptor_units(std::int64_t elements) {
    return elements / ir::piece_columns;
}

// It holds the tile's address, the strides of its panels and of its blocks of 8 rows, and the
// swizzle.
std::string descriptor_of(const TileProduct::Tile& tile, std::span<const std::string> operands) {
    constexpr std::uint64_t swizzle_of_128_bytes = 1;
    const std::uint64_t layout = descriptor_units(tile.rows * ir::panel_columns) << 16 |
                                 descriptor_units(8 * ir::panel_columns) << 32 |
                                 swizzle_of_128_bytes << 62;
    return fmt::format("\"l\"({:#x}ull | (address_in({}, {}) & 0x3ffff) >> 4)", layout,
                       array_name(tile.array), operands[tile.start_operand]);
}

std::string placeholders(int first, int count) {
    std::vector<std::string> names;
    for (int i = first; i < first + count; ++i) names.push_back(fmt::format("%{}", i));
    return '{' + join(names, ", ") + '}';
}

std::string sums_as_outputs(const ir::Kernel& kernel, std::uint64_t array, bool are_read) {
    std::vector<std::string> outputs;
    for (std::int64_t i = 0; i < kernel.arrays[array].length; ++i)
        outputs.push_back(
            fmt::format("\"{}f\"({}[{}])", are_read ? '+' : '=', array_name(array), i));
    return join(outputs, ", ");
}

}  // namespace

// All the steps are one statement, so that the compiler cannot compute an operand between them.
std::string tile_product_in_cuda(const ir::Kernel& kernel, const ir::Instruction& instruction,
                                 std::span<const std::string> operands) {
    const TileProduct product(kernel, instruction);
    const bool accumulates = product.has(TileProduct::accumulates);
    const char* type = kernel.arrays[product.right.array].dtype == float16 ? "f16" : "bf16";
    const int sums = product.columns / 2;

    std::vector<std::string> inputs = {descriptor_of(product.right, operands)};
    if (product.left) {
        inputs.push_back(descriptor_of(*product.left, operands));
    } else {
        for (const std::string& word : operands.subspan(TileProduct::first_of_left))
            inputs.push_back(fmt::format("\"r\"({})", word));
    }
    std::vector<std::string> lines = {"{ .reg .b64 a, b;", "wgmma.fence.sync.aligned;"};
    for (int step = 0; step < product.depth; step += ir::product_step) {
        lines.push_back(fmt::format("add.s64 b, %{}, {};", sums,
                                    descriptor_units(product.right_offset(step, 0))));
        if (product.left)
            lines.push_back(fmt::format("add.s64 a, %{}, {};", sums + 1,
                                        descriptor_units(product.left_offset(0, step))));
        lines.push_back(fmt::format(
            "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, b, {4:d}, 1, 1, "
            "{5}{6:d};",
            product.columns, type, placeholders(0, sums),
            product.left ? "a" : placeholders(sums + 1 + step / 4, 4), accumulates || step > 0,
            product.left ? fmt::format("{:d}, ", product.has(TileProduct::sums_left_rows)) : "",
            product.has(TileProduct::sums_right_rows)));
    }
    lines.emplace_back("wgmma.commit_group.sync.aligned; }");
    return fmt::format(
        "asm volatile(\"{}\"\n    : {}\n    : {}\n    : \"memory\")", join(lines, "\\n\"\n    \""),
        sums_as_outputs(kernel, instruction.immediate, accumulates), join(inputs, ", "));
}

// The empty statement keeps the compiler from reading the sums any earlier.
std::string tile_wait_in_cuda(const ir::Kernel& kernel, const ir::Instruction& instruction) {
    return fmt::format(
        R"(asm volatile("wgmma.wait_group.sync.aligned {};" ::: "memory"); asm volatile("" : {}))",
        instruction.detail, sums_as_outputs(kernel, instruction.immediate, true));
}

std::string tile_copy_in_cuda(const ir::Kernel& kernel, const ir::Instruction& copy,
                              std::span<const std::string> operands) {
    using ir::TileCopy;
    const auto number = [&](TileCopy::Operand x) { return kernel[copy.operands[x]].immediate; };
    const auto coordinates = operands.subspan(TileCopy::first_coordinate);
    const int rank = static_cast<int>(coordinates.size());
    return fmt::format(
        "asm volatile(\"cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::"
        "bytes [%0], [%1, {}], [%2];\"\n    :: \"r\"(address_in({}, {})), \"l\"(&map{}), "
        "\"r\"(address_in({}, {})), \"r\"({}) : \"memory\")",
        rank, placeholders(3, rank), array_name(copy.immediate), operands[TileCopy::destination],
        number(TileCopy::map), array_name(number(TileCopy::mbarriers)),
        operands[TileCopy::mbarrier], join(coordinates, "), \"r\"("));
}

// A warpgroup can only take registers that another has given up, and the producer takes fewest.
std::string register_limit_in_cuda(const ir::Kernel& kernel, const ir::Instruction& limit) {
    // Two warpgroups can already have all the registers that a thread may.
    if (kernel.group_size <= 2 * ir::warpgroup_size) return "";
    const bool is_least = std::ranges::none_of(kernel.instructions, [&](const ir::Instruction& x) {
        return x.kind == limit.kind && x.immediate < limit.immediate;
    });
    return fmt::format(R"(asm volatile("setmaxnreg.{}.sync.aligned.u32 {};"))",
                       is_least ? "dec" : "inc", limit.immediate);
}

}  // namespace fusile::source
