// The program's own CUDA streams. The pool that they share is also tested without a GPU.
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "base/os/library.hpp"
#include "compile/device_context.hpp"
#include "runtime/buffer.hpp"
#include "runtime/host_driver.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

/// Host memory, behind a stream that is busy when the test says so.
class StreamDriver final : public runtime::HostDriver {
public:
    StreamDriver() : HostDriver(context_of(Device("cpu")).target()) {}

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& /*binary*/) override {
        return nullptr;
    }
    NativeHandles native_handles() const override { return {nullptr, stream}; }
    bool is_idle() noexcept override { return !is_busy; }

    void* stream = this;
    bool is_busy = false;
};

class SharedPools : public ::testing::Test {
protected:
    static constexpr std::int64_t bytes = 1 << 20;

    /// The address that a buffer had.
    static void* use(runtime::Allocator& allocator) {
        return runtime::Buffer(allocator, bytes).memory().handle;
    }

    StreamDriver first_stream;
    StreamDriver second_stream;
    runtime::Allocator first{first_stream, "first"};
    runtime::Allocator second{second_stream, "second", &first};
};

TEST_F(SharedPools, PassOnABlockOnlyOnceItsStreamIsIdle) {
    void* const block = use(first);
    first_stream.is_busy = true;
    EXPECT_EQ(use(first), block);
    const runtime::Buffer other(second, bytes);
    EXPECT_NE(other.memory().handle, block);
    first_stream.is_busy = false;
    EXPECT_EQ(use(second), block);
}

TEST_F(SharedPools, KeepAnExportedBlockToItsStream) {
    const auto use_outside = [&] { return runtime::Buffer(first, bytes).export_memory().handle; };
    void* const block = use_outside();
    EXPECT_EQ(use_outside(), block);
    first_stream.stream = nullptr;
    EXPECT_NE(use(first), block);
    EXPECT_NE(use(second), block);
}

TEST_F(SharedPools, NeverReuseWhatUnknownStreamsReadAndKeepLittleOfIt) {
    const std::int64_t cached = stats().cached_bytes;
    reset_stats();
    for (int round = 0; round < 300; ++round) {
        runtime::Buffer buffer(first, bytes);
        buffer.export_memory();
        buffer.add_readers(runtime::Readers::other_streams);
    }
    EXPECT_EQ(stats().allocations, 300);
    EXPECT_LE(stats().cached_bytes - cached, runtime::MemoryPool::allowance + bytes);
}

TEST_F(SharedPools, HaveOneMemoryLimit) {
    const OptionsScope scope({.memory_limit = 2 * bytes});
    const runtime::Buffer held(first, bytes);
    use(first);
    first_stream.is_busy = true;
    const runtime::Buffer instead_of_the_cached(second, bytes);
    EXPECT_ERROR(use(second), MemoryError, "memory_limit");
}

std::vector<std::string> cuda_names() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) { return !name.starts_with("cuda"); });
    return names;
}

class Streams : public OnEveryDevice {
protected:
    struct Cuda {
        os::Library library{std::array<std::string, 1>{"libcuda.so.1"}};
        int (*set_context)(void*) = library.function("cuCtxSetCurrent");
        int (*synchronize_context)() = library.function("cuCtxSynchronize");
        int (*create)(void**, unsigned flags) = library.function("cuStreamCreate");
        int (*destroy)(void*) = library.function("cuStreamDestroy_v2");
        int (*synchronize)(void*) = library.function("cuStreamSynchronize");
        int (*query)(void*) = library.function("cuStreamQuery");
        int (*call_host)(void*, void (*)(void*), void*) = library.function("cuLaunchHostFunc");
        int (*copy)(void* to, const void* from, std::size_t,
                    void*) = library.function("cuMemcpyDtoDAsync_v2");
    };

    void SetUp() override {
        OnEveryDevice::SetUp();
        use_context();
    }

    void use_context() const { ASSERT_EQ(cuda.set_context(native_handles(device()).context), 0); }

    void* new_stream() const {
        constexpr unsigned non_blocking = 1;
        void* stream = nullptr;
        EXPECT_EQ(cuda.create(&stream, non_blocking), 0);
        return stream;
    }

    /// Holds back what is put on the stream next.
    void delay(void* stream) const {
        const auto sleep = [](void*) {
            std::this_thread::sleep_for(std::chrono::milliseconds(300));
        };
        EXPECT_EQ(cuda.call_host(stream, sleep, nullptr), 0);
    }

