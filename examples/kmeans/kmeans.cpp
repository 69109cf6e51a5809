#include "kmeans.hpp"

namespace kmeans {

fu::Tensor assign(const fu::Tensor& points, const fu::Tensor& centroids) {
    const fu::Tensor differences = fu::expand_dims(points, 1) - centroids;  // N x K x D
    return fu::argmin(fu::sum(fu::square(differences), -1), 1);
}

fu::Tensor update(const fu::Tensor& points, const fu::Tensor& assignments,
                  const fu::Tensor& centroids) {
    const auto total = [&](std::int64_t columns, const fu::Operand& values) {
        const fu::Tensor zeros =
            fu::zeros({centroids.shape(0), columns}, fu::float32, points.device());
        return fu::index_add(zeros, assignments, values);
    };
    const fu::Tensor counts = total(1, 1);
    return fu::where(counts > 0, total(points.shape(1), points) / counts, centroids);
}

}  // namespace kmeans
