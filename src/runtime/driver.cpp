#include "runtime/driver.hpp"

#include <chrono>

#include "base/os/thread_pool.hpp"

namespace fusile::runtime {
namespace {

class HostStamp final : public Stamp {
public:
    double seconds_since(const Stamp& earlier) const override {
        return std::chrono::duration<double>(time_ - static_cast<const HostStamp&>(earlier).time_)
            .count();
    }

private:
    std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

}  // namespace

KernelCode code_of(const KernelBinary& binary) {
    std::uint64_t writes = 0;
    for (std::size_t i = 0; i < binary.writes.size(); ++i)
        writes |= std::uint64_t{binary.writes[i]} << i;
    return {binary.entry.c_str(),
            binary.code,
            static_cast<unsigned>(binary.group_size),
            static_cast<unsigned>(binary.shared_bytes),
            static_cast<unsigned>(binary.writes.size()),
            writes,
            binary.flushes_subnormals,
            binary.has_grid_barriers,
            binary.waits_for_launches,
            binary.tensor_maps};
}

std::unique_ptr<Stamp> Driver::stamp() {
    synchronize();
    return std::make_unique<HostStamp>();
}

std::vector<std::unique_ptr<LoadedKernel>> Driver::load_all(
    std::span<const KernelBinary> binaries) {
    std::vector<std::unique_ptr<LoadedKernel>> loaded(binaries.size());
    os::parallel_for(std::ssize(binaries), [&](std::int64_t i) { loaded[i] = load(binaries[i]); });
    return loaded;
}

}  // namespace fusile::runtime
