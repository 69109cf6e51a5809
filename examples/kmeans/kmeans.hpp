// Lloyd's k-means, for N points of D numbers and K float32 centroids.
#pragma once

#include <fusile/fusile.hpp>

namespace kmeans {

namespace fu = fusile;

/// The index of each point's nearest centroid.
fu::Tensor assign(const fu::Tensor& points, const fu::Tensor& centroids);

/// The mean of each cluster. An empty one keeps its centroid.
fu::Tensor update(const fu::Tensor& points, const fu::Tensor& assignments,
                  const fu::Tensor& centroids);

}  // namespace kmeans
