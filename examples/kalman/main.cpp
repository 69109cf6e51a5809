// A control loop that tracks targets as they appear. The filter allocates nothing, and the program
// has no compiler in it. It draws the readings in grey and the estimates in black.

#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include <kalman.hpp>

#include "model.hpp"

namespace {

constexpr int side = 512;
constexpr int ticks = 120;
constexpr int ticks_between_targets = 10;

class Picture {
public:
    void mark(float x, float y, char grey) {
        if (x >= 0 && x < side && y >= 0 && y < side)
            pixels_[static_cast<int>(y) * side + static_cast<int>(x)] = grey;
    }

    bool save(const char* path) const {
        std::ofstream file(path, std::ios::binary);
        return bool(file << "P5 " << side << ' ' << side << " 255\n" << pixels_ << std::flush);
    }

private:
    std::string pixels_ = std::string(side * side, '\xff');
};

}  // namespace

int main(int argc, char** argv) {
    using namespace kalman_model;
    if (argc != 2) return std::fputs("usage: kalman_filter PICTURE.pgm\n", stderr), 2;

    static fusile::Workspace<kalman::step_workspace_bytes> workspace;
    std::mt19937 random(1);
    std::normal_distribution<float> noise;
    std::vector<float> truth;
    std::vector<float> mean;
    std::vector<float> covariance;
    Picture picture;
    double squared_error = 0;
    int estimates = 0;
    for (int tick = 0; tick < ticks; ++tick) {
        if (tick % ticks_between_targets == 0) {
            truth.insert(truth.end(), {side / 2.0F, side / 2.0F, 2 * std::cos(tick * 0.24F),
                                       2 * std::sin(tick * 0.24F)});
            mean.insert(mean.end(), {side / 2.0F, side / 2.0F, 0, 0});
            for (int i = 0; i < 16; ++i) covariance.push_back(i % 5 == 0 ? 4 : 0);
        }
        const auto targets = static_cast<int>(truth.size() / 4);
        std::vector<float> readings;
        for (int i = 0; i < 2 * targets; ++i) {
            float* position = &truth[i / 2 * 4 + i % 2];
            position[0] += position[2];
            position[2] += 0.1F * noise(random);
            readings.push_back(*position + reading_error * noise(random));
        }

        if (kalman::step({targets}, mean, covariance, readings, motion, motion_noise, sensor,
                         sensor_noise, workspace) != FUSILE_OK)
            return 1;

        for (int i = 0; i < targets; ++i, ++estimates) {
            picture.mark(readings[2 * i], readings[2 * i + 1], '\xb0');
            picture.mark(mean[4 * i], mean[4 * i + 1], 0);
            squared_error += std::pow(mean[4 * i] - truth[4 * i], 2);
        }
    }
    std::printf("a reading is off by %.2f, and an estimate by %.2f\n", reading_error,
                std::sqrt(squared_error / estimates));
    if (picture.save(argv[1])) return 0;
    std::perror(argv[1]);
    return 1;
}
