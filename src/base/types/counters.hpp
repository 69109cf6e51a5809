#pragma once

#include <atomic>
#include <cstdint>

namespace fusile {

/// What `fu::stats` reports.
struct Counters {
    using Counter = std::atomic<std::int64_t>;

    Counter plans, compiles, disk_hits, launches, graphs, allocations;
    Counter live_bytes, peak_bytes, cached_bytes;
    Counter borrowed_bytes;  // in borrowed buffers that await release; not reported

    void add_live_bytes(std::int64_t bytes);
};

Counters& counters();

}  // namespace fusile
