// What carries data between ranks: the launcher's library on the host, and perhaps a device's own.
#pragma once

#include <cstdint>
#include <span>

#include "plan/host_calls.hpp"

namespace fusile::runtime {

/// Joins every rank, for one thread at a time. Every failure is a CollectiveError.
class Channel {
public:
    virtual ~Channel() = default;
    /// The addresses are the host's or a device's, as the channel is.
    virtual void run(const Transfer& transfer, const void* sent, void* received) = 0;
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

    /// Starts to replace each word by the largest that any rank has there.
    virtual void start_meeting(std::span<std::uint64_t> words) = 0;
    virtual bool has_met() = 0;

    /// Shuts MPI down, unless that is the program's to do.
    virtual void finish() = 0;
};

}  // namespace fusile::runtime

/// What the module defines. `on_leaving` is called as MPI shuts down, while it still works.
extern "C" [[gnu::visibility("default")]] fusile::runtime::Transport* fusile_create_transport(
    void (*on_leaving)());
