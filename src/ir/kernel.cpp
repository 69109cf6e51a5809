#include "ir/kernel.hpp"

namespace fusile::ir {

bool is_pure(const Kernel& kernel, const Instruction& instruction) {
    if (instruction.kind == Kind::load) {
        return kernel.arrays[instruction.immediate].space == Space::input;
    }
    return instruction.kind <= Kind::extract;
}

std::int64_t shared_bytes(const Kernel& kernel) {
    std::int64_t bytes = 0;
    for (const Array& array : kernel.arrays) bytes += array.length * bytes_of(array.dtype);
    return bytes;
}

}  // namespace fusile::ir
