// Applies a formula of whole small matrices to each position of a batch.
#pragma once

#include <functional>
#include <vector>

#include "api/call.hpp"
#include "base/types/target.hpp"
#include "kernel/special/small_matrices.hpp"

namespace fusile {

using SmallMatrices = std::vector<lang::small::Matrix>;

/// The operands have one batch shape, and the results get it too. With few entries it is
/// elementwise, and fuses. With more it is a kernel of its own.
std::vector<Tensor> map_matrices(const Call& call, std::span<const Tensor> operands,
                                 const std::function<SmallMatrices(const SmallMatrices&)>& formula);

/// Whether a factorisation of such matrices stays on the device.
bool fits_registers(const graph::Factorise& how, const graph::TensorType& matrices,
                    const Target& target);
std::vector<Tensor> factorise_in_registers(const Call& call, const graph::Factorise& how,
                                           const Tensor& matrices);

}  // namespace fusile
