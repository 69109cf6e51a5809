#pragma once

#include <span>

#include "core/factorisation.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

struct FactorCall {
    Factorisation kind = Factorisation::determinant;
    Vectors vectors = Vectors::none;
    DType dtype = float32;
    std::int64_t batches = 1;
    std::int64_t rows = 1;
    std::int64_t columns = 1;
};

/// From the first buffer into the others. Throws DeviceError if OpenBLAS is not installed.
void factorise(const FactorCall& call, std::span<const Memory> buffers, Driver& driver);

}  // namespace fusile::runtime
