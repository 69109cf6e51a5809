// One step of a Kalman filter, for as many targets as each call brings. A state is a position and a
// velocity in the plane, and a reading is a noisy position.

#include <fusile/aot.hpp>

namespace fu = fusile;

constexpr fu::BoundedDim targets("targets", {.max = 4096});

FUSILE_GRAPH(step, fu::State<float, targets, 4> mean, fu::State<float, targets, 4, 4> covariance,
             fu::Static<float, targets, 2> reading, fu::Static<float, 4, 4> motion,
             fu::Static<float, 4, 4> motion_noise, fu::Static<float, 2, 4> sensor,
             fu::Static<float, 2, 2> sensor_noise) {
    using fu::matmul, fu::matrix_transpose;
    const fu::Tensor predicted = matmul(motion, fu::expand_dims(mean, -1));
    const fu::Tensor spread =
        matmul(matmul(motion, covariance), matrix_transpose(motion)) + motion_noise;

    const fu::Tensor shared = matmul(sensor, spread);
    const fu::Tensor gain = matrix_transpose(
        fu::solve(matmul(shared, matrix_transpose(sensor)) + sensor_noise, shared));
    const fu::Tensor surprise = fu::expand_dims(reading, -1) - matmul(sensor, predicted);
    mean = fu::squeeze(predicted + matmul(gain, surprise), -1);
    covariance = spread - matmul(gain, shared);
    return {};
}
