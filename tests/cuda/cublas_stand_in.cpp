// A libcublasLt for the stand-in driver. A product becomes two commands, which carry its addresses
// and its sizes into the digest.

#include <array>

#include "runtime/cuda/api.hpp"
#include "stand_in.hpp"

namespace {

using fusile::cuda::Stream;

struct Layout {
    std::uint64_t rows;
    std::uint64_t columns;
};

struct Heuristic {
    std::array<std::uint64_t, 8> algorithm;
    std::size_t workspace_bytes;
};

constexpr std::size_t workspace_bytes = 4096;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {

int cuMemsetD8Async(void* address, unsigned char, std::size_t bytes, Stream);
int cuMemcpyDtoDAsync_v2(void* to, void* from, std::size_t bytes, Stream);

int cublasLtCreate(void** handle) {
    *handle = &cuda_stand_in();
    return 0;
}

int cublasLtMatrixLayoutInit_internal(Layout* layout, std::size_t, int, std::uint64_t rows,
                                      std::uint64_t columns, std::int64_t) {
    *layout = {rows, columns};
    return 0;
}

// The algorithm says how many columns it was found for.
int cublasLtMatmulAlgoGetHeuristic(void*, void*, Layout*, Layout*, Layout*, Layout* result, void*,
                                   int, Heuristic* best, int* found) {
    *best = {{result->columns}, workspace_bytes};
    *found = 1;
    ++cuda_stand_in().searches;
    return 0;
}

// It takes none that was found for a multiple of 7.
int cublasLtMatmulAlgoCheck(void*, void*, Layout*, Layout*, Layout*, Layout*,
                            const std::uint64_t* algorithm, Heuristic* verdict) {
    verdict->workspace_bytes = workspace_bytes;
    return *algorithm % 7 == 0 ? 1 : 0;
}

int cublasLtMatmul(void*, void*, const void*, void* a, Layout* a_layout, void* b, Layout*,
                   const void*, void*, Layout*, void* d, Layout* d_layout, const void*,
                   void* workspace, std::size_t room, Stream stream) {
    if (workspace == nullptr || room < workspace_bytes) return 1;
    cuda_stand_in().last_product_elements = d_layout->rows * d_layout->columns;
    return cuMemsetD8Async(a, 0, a_layout->rows * a_layout->columns, stream) |
           cuMemcpyDtoDAsync_v2(d, b, d_layout->rows * d_layout->columns, stream);
}

const char* cublasLtGetStatusString(int) { return "the stand-in refuses it"; }

// The rest only have to be there.
int cublasLtDestroy() { return 0; }
int cublasLtMatmulDescInit_internal() { return 0; }
int cublasLtMatmulDescSetAttribute() { return 0; }
int cublasLtMatrixLayoutSetAttribute() { return 0; }
int cublasLtMatmulPreferenceInit_internal() { return 0; }
int cublasLtMatmulPreferenceSetAttribute() { return 0; }
}
// NOLINTEND(readability-identifier-naming)
