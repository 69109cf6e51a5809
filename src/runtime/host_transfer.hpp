// Transfers that go through the host's memory and its channel.
#pragma once

#include <functional>
#include <future>
#include <optional>

#include "base/os/host.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

/// What a transfer sends and receives, where the host can reach it. Constructing it waits for what
/// is to be sent.
class HostSides {
public:
    HostSides(const Transfer& transfer, int ranks, Memory sent, Memory received, Driver& driver);

    void run(Channel& channel) const { channel.run(transfer_, sent_, received_); }
    /// Gives the device what was received.
    void deliver() const;

private:
    Transfer transfer_;
    Driver& driver_;
    Memory destination_;
    std::optional<os::HostBuffer> staging_;  // if the device's memory is not the host's
    void* sent_;
    void* received_;
};

/// MPI makes progress only inside its calls, so a transfer that overlaps other work has a thread.
class TransferThreads {
public:
    using Run = std::function<void(const HostSides&)>;

    /// Its thread calls `run` after the earlier transfers. If one that is still pending has failed,
    /// this one fails in the same way, and does not run.
    std::unique_ptr<PendingTransfer> start(std::unique_ptr<HostSides> sides, Run run);

private:
    using Done = std::shared_future<void>;
    class Pending;

    std::weak_ptr<const Done> latest_;
};

}  // namespace fusile::runtime
