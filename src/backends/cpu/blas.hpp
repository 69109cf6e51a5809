#pragma once

#include <memory>

#include "runtime/driver.hpp"

namespace fusile::cpu {

bool is_better_left_to_kernels(const runtime::MatmulCall& call);

/// Null if OpenBLAS is not installed, or lacks the dtype, the size or the processor.
std::unique_ptr<runtime::PreparedCall> prepare_matmul(const runtime::MatmulCall& call);

}  // namespace fusile::cpu
