#pragma once

#include <cstring>
#include <utility>

#include "base/os/host.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

/// The part that drivers share if their memory is the host's and their work is done on return.
class HostDriver : public Driver {
public:
    explicit HostDriver(Target target) : target_(std::move(target)) {}

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return false; }

    void* allocate(std::int64_t bytes) override {
        return os::allocate_host_memory(bytes, buffer_alignment(target_));
    }
    void free(Memory memory) noexcept override {
        os::free_host_memory(memory.handle, memory.bytes);
    }

    void upload(Memory destination, const void* source) override {
        std::memcpy(destination.handle, source, destination.bytes);
    }
    void download(void* destination, Memory source) override {
        std::memcpy(destination, source.handle, source.bytes);
    }
    void clear(Memory memory) override { std::memset(memory.handle, 0, memory.bytes); }
    bool has_addresses() const override { return true; }
    void copy(Memory destination, Memory source) override {
        std::memmove(destination.handle, source.handle, source.bytes);
    }
    std::unique_ptr<Marker> mark() override { return nullptr; }
    void synchronize() override {}

private:
    Target target_;
};

}  // namespace fusile::runtime
