// Times a compiled chain of seven 4 x 4 products, and a Kalman step, beside Eigen's on one thread.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include <Eigen/Dense>
#include <compiled_matmul.hpp>
#include <kalman.hpp>

#include "kalman/model.hpp"

namespace {

namespace fu = fusile;
template <int rows, int columns>
using MatrixOf = Eigen::Matrix<float, rows, columns, Eigen::RowMajor>;
using Matrix = MatrixOf<4, 4>;
constexpr int link_count = 8;

// Like the compiled graph, it is a call that reads and writes memory.
[[gnu::noinline]] void chain_by_eigen(const float* links, float* pose) {
    Matrix product = Matrix::Map(links);
    for (int link = 1; link < link_count; ++link)
        product *= Matrix::Map(links + link * product.size());
    Matrix::Map(pose) = product;
}

[[gnu::noinline]] void kalman_by_eigen(int targets, float* means, float* covariances,
                                       const float* readings, const Matrix& motion,
                                       const Matrix& motion_noise, const MatrixOf<2, 4>& sensor,
                                       const MatrixOf<2, 2>& sensor_noise) {
    for (int i = 0; i < targets; ++i) {
        auto mean = Eigen::Vector4f::Map(means + 4 * i);
        auto covariance = Matrix::Map(covariances + 16 * i);
        const Eigen::Vector4f predicted = motion * mean;
        const Matrix spread = motion * covariance * motion.transpose() + motion_noise;
        const MatrixOf<2, 4> shared = sensor * spread;
        const MatrixOf<2, 2> innovation = shared * sensor.transpose() + sensor_noise;
        const Eigen::Matrix<float, 4, 2> gain = (innovation.inverse() * shared).transpose();
        mean = predicted + gain * (Eigen::Vector2f::Map(readings + 2 * i) - sensor * predicted);
        covariance = spread - gain * shared;
    }
}

template <class Call>
double nanoseconds_of(const Call& call, int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) {
        call();
        asm volatile("" ::: "memory");
    }
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
               .count() /
           calls;
}

double median_of(std::vector<double> times) {
    std::ranges::sort(times);
    return times[times.size() / 2];
}

void compare(const char* name, const auto& by_fusile, const auto& by_eigen, int calls) {
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int round = 0; round < 15; ++round) {
        ours.push_back(nanoseconds_of(by_fusile, calls));
        theirs.push_back(nanoseconds_of(by_eigen, calls));
    }
    std::printf("%-18s %10.1f ns, Eigen %.1f ns: %.2f of its speed\n", name, median_of(ours),
                median_of(theirs), median_of(theirs) / median_of(ours));
}

bool time_chain() {
    fu::Array<float, link_count, 4, 4> links;
    fu::Array<float, 4, 4> pose;
    fu::Workspace<compiled_matmul::chain_workspace_bytes> workspace;
    Matrix expected;
    Eigen::VectorXf::Map(links.data(), std::ssize(links)).setRandom();
    const auto by_fusile = [&] { compiled_matmul::chain(links, pose, workspace); };
    const auto by_eigen = [&] { chain_by_eigen(links.data(), expected.data()); };

    by_fusile();
    by_eigen();
    if (!expected.isApprox(Matrix::Map(pose.data()))) return false;
    compare("chain_4x4", by_fusile, by_eigen, 100'000);
    return true;
}

bool time_kalman(const char* name, int targets) {
    using namespace kalman_model;
    static fu::Workspace<kalman::step_workspace_bytes> workspace;
    const Eigen::VectorXf readings = Eigen::VectorXf::Random(2 * targets);
    std::array<Eigen::VectorXf, 2> means;
    std::array<Eigen::VectorXf, 2> covariances;
    means.fill(Eigen::VectorXf::Random(4 * targets));
    covariances.fill(Eigen::VectorXf::Zero(16 * targets));
    const auto span = [](auto& x) {
        return fu::Span(x.data(), static_cast<std::size_t>(x.size()));
    };
    const auto by_fusile = [&] {
        kalman::step({targets}, span(means[0]), span(covariances[0]), span(readings), motion,
                     motion_noise, sensor, sensor_noise, workspace);
    };
    const Matrix a = Matrix::Map(motion.data());
    const Matrix q = Matrix::Map(motion_noise.data());
    const MatrixOf<2, 4> h = MatrixOf<2, 4>::Map(sensor.data());
    const MatrixOf<2, 2> r = MatrixOf<2, 2>::Map(sensor_noise.data());
    const auto by_eigen = [&] {
        kalman_by_eigen(targets, means[1].data(), covariances[1].data(), readings.data(), a, q, h,
                        r);
    };

    for (int step = 0; step < 20; ++step) {
        by_fusile();
        by_eigen();
    }
    if (!means[0].isApprox(means[1], 1e-4F) || !covariances[0].isApprox(covariances[1], 1e-4F))
        return false;
    compare(name, by_fusile, by_eigen, 100'000 / targets);
    return true;
}

}  // namespace

int main() {
    if (time_chain() && time_kalman("kalman_1", 1) && time_kalman("kalman_1000", 1000)) return 0;
    std::fprintf(stderr, "bench_small_products: Fusile and Eigen disagree\n");
    return 1;
}
