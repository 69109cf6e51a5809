// The half of a back end that runs code. It knows nothing of IR or graphs. Each wraps the driver of
// its API in src/runtime/<api>, and adds exceptions, locks, and the guards for forks and exits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <fusile/device.hpp>

#include "base/types/target.hpp"
#include "plan/kernel_binary.hpp"
#include "plan/library_call.hpp"
#include "runtime/common/launch.hpp"
#include "runtime/transport.hpp"

namespace fusile::runtime {

/// The result points into `binary`.
KernelCode code_of(const KernelBinary& binary);

class LoadedKernel {
public:
    virtual ~LoadedKernel() = default;
    virtual void launch(const Launch& launch) const = 0;
};

/// A call to a vendor's library, set up for one set of sizes.
class PreparedCall {
public:
    virtual ~PreparedCall() = default;
    virtual std::int64_t workspace_bytes() const { return 0; }
    /// The buffers are the inputs, and then the outputs.
    virtual void run(std::span<const Memory> buffers, Memory workspace) const = 0;
};

/// One piece of a device's work, with its memory.
struct Command {
    using Kind = CommandKind;

    Kind kind = Kind::launch;
    const LoadedKernel* kernel = nullptr;
    const PreparedCall* call = nullptr;
    std::int64_t groups = 0;
    std::int64_t work = 0;
    std::vector<Memory> buffers = {};
    std::vector<std::uint64_t> arguments = {};
    Memory workspace = {};  // of a call
};

/// Starts the same commands repeatedly, with other memory, arguments and sizes, more cheaply than
/// launching each. One thread may use it at a time, and it must not outlive the commands' kernels.
class Recording {
public:
    virtual ~Recording() = default;
    /// Returns false, having started nothing, if the commands are better started one by one this
    /// time.
    virtual bool replay(std::span<const Command> commands) = 0;
    /// Ends the loops of all its replays early, and waits for them.
    virtual void stop_loops() = 0;
};

/// A point in a device's work.
class Marker {
public:
    virtual ~Marker() = default;
    virtual bool is_reached() const = 0;
    virtual void wait() const = 0;
    virtual void* native_handle() const { return nullptr; }
};

/// The time at which a device reaches a point in its work.
class Stamp {
public:
    virtual ~Stamp() = default;
    /// Waits until the point is reached. `earlier` must come from the same driver.
    virtual double seconds_since(const Stamp& earlier) const = 0;
};

/// The streams whose kernels may still be reading exported memory when it is released.
enum class Readers : std::uint8_t {
    own_stream,
    default_stream,  // which always exists, and so can be waited for
    other_streams,   // which the program may have destroyed by then
};

/// Every buffer that a driver allocates starts at a multiple of this.
inline std::int64_t buffer_alignment(const Target& target) {
    return target.processor == Processor::cpu ? 64 : 256;
}

/// One open device. Its work is done in the order of the calls, perhaps after they return. Every
/// call is thread-safe, and every failure is a DeviceError.
class Driver {
public:
    virtual ~Driver() = default;

    virtual const Target& target() const = 0;
    /// Whether calls can return before their work is done.
    virtual bool is_asynchronous() const = 0;

    /// Returns the handle of new memory, or null if the device has too little.
    virtual void* allocate(std::int64_t bytes) = 0;
    virtual void free(Memory memory) noexcept = 0;
    /// One buffer of memory that is split over several (`Target::max_pages`), for a launch. Whole
    /// memory stands for its first page there.
    virtual Memory page_of(Memory memory, int /*page*/) const { return memory; }

    /// `source` may be reused on return.
    virtual void upload(Memory destination, const void* source) = 0;
    /// Waits until the bytes have arrived.
    virtual void download(void* destination, Memory source) = 0;
    virtual void clear(Memory memory) = 0;
    virtual void copy(Memory destination, Memory source) = 0;

    virtual std::unique_ptr<LoadedKernel> load(const KernelBinary& binary) = 0;
    /// Loads the kernels in parallel, unless the driver has a quicker way to load many.
    virtual std::vector<std::unique_ptr<LoadedKernel>> load_all(
        std::span<const KernelBinary> binaries);
    /// Returns null if the device has no library that takes the call.
    virtual std::unique_ptr<PreparedCall> prepare(const LibraryCall& /*call*/) { return nullptr; }
    /// Whether Fusile's own kernel is faster than the library would be.
    virtual bool prefers_kernels(const LibraryCall& /*call*/) const { return false; }
    /// Whether the device gains from a recording. `start_recording` is called only if it does.
    virtual bool has_recordings() const { return false; }
    virtual std::unique_ptr<Recording> start_recording() { return nullptr; }

    /// Whether handles are addresses, so that memory can be shared with the program. `can_reach` is
    /// called only if they are.
    virtual bool has_addresses() const { return false; }
    /// Whether the host can use those addresses as soon as a call returns.
    bool is_on_host() const { return has_addresses() && !is_asynchronous(); }
    /// Whether kernels can reach this address, as far as the driver can tell.
    virtual bool can_reach(const void* /*address*/) const { return true; }

    /// Whether a library connects this device to other ranks' devices without going through the
    /// host.
    virtual bool has_channels() const { return false; }
    /// Every rank calls it at once.
    virtual std::unique_ptr<DeviceChannel> open_channel(Transport& /*host*/) { return nullptr; }

    /// These matter only for a device on which the program can have streams of its own.
    virtual NativeHandles native_handles() const { return {}; }
    virtual Readers make_wait(void* /*stream*/) { return Readers::own_stream; }
    virtual void wait_for_stream(void* /*stream*/) {}
    /// Waits for the default stream, from a destructor. Returns whether it could.
    virtual bool follow_default_stream() noexcept { return true; }
    virtual void synchronize_all_streams() { synchronize(); }
    /// Moves a driver that adopted a stream to another one, ordered after the work so far.
    virtual void move_to_stream(void* /*stream*/) {}
    /// These two ignore the program's own work on an adopted stream, which may have been destroyed.
    virtual void finish_own_work() { synchronize(); }
    virtual bool is_idle() noexcept { return false; }

    /// Tells a driver that batches launches to submit them, since no more may follow.
    virtual void flush() {}
    /// Starts all the work so far, and marks its end. Returns null if it is already done.
    virtual std::unique_ptr<Marker> mark() = 0;
    /// Timestamps the end of all the work so far, by the device's clock or else by the host's.
    virtual std::unique_ptr<Stamp> stamp();
    /// Waits for all the work.
    virtual void synchronize() = 0;
};

}  // namespace fusile::runtime
