#include "kernel/ir/kernel.hpp"

#include <algorithm>

#include "base/types/shape.hpp"
#include "base/types/target.hpp"

namespace fusile::ir {
namespace {

double cost_of(const Kernel& kernel, const Block& block) {
    constexpr double usual_iterations = 64;
    double cost = 0;
    for (const Id id : block) {
        const Instruction& instruction = kernel[id];
        if (instruction.kind == Kind::apply) cost += info(instruction.op).cost;
        if (is_access(instruction.kind)) cost += is_atomic(instruction.kind) ? 100 : 4;
        cost +=
            cost_of(kernel, instruction.body) * (is_loop(instruction.kind) ? usual_iterations : 1) +
            cost_of(kernel, instruction.otherwise);
    }
    return cost;
}

}  // namespace

double cost_of(const Kernel& kernel) { return cost_of(kernel, kernel.body); }

bool contains(const Kernel& kernel, Kind kind) {
    return std::ranges::count(kernel.instructions, kind, &Instruction::kind) != 0;
}

bool needs_warpgroups(const Kernel& kernel) {
    return std::ranges::any_of(kernel.instructions, [](const Instruction& x) {
        return x.kind >= Kind::multiply_tiles || (is_copy(x.kind) && x.kind >= Kind::copy_tile);
    });
}

bool reads_its_outputs(const Kernel& kernel) {
    return std::ranges::any_of(kernel.instructions, [&](const Instruction& x) {
        return (x.kind == Kind::load || is_atomic(x.kind)) &&
               kernel.arrays[x.immediate].space == Space::output;
    });
}

bool is_pure(const Kernel& kernel, const Instruction& instruction) {
    if (instruction.kind == Kind::load) {
        return kernel.arrays[instruction.immediate].space == Space::input;
    }
    return instruction.kind <= Kind::fma_pairs;
}

ArrayUse use_of(const Kernel& kernel, std::uint64_t array) {
    ArrayUse use;
    for (const Instruction& access : kernel.instructions) {
        if (!is_access(access.kind) || access.immediate != array) continue;
        use.has_atomics |= is_atomic(access.kind);
        use.has_compare_exchange |= access.kind == Kind::compare_exchange;
        use.widest = std::max<int>(use.widest, access.width);
        use.narrowest = std::min<int>(use.narrowest > 0 ? use.narrowest : use.widest, access.width);
    }
    return use;
}

std::int64_t shared_bytes(const Array& array) {
    if (array.space != Space::shared) return 0;
    return round_up(array.length * bytes_of(array.dtype), shared_alignment);
}

std::int64_t shared_bytes(const Kernel& kernel) {
    std::int64_t bytes = 0;
    for (const Array& array : kernel.arrays) bytes += shared_bytes(array);
    return bytes;
}

}  // namespace fusile::ir
