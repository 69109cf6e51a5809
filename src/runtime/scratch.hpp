// The memory that replays need besides their inputs and their results. All the plans of a device
// share it, so it is as large as the largest plan needs. Its addresses stay the same from one
// replay to the next, which a recording relies on.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <utility>
#include <vector>

#include "runtime/buffer.hpp"

namespace fusile::runtime {

/// The scratch memory of one replay at a time.
struct Scratch {
    struct Kept {
        BufferPtr buffer;
        std::int64_t tick = 0;  // of the last replay that needed most of it
    };
    /// A size, and how many of a plan's aliases have had that size before.
    using SpareKey = std::pair<std::int64_t, int>;

    /// A plan's largest temporary takes the first, its second largest the second, and so on.
    std::vector<Kept> temporaries;
    /// Donated inputs, which will hold the aliased results of the next replay.
    std::map<SpareKey, Kept> spares;

    /// Drops the spares that the running plan has not taken, if they hold too many bytes.
    void limit_idle_spares();
};

/// Thread-safe.
class ScratchPool {
public:
    /// Has exclusive use of a Scratch while it lives.
    class Lease {
    public:
        explicit Lease(ScratchPool& pool);
        ~Lease();
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;

        Scratch& scratch() { return own_.front(); }

    private:
        ScratchPool& pool_;
        std::list<Scratch> own_;
    };

    explicit ScratchPool(Allocator& allocator) : allocator_(allocator) {}

    /// Drops every Scratch that no replay is using. Returns whether there was any.
    bool clear();
    /// Frees the buffers that have gone unused since this tick, unless they are too small to
    /// matter.
    void free_unused_since(std::int64_t tick);

private:
    Allocator& allocator_;
    os::Mutex mutex_;
    std::list<Scratch> idle_;  // the latest first
};

}  // namespace fusile::runtime
