// What carries data between ranks: the launcher's library on the host, and perhaps a device's own.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "plan/host_calls.hpp"

namespace fusile::runtime {

/// Connects all the ranks. One thread may use it at a time, and every failure is a CollectiveError.
class Channel {
public:
    virtual ~Channel() = default;
    /// The addresses are the host's for the host's channel, and a device's for that device's.
    virtual void run(const Transfer& transfer, const void* sent, void* received) = 0;
};

/// A transfer that goes on while its device does other work. The memory that it uses must be left
/// alone until it is finished or destroyed.
class PendingTransfer {
public:
    virtual ~PendingTransfer() = default;
    /// The device's later work comes after the transfer.
    virtual void finish() = 0;
};

/// A device's own channel. The transfers of `run` are part of the device's work.
class DeviceChannel : public Channel {
public:
    /// The transfer follows the device's work so far, and those that were started before.
    virtual std::unique_ptr<PendingTransfer> start(const Transfer& transfer, const void* sent,
                                                   void* received) = 0;
};

struct Place {
    int rank = 0;
    int size = 1;
    int local_rank = 0;
};

/// The host's channel. It is a module, so that only a program under a launcher loads MPI.
class Transport : public Channel {
public:
    virtual Place place() const = 0;
    /// Whether a thread other than the one that started MPI may use it.
    virtual bool allows_other_threads() const = 0;

    /// Starts an all-reduce that replaces each word by the largest that any rank has there.
    virtual void start_rendezvous(std::span<std::uint64_t> words) = 0;
    virtual bool is_rendezvous_done() = 0;

    /// Shuts MPI down, unless that is the program's to do.
    virtual void finish() = 0;
};

}  // namespace fusile::runtime

/// The entry point of the module. `on_leaving` is called as MPI shuts down, while it still works.
extern "C" [[gnu::visibility("default")]] fusile::runtime::Transport* fusile_create_transport(
    void (*on_leaving)());
