#pragma once

#include <span>

#include "kernel/ir/kernel.hpp"

namespace fusile::lower {

/// Makes the kernel find its buffer `i` in `counts[i]` buffers of `page_bytes`, a multiple of the
/// widest access. A buffer's first page keeps its place. The other pages follow all the old
/// buffers, in order.
ir::Kernel split_into_pages(ir::Kernel kernel, std::span<const int> counts,
                            std::int64_t page_bytes);

}  // namespace fusile::lower
