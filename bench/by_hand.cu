#include "by_hand.hpp"

namespace bench {
namespace {

constexpr int group = 256;
constexpr int total_steps = 16;
constexpr int histogram_steps = 32;

int groups_for(int count, int steps) { return (count / 4 + group * steps - 1) / (group * steps); }

__global__ void saxpy(float a, const float4* __restrict__ xs, const float4* __restrict__ ys,
                      float4* __restrict__ result, int count) {
    const int i = blockIdx.x * group + threadIdx.x;
    if (i >= count) return;
    const float4 x = xs[i];
    const float4 y = ys[i];
    result[i] = {a * x.x + y.x, a * x.y + y.y, a * x.z + y.z, a * x.w + y.w};
}

__global__ void total(const float4* __restrict__ values, float* sum, int count) {
    __shared__ float parts[group / 32];
    float4 own = {};
#pragma unroll 4
    for (int step = 0; step < total_steps; ++step) {
        const int i = (blockIdx.x * total_steps + step) * group + threadIdx.x;
        if (i >= count) continue;
        const float4 x = values[i];
        own = {own.x + x.x, own.y + x.y, own.z + x.z, own.w + x.w};
    }
    float part = own.x + own.y + own.z + own.w;
    for (int bit = 1; bit < 32; bit *= 2) part += __shfl_xor_sync(~0U, part, bit);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = part;
    __syncthreads();
    if (threadIdx.x != 0) return;
    float all = 0;
    for (const float each : parts) all += each;
    atomicAdd(sum, all);
}

__global__ void histogram(const uint4* __restrict__ keys, unsigned* bins, int count) {
    __shared__ unsigned counts[group];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int step = 0; step < histogram_steps; ++step) {
        const int i = (blockIdx.x * histogram_steps + step) * group + threadIdx.x;
        if (i >= count) continue;
        const uint4 some = keys[i];
        atomicAdd(&counts[some.x], 1);
        atomicAdd(&counts[some.y], 1);
        atomicAdd(&counts[some.z], 1);
        atomicAdd(&counts[some.w], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

}  // namespace

void saxpy_by_hand(float a, const float* x, const float* y, float* result, int count) {
    saxpy<<<groups_for(count, 1), group>>>(a, reinterpret_cast<const float4*>(x), reinterpret_cast<const float4*>(y),
                                           reinterpret_cast<float4*>(result), count / 4);
}

void total_by_hand(const float* x, float* sum, int count) {
    cudaMemsetAsync(sum, 0, sizeof *sum);
    total<<<groups_for(count, total_steps), group>>>(reinterpret_cast<const float4*>(x), sum, count / 4);
}

void histogram_by_hand(const unsigned* keys, unsigned* bins, int count) {
    cudaMemsetAsync(bins, 0, group * sizeof *bins);
    histogram<<<groups_for(count, histogram_steps), group>>>(reinterpret_cast<const uint4*>(keys), bins, count / 4);
}

}  // namespace bench
