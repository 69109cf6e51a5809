// An existing CUDA program hands one step to Fusile. The step runs on the program's buffers and its
// stream, between two of its own kernels, with no copy and no synchronisation.
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include <cuda_runtime.h>

#include <fusile/fusile.hpp>

namespace fu = fusile;

constexpr int rows = 4096;
constexpr int columns = 1024;

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__global__ void produce(float* scores) {
    scores[blockIdx.x * columns + threadIdx.x] = sinf(blockIdx.x + 0.1F * threadIdx.x);
}

__global__ void consume(const float* chances, double* total) {
    atomicAdd(total, chances[blockIdx.x * columns + threadIdx.x]);
}

int main() try {
    cudaStream_t stream = nullptr;
    float* scores = nullptr;
    float* chances = nullptr;
    double* total = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc(&scores, sizeof(float) * rows * columns));
    check(cudaMalloc(&chances, sizeof(float) * rows * columns));
    check(cudaMalloc(&total, sizeof(double)));
    check(cudaMemsetAsync(total, 0, sizeof(double), stream));

    const fu::Device device("cuda", {.stream = stream});

    produce<<<rows, columns, 0, stream>>>(scores);
    const fu::Tensor x = fu::borrow(scores, {rows, columns}, device);
    fu::async_eval_into(fu::softmax(5 * fu::tanh(x)), chances);
    consume<<<rows, columns, 0, stream>>>(chances, total);

    double sum = 0;
    check(cudaMemcpyAsync(&sum, total, sizeof sum, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    const fu::Stats stats = fu::stats();
    std::printf(
        "%d rows of chances add up to %.3f; Fusile launched %ld kernel and allocated %ld buffers\n",
        rows, sum, stats.launches, stats.allocations);
    return std::fabs(sum - rows) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "inside_cuda: %s\n", error.what());
    return 1;
}
