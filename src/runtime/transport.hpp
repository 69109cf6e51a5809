// What carries data between ranks: the launcher's library on the host, and perhaps a device's own.
#pragma once

#include <cstdint>
#include <span>

#include "core/dtype.hpp"
#include "core/exchange.hpp"

namespace fusile::runtime {

struct Transfer {
    Exchange kind = Exchange::sum;
    DType dtype = float32;   // real; of 32 or 64 bits, if it is summed
    std::int64_t count = 0;  // in one piece; it fits in an int
    int root = 0;

    std::int64_t bytes_sent(int ranks) const {
        return count * bytes_of(dtype) * (kind == Exchange::scatter_sum ? ranks : 1);
    }
    std::int64_t bytes_received(int ranks) const {
        return count * bytes_of(dtype) * (kind == Exchange::gather ? ranks : 1);
    }
};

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