    const Cuda cuda;
};

TEST_P(Streams, OneForEachRequestLeaveNothingBehind) {
    constexpr std::int64_t size = 4 << 20;
    std::vector<void*> streams;  // kept, so that no handle comes twice
    std::set<std::string> names;
    int traces = 0;
    const auto largest = jit([&](const Tensor& x) {
        ++traces;
        return max(x);
    });
    for (int request = 0; request < 50; ++request) {
        if (request == 2) reset_stats();
        const Device own(GetParam(), {.stream = streams.emplace_back(new_stream())});
        names.insert(own.name());
        const Tensor x = full({size}, request, int32, own);
        eval(x);
        EXPECT_EQ(largest(x).item<int>(), request);
        synchronize(own);
    }
    EXPECT_EQ(names.size(), 1);
    EXPECT_EQ(traces, 1);
    EXPECT_EQ(stats().allocations, 0);
    EXPECT_EQ(stats().compiles + stats().disk_hits, 0);
    for (void* stream : streams) cuda.destroy(stream);
}

TEST_P(Streams, ThatAreInUseAreDevicesOfTheirOwnWithOnePool) {
    const std::array streams = {new_stream(), new_stream()};
    const Tensor x = arange(1 << 20, int32, Device(GetParam(), {.stream = streams[0]}));
    const Device other(GetParam(), {.stream = streams[1]});
    EXPECT_NE(x.device(), other);
    EXPECT_EQ(x.device(), Device(GetParam(), {.stream = streams[0]}));
    EXPECT_EQ(native_handles(x.device()).stream, streams[0]);

    eval(x + 1);
    synchronize(x.device());
    reset_stats();
    eval(arange(1 << 20, int32, other) + 1);
    EXPECT_EQ(stats().allocations, 0);
    for (void* stream : streams) cuda.destroy(stream);
    empty_cache();
    EXPECT_EQ(sum(arange(5)).item<int>(), 10);
}

TEST_P(Streams, PerThreadAreOrderedAmongTheThreads) {
    void* const per_thread = std::bit_cast<void*>(std::uintptr_t{2});
    const Device shared(GetParam(), {native_handles(device()).context, per_thread});
    const auto filled = [&](int value) { return full({1 << 20}, value, int32, shared); };
    for (const int value : {1, 2}) {  // the first round compiles, which would hide a race
        const Tensor x = filled(value);
        delay(per_thread);
        async_eval(x);
        std::jthread([&] { EXPECT_EQ(min(x).item<int>(), value); }).join();
    }
}

TEST_P(Streams, MayReadAnExportAfterItIsDropped) {
    constexpr std::int64_t size = 1 << 20;
    void* const side = new_stream();
    for (void* stream : {std::bit_cast<void*>(std::uintptr_t{1}), side}) {
        const Tensor copy = tensor(std::vector<int>(size, 9));
        {
            const Tensor x = tensor(std::vector<int>(size, 1));
            const void* source = data_pointer(x, stream);
            delay(stream);
            cuda.copy(const_cast<void*>(data_pointer(copy)), source, x.nbytes(), stream);
        }
        EXPECT_NE(cuda.query(stream), 0) << "dropping the tensor waited for the stream";
        const Tensor successor = tensor(std::vector<int>(size, 2));
        wait_for_stream(device(), stream);
        EXPECT_EQ(count_nonzero(copy != 1).item<int>(), 0);
    }
    cuda.destroy(side);
}

TEST_P(Streams, ASpoiltCaptureFallsBackToLaunches) {
    const std::jthread spoiler([&](const std::stop_token& token) {
        use_context();
        while (!token.stop_requested()) {
            cuda.synchronize_context();
            std::this_thread::sleep_for(std::chrono::microseconds(20));
        }
    });
    for (int round = 0; round < 20; ++round) {
        const auto step = jit([](const Tensor& x) { return sort(x) + sum(x); });
        for (int call = 0; call < 6; ++call) {
            EXPECT_THAT(step(tensor<int>({call, -1})).to_vector<std::int64_t>(),
                        ::testing::ElementsAre(call - 2, 2 * call - 1));
        }
    }
}

FUSILE_TEST_ON(Streams, cuda_names());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Streams);

}  // namespace
}  // namespace fusile::testing
