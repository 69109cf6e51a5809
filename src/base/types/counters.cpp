#include "base/types/counters.hpp"

#include <fusile/stats.hpp>

namespace fusile {

void Counters::add_live_bytes(std::int64_t bytes) {
    const std::int64_t live = live_bytes += bytes;
    std::int64_t peak = peak_bytes;
    while (live > peak && !peak_bytes.compare_exchange_weak(peak, live)) {
    }
}

Counters& counters() {
    static Counters counters;
    return counters;
}

Stats stats() {
    const Counters& now = counters();
    return {now.plans,       now.compiles,   now.disk_hits,  now.launches,    now.graphs,
            now.allocations, now.live_bytes, now.peak_bytes, now.cached_bytes};
}

void reset_stats() {
    Counters& now = counters();
    now.plans = now.compiles = now.disk_hits = now.launches = now.graphs = now.allocations = 0;
    now.peak_bytes = now.live_bytes.load();
}

}  // namespace fusile
