#include "aot/specialising.hpp"

namespace fusile::aot {

void specialise(runtime::code::Launch& launch, ir::Kernel& kernel,
                const sizes::SizeProgram& sizes) {
    std::vector<runtime::code::Register> kept;
    std::vector<DType> dtypes;
    std::vector<std::size_t> numbers;  // the new one of each argument that is kept
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
        numbers.push_back(kept.size());
        if (sizes.constant_in(launch.arguments[i])) continue;
        kept.push_back(launch.arguments[i]);
        dtypes.push_back(kernel.arguments[i]);
    }
    for (ir::Instruction& x : kernel.instructions) {
        if (x.kind != ir::Kind::argument) continue;
        if (const auto value = sizes.constant_in(launch.arguments[x.immediate])) {
            x.kind = ir::Kind::constant;
            x.immediate = Number::from_bits(x.dtype, *value).bits;
        } else {
            x.immediate = numbers[x.immediate];
        }
    }
    launch.arguments = std::move(kept);
    kernel.arguments = std::move(dtypes);
}

}  // namespace fusile::aot
