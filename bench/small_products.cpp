// Times a compiled chain of seven 4 x 4 products beside Eigen's, on one thread.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include <Eigen/Core>
#include <compiled_matmul.hpp>

namespace {

namespace fu = fusile;
using Matrix = Eigen::Matrix<float, 4, 4, Eigen::RowMajor>;
constexpr int link_count = 8;

// Like the compiled graph, it is a call that reads and writes memory.
[[gnu::noinline]] void chain_by_eigen(const float* links, float* pose) {
    Matrix product = Matrix::Map(links);
    for (int link = 1; link < link_count; ++link)
        product *= Matrix::Map(links + link * product.size());
    Matrix::Map(pose) = product;
}

template <class Call>
double nanoseconds_of(const Call& call) {
    constexpr int calls = 100'000;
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

}  // namespace

int main() {
    fu::Array<float, link_count, 4, 4> links;
    fu::Array<float, 4, 4> pose;
    fu::Workspace<compiled_matmul::chain_workspace_bytes> workspace;
    Matrix expected;
    Eigen::VectorXf::Map(links.data(), std::ssize(links)).setRandom();
    const auto by_fusile = [&] { compiled_matmul::chain(links, pose, workspace); };
    const auto by_eigen = [&] { chain_by_eigen(links.data(), expected.data()); };

    by_fusile();
    by_eigen();
    if (!expected.isApprox(Matrix::Map(pose.data()))) {
        std::fprintf(stderr, "bench_small_products: Fusile and Eigen disagree\n");
        return 1;
    }
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int round = 0; round < 15; ++round) {
        ours.push_back(nanoseconds_of(by_fusile));
        theirs.push_back(nanoseconds_of(by_eigen));
    }
    std::printf("%-18s %10.1f ns, Eigen %.1f ns: %.2f of its speed\n", "chain_4x4", median_of(ours),
                median_of(theirs), median_of(theirs) / median_of(ours));
}
