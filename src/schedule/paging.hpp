// WebGPU binds only so much of a buffer at a time. A larger tensor lies in several buffers, its
// pages, and a kernel that uses it binds them all.
#pragma once

#include "loops/nest.hpp"
#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// The buffers that a tensor takes at the example sizes. It is 1 on a target without pages.
int example_pages(const Dim& bytes, const Target& target);
/// The bindings that these take beyond one each.
int extra_pages(std::span<const loops::NestBuffer> buffers, const Target& target);
/// Whether an input, an output or the result of a template kernel has several pages.
bool has_pages(const graph::Program& program, const Target& target);

/// Rewrites the launches that use tensors of several pages. Throws MemoryError if one then has more
/// buffers than the device binds.
void bind_pages(Draft& draft, const Target& target);

}  // namespace fusile::schedule
