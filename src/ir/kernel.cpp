#include "ir/kernel.hpp"

#include "core/shape.hpp"
#include "core/target.hpp"

namespace fusile::ir {

bool is_pure(const Kernel& kernel, const Instruction& instruction) {
    if (instruction.kind == Kind::load) {
        return kernel.arrays[instruction.immediate].space == Space::input;
    }
    return instruction.kind <= Kind::extract;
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
