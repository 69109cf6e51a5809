// Seeded arguments: over the whole range, and wherever some function is hard or changes its method.
#pragma once

#include <utility>
#include <vector>

namespace accuracy {

/// About `count`, and then the special values and the neighbours of the hard ones.
template <class T>
std::vector<T> unary_sample(int count);

template <class T>
std::pair<std::vector<T>, std::vector<T>> binary_sample(int count);

}  // namespace accuracy
