#include "runtime/openblas.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/os/host.hpp"
#include "base/os/thread_pool.hpp"

namespace fusile::runtime {
namespace {

// The address space that OpenBLAS needs for its code, for one thread's buffer, and for one stack.
constexpr std::int64_t openblas_code_bytes = 64 << 20;
constexpr std::int64_t openblas_buffer_bytes = 129 << 20;
constexpr std::int64_t openblas_stack_bytes = 8 << 20;

struct OpenBlasState {
    os::Mutex mutex;
    const os::Library* library = nullptr;
    int callers = 0;
    int buffers = 0;  // mapped for callers; OpenBLAS never unmaps one
};

OpenBlasState openblas_state;

// Counts the threads that OpenBLAS starts as it loads.
int count_openblas_threads() {
    for (const char* name : {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
        const int wanted = std::atoi(os::environment(name).value_or("").c_str());
        if (wanted > 0) return std::min(wanted, os::thread_count()) - 1;
    }
    return os::thread_count() - 1;
}

// Each OpenBLAS thread takes a buffer as it starts, which must not be one that was mapped for a
// caller. A sum this long is shared among all the threads, so they have started when it returns.
void wait_for_openblas_threads(const os::Library& library) {
    void (*axpy)(int size, double factor, const double* x, int x_stride, double* y, int y_stride) =
        library.function("cblas_daxpy");
    const std::vector<double> x(1 << 15);
    std::vector<double> y(x.size());
    axpy(static_cast<int>(x.size()), 1, x.data(), 1, y.data(), 1);
}

os::Library load_openblas() {
    os::require_address_space(
        "OpenBLAS", openblas_code_bytes + openblas_buffer_bytes +
                        count_openblas_threads() * (openblas_buffer_bytes + openblas_stack_bytes));
    os::Library library(std::array<std::string, 1>{"libopenblas.so.0"});
    auto* const stop_threads = reinterpret_cast<void (*)()>(library.find("blas_thread_shutdown_"));
    os::stop_threads_before_forks(stop_threads);
    // A fork that began during the load may be stopping the threads without a guard, and work given
    // to one of those would never be done. This waits for that, and the first call starts them
    // again.
    if (stop_threads != nullptr) stop_threads();
    if (os::is_address_space_limited()) wait_for_openblas_threads(library);
    return library;
}

// Makes OpenBLAS map the buffers that it lacks, by holding `count` of them at once.
void map_openblas_buffers(const os::Library& library, int count) {
    auto* const take = reinterpret_cast<void* (*)(int)>(library.find("blas_memory_alloc"));
    auto* const give_back = reinterpret_cast<void (*)(void*)>(library.find("blas_memory_free"));
    if (take == nullptr || give_back == nullptr) return;
    std::vector<void*> held(count);
    for (void*& buffer : held) buffer = take(0);
    for (void* buffer : held) give_back(buffer);
}

}  // namespace

const os::Library& openblas() {
    const std::lock_guard lock(openblas_state.mutex);
    if (openblas_state.library == nullptr)
        openblas_state.library = new os::Library(load_openblas());
    return *openblas_state.library;
}

OpenBlasCalls::OpenBlasCalls(int threads) : threads_(threads) {
    const os::Library& library = openblas();
    const std::lock_guard lock(openblas_state.mutex);
    const int needed = openblas_state.callers + threads;
    if (needed > openblas_state.buffers && os::is_address_space_limited()) {
        // The other callers may be holding theirs.
        const int unmapped = needed - openblas_state.buffers + openblas_state.callers;
        os::require_address_space("OpenBLAS", unmapped * openblas_buffer_bytes);
        map_openblas_buffers(library, needed);
        openblas_state.buffers = needed;
    }
    openblas_state.callers = needed;
}

OpenBlasCalls::~OpenBlasCalls() {
    const std::lock_guard lock(openblas_state.mutex);
    openblas_state.callers -= threads_;
}

}  // namespace fusile::runtime
