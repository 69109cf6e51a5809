#include "graph/ir/user_kernel.hpp"

#include "kernel/ir/encoding.hpp"

namespace fusile::graph {

std::shared_ptr<const UserKernel> make_user_kernel(UserKernel kernel) {
    ByteWriter identity;
    identity.write(kernel.name, ir::encode(kernel.code), kernel.watches_loops, kernel.is_portable);
    for (const auto& [operand, result] : kernel.bindings)
        identity.write(operand.has_value(), result.has_value());
    kernel.digest = identity.digest();
    return std::make_shared<UserKernel>(std::move(kernel));
}

std::shared_ptr<const UserKernel> make_portable_kernel(std::string name, ir::Kernel code,
                                                       std::vector<CallSite> lines) {
    std::vector<UserKernel::Binding> bindings;
    int results = 0;
    for (const ir::Array& array : code.arrays) {
        if (!is_buffer(array.space)) continue;
        bindings.push_back({static_cast<int>(bindings.size()), std::nullopt});
        if (array.space == ir::Space::output) bindings.back().result = results++;
    }
    const bool loops = has_loops(code);
    return make_user_kernel({.name = std::move(name),
                             .code = std::move(code),
                             .bindings = std::move(bindings),
                             .checked_accesses = std::move(lines),
                             .digest = {},
                             .watches_loops = loops,
                             .is_portable = true});
}

}  // namespace fusile::graph
