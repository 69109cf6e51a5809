#include "runtime/openblas.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/os/cores.hpp"
#include "base/os/host.hpp"

namespace fusile::runtime {
namespace {

// The address space that OpenBLAS needs for its code, for one thread's buffer, and for one stack.
constexpr std::int64_t openblas_code_bytes = 64 << 20;
constexpr std::int64_t openblas_buffer_bytes = 129 << 20;
constexpr std::int64_t openblas_stack_bytes = 8 << 20;

// Counts the threads that OpenBLAS starts as it loads.
int count_openblas_threads() {
    for (const char* name : {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
        const int wanted = std::atoi(os::environment(name).value_or("").c_str());
        if (wanted > 0) return std::min(wanted, os::core_count()) - 1;
    }
    return os::core_count() - 1;
}

// The packages bring SciPy's build of it. Any other installation uses the system's.
os::Library load_openblas() {
    os::require_address_space(
        "OpenBLAS", openblas_code_bytes + openblas_buffer_bytes +
                        count_openblas_threads() * (openblas_buffer_bytes + openblas_stack_bytes));
    return os::Library(std::array<std::string, 2>{
        os::module_folder() / "bundled/libscipy_openblas.so", "libopenblas.so.0"});
}

class OpenBlasLibrary {
public:
    OpenBlasLibrary() {
        auto* const stop = reinterpret_cast<void (*)()>(library_.find("blas_thread_shutdown_"));
        os::stop_threads_before_forks(stop);
        // A fork that began during the load may be stopping the threads without a guard, and work
        // given to one of those would never be done. This waits for that, and the first call starts
        // them again.
        if (stop != nullptr) stop();
        if (os::is_address_space_limited()) wait_for_threads();
    }

    os::Library::Function function(const std::string& name) const {
        return library_.function((prefix_ + name).c_str());
    }

    // The thread count belongs to the whole program. So calls that overlap get the least that any
    // of them allows, and the program's own count is restored after the last.
    void enter(int callers, int threads_each) {
        const std::lock_guard lock(mutex_);
        if (limits_.empty()) programs_threads_ = threads_();
        if (os::is_address_space_limited()) reserve_buffers(callers_ + callers);
        callers_ += callers;
        limits_.push_back(threads_each);
        apply_limits();
    }

    void leave(int callers, int threads_each) {
        const std::lock_guard lock(mutex_);
        callers_ -= callers;
        limits_.erase(std::ranges::find(limits_, threads_each));
        apply_limits();
    }

private:
    void apply_limits() const {
        const int count = limits_.empty() ? programs_threads_ : std::ranges::min(limits_);
        // There may be no room for threads that it has not started yet.
        const bool lacks_room = count > programs_threads_ && os::is_address_space_limited();
        set_threads_(lacks_room ? programs_threads_ : count);
    }

    // Each OpenBLAS thread takes a buffer as it starts, which must not be one that was mapped for a
    // caller. A sum this long is shared among all the threads, so they have started when it
    // returns.
    void wait_for_threads() const {
        void (*axpy)(int size, double factor, const double* x, int x_stride, double* y,
                     int y_stride) = function("cblas_daxpy");
        const std::vector<double> x(1 << 15);
        std::vector<double> y(x.size());
        axpy(static_cast<int>(x.size()), 1, x.data(), 1, y.data(), 1);
    }

    // Makes OpenBLAS map the buffers that it lacks, by holding `count` of them at once. For a build
    // that hides its allocator, the room is checked again at each call.
    void reserve_buffers(int count) {
        if (count <= buffers_) return;
        // The other callers may be holding theirs.
        os::require_address_space("OpenBLAS",
                                  (count - buffers_ + callers_) * openblas_buffer_bytes);
        auto* const take = reinterpret_cast<void* (*)(int)>(library_.find("blas_memory_alloc"));
        auto* const give_back =
            reinterpret_cast<void (*)(void*)>(library_.find("blas_memory_free"));
        if (take == nullptr || give_back == nullptr) return;
        std::vector<void*> held(count);
        for (void*& buffer : held) buffer = take(0);
        for (void* buffer : held) give_back(buffer);
        buffers_ = count;
    }

    os::Library library_ = load_openblas();
    std::string prefix_ = library_.find("scipy_cblas_daxpy") != nullptr ? "scipy_" : "";
    int (*threads_)() = function("openblas_get_num_threads");
    void (*set_threads_)(int) = function("openblas_set_num_threads");

    os::Mutex mutex_;
    std::vector<int> limits_;  // on the threads of the calls under way
    int programs_threads_ = 1;
    int callers_ = 0;
    int buffers_ = 0;  // mapped for callers; OpenBLAS never unmaps one
};

OpenBlasLibrary& openblas() {
    static auto& loaded = *new OpenBlasLibrary;
    return loaded;
}

}  // namespace

os::Library::Function openblas_function(const std::string& name) {
    return openblas().function(name);
}

OpenBlasCalls::OpenBlasCalls(int callers, int threads_each)
    : callers_(callers), threads_each_(threads_each) {
    openblas().enter(callers_, threads_each_);
}

OpenBlasCalls::~OpenBlasCalls() { openblas().leave(callers_, threads_each_); }

}  // namespace fusile::runtime
