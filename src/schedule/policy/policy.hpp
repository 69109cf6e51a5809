// The default schedule of a nest, which is a pure function of the nest and the target.
#pragma once

#include <string>

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// An outline leaves out the transforms that the cost model does not read. Fusion tries many nests
/// that never become kernels, and each choice made for one takes time and may leave a guard.
enum class Detail : std::uint8_t { outline, full };

Schedule choose_schedule(const Nest& nest, const Target& target, Detail detail = Detail::full);

/// Whether a float sum is too long for one group to add accurately, but cannot be factored because
/// later passes use its result.
bool is_inaccurate(const Nest& nest, const Schedule& schedule, const Target& target);

/// The parts of those for each kind of processor. The splits and the lanes' loop are given.
namespace cpu {
void complete(Schedule& schedule, const Nest& nest, const Target& target);
void refine(Schedule& schedule, const Nest& nest, const Target& target);
bool has_long_chain(const Nest& nest, const Schedule& schedule);
}  // namespace cpu
namespace gpu {
void complete(Schedule& schedule, const Nest& nest, const Target& target);
bool has_long_chain(const Nest& nest, const Schedule& schedule);
}  // namespace gpu

/// A CPU writes larger buffers with non-temporal stores, which bypass the caches.
std::int64_t most_cached_bytes(const Target& target);
bool is_past_caches(const Dim& bytes, const Target& target);

/// Whether some row reduction rounds, so that its error grows with the length of its chain.
bool rounds(const Nest& nest);

/// Whether this is an all-pairs reduction, as in N-body: no access depends on both row and
/// position.
bool is_all_pairs(const Nest& nest);

/// Each stride is a kernel of its own, which fewer pixels would not pay for.
inline constexpr std::int64_t min_deinterleaved = 4096;
void deinterleave_if_long(Schedule& schedule, const Nest& nest);

/// Whether one thread's loop iterations may exceed the device's limit.
bool loops_too_long(const Nest& nest, const Schedule& schedule, const Target& target);

/// The schedule's name and layout, as `explain` shows them.
std::string schedule_name(const Nest& nest, const Schedule& schedule);
SizedText describe_layout(const Nest& nest, const Schedule& schedule);

}  // namespace fusile::schedule
