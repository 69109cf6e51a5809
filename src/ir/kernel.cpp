#include "ir/kernel.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "core/target.hpp"

namespace fusile::ir {

bool is_pure(const Kernel& kernel, const Instruction& instruction) {
    if (instruction.kind == Kind::load) {
        return kernel.arrays[instruction.immediate].space == Space::input;
    }
    return instruction.kind <= Kind::extract;
}

ArrayUse use_of(const Kernel& kernel, std::uint64_t array) {
    ArrayUse use;
    for (const Instruction& access : kernel.instructions) {
        if (!is_access(access.kind) || access.immediate != array) continue;
        use.has_atomics |= is_atomic(access.kind);
        use.widest = std::max<int>(use.widest, access.width);
        use.narrowest = std::min<int>(use.narrowest > 0 ? use.narrowest : use.widest, access.width);
    }
    return use;
}

std::int64_t shared_bytes(const Array& array) {
    return round_up(array.length * bytes_of(array.dtype), shared_alignment);
}

std::int64_t shared_bytes(const Kernel& kernel) {
    std::int64_t bytes = 0;
    for (const Array& array : kernel.arrays) bytes += shared_bytes(array);
    return bytes;
}

}  // namespace fusile::ir
