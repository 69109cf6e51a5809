// Sorts of many short rows, as sorting networks. A network is an elementwise function of a row's
// elements, so it fuses with its neighbours, and comparators that no result needs are dropped.
#pragma once

#include <vector>

#include "api/call.hpp"

namespace fusile {

bool suits_sorting_network(const Dims& shape);

/// The results of a graph::Sort: the sorted rows and, if `wants_order`, their former positions.
std::vector<Tensor> sort_by_network(const Call& call, const Tensor& x, bool is_descending,
                                    bool wants_order);

}  // namespace fusile
