// The half of a back end that runs code. It knows nothing of IR or graphs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/target.hpp"

namespace fusile::runtime {

/// Device memory. Only its driver knows what `handle` is: an address, or the driver's own object.
struct Memory {
    void* handle = nullptr;
    std::int64_t bytes = 0;
};

/// A compiled kernel, as plain data.
struct KernelBinary {
    std::string entry;  // differs between kernels that differ
    std::string code;
    int group_size = 1;
    std::int64_t shared_bytes = 0;
    std::vector<bool> writes = {};  // for each buffer
};

struct Launch {
    std::int64_t groups = 0;
    std::int64_t work = 0;  // roughly, in additions: whether more threads are worth waking
    std::span<const Memory> buffers;
    std::span<const std::uint64_t> arguments;  // each in the low bytes of its word
};

class LoadedKernel {
public:
    virtual ~LoadedKernel() = default;
    virtual void launch(const Launch& launch) const = 0;
};

/// One open device. Its work is done in the order of the calls, perhaps after they return. Every
/// call is thread-safe, and every failure is a DeviceError.
class Driver {
public:
    virtual ~Driver() = default;

    virtual const Target& target() const = 0;
    /// Whether calls can return before their work is done.
    virtual bool is_asynchronous() const = 0;

    /// The handle of new memory, or null if the device has too little.
    virtual void* allocate(std::int64_t bytes) = 0;
    virtual void free(Memory memory) noexcept = 0;

    /// `source` may be reused on return.
    virtual void upload(Memory destination, const void* source) = 0;
    /// Waits for the bytes.
    virtual void download(void* destination, Memory source) = 0;
    virtual void clear(Memory memory) = 0;

    virtual std::unique_ptr<LoadedKernel> load(const KernelBinary& binary) = 0;

    /// Tells a driver that gathers launches that no more may follow, so it must not leave the
    /// device idle.
    virtual void flush() {}
    /// Waits for all the work.
    virtual void synchronize() = 0;
};

}  // namespace fusile::runtime
