// Targets that keep their velocity, but for small random pushes.
#pragma once

#include <fusile/compiled.hpp>

namespace kalman_model {

inline constexpr float reading_error = 6;

inline constexpr fusile::Array<float, 4, 4> motion = {1, 0, 1, 0, 0, 1, 0, 1,
                                                      0, 0, 1, 0, 0, 0, 0, 1};
inline constexpr fusile::Array<float, 4, 4> motion_noise = {0, 0, 0,    0, 0, 0, 0, 0,
                                                            0, 0, 0.01, 0, 0, 0, 0, 0.01};
inline constexpr fusile::Array<float, 2, 4> sensor = {1, 0, 0, 0, 0, 1, 0, 0};
inline constexpr fusile::Array<float, 2, 2> sensor_noise = {reading_error * reading_error, 0, 0,
                                                            reading_error* reading_error};

}  // namespace kalman_model
