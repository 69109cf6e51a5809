#include "runtime/driver.hpp"

#include "core/thread_pool.hpp"

namespace fusile::runtime {

std::vector<std::unique_ptr<LoadedKernel>> Driver::load_all(
    std::span<const KernelBinary> binaries) {
    std::vector<std::unique_ptr<LoadedKernel>> loaded(binaries.size());
    os::parallel_for(std::ssize(binaries), [&](std::int64_t i) { loaded[i] = load(binaries[i]); });
    return loaded;
}

}  // namespace fusile::runtime
