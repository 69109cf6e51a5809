#include "support/kernels.hpp"

#include "compile/device_context.hpp"
#include "runtime/buffer.hpp"

namespace fusile::testing {

std::vector<int> run_kernel(Device device, int groups, int group_size, std::vector<int> buffer,
                            const std::function<void(const lang::Array&)>& body) {
    const ir::Kernel kernel = lang::trace_kernel("test", group_size, [&] {
        body(lang::Array({.dtype = int32, .space = ir::Space::output}));
    });
    detail::DeviceContext& context = context_of(device);
    const runtime::Buffer storage(context.allocator(), std::ssize(buffer) * bytes_of(int32));
    const runtime::Memory memory = storage.memory();
    context.driver().upload(memory, buffer.data());
    context.kernels().get({&kernel, 1}).front()->loaded->launch({groups, 0, {&memory, 1}, {}});
    context.driver().download(buffer.data(), memory);
    return buffer;
}

}  // namespace fusile::testing
