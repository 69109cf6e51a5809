#include "backends/webgpu/driver.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "backends/webgpu/queue.hpp"
#include "base/os/host.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"

namespace fusile::webgpu {
namespace {

// Left to the host, for the rest of the process and for the driver's own blocks.
constexpr std::int64_t host_reserve_bytes = 256 << 20;
// Asking the system how much it has left costs more than a small buffer does.
constexpr std::int64_t bytes_between_looks = 16 << 20;

// A Memory's handle points into an array of buffers, its pages, which ends with null.
void** pages_of(Memory memory) { return static_cast<void**>(memory.handle); }

// The page that the handle points to, as the runtime's driver takes it.
Memory first_page(Memory memory, std::int64_t page_bytes) {
    return {*pages_of(memory), std::min(memory.bytes, page_bytes)};
}

void release_pages(void** pages) noexcept {
    library().if_usable([&] {
        for (void** page = pages; *page != nullptr; ++page) WatchedDriver::free(*page);
    });
    delete[] pages;
}

class WebGpuKernel final : public runtime::LoadedKernel {
public:
    WebGpuKernel(const Gpu& gpu, Queue& queue, const runtime::KernelBinary& binary,
                 std::int64_t page_bytes)
        : queue_(queue), page_bytes_(page_bytes) {
        const os::ExitGuard guard = library().enter();
        gpu.require_usable();
        if (queue.shared_driver().load(code_of(binary), kernel_)) return;
        const std::string log = Gpu::take_error();
        gpu.require_usable();
        fail<CompileError>("WebGPU could not compile {}:\n{}", binary.entry, log);
    }
    ~WebGpuKernel() override {
        library().if_usable([&] { WatchedDriver::unload(kernel_); });
    }
    WebGpuKernel(const WebGpuKernel&) = delete;
    WebGpuKernel& operator=(const WebGpuKernel&) = delete;

    void launch(const Launch& launch) const override {
        std::array<Memory, runtime::max_gpu_buffers> buffers;
        std::ranges::transform(launch.buffers, buffers.begin(),
                               [&](Memory x) { return first_page(x, page_bytes_); });
        Launch bound = launch;
        bound.buffers = std::span(buffers).first(launch.buffers.size());
        queue_.with_driver([&](WatchedDriver& driver) { return driver.launch(kernel_, bound); });
    }

private:
    Queue& queue_;
    std::int64_t page_bytes_;
    Kernel kernel_;
};

class WebGpuMarker final : public runtime::Marker {
public:
    explicit WebGpuMarker(Queue& queue) : queue_(queue), submissions_(queue.submit_all()) {}

    bool is_reached() const override { return queue_.has_finished(submissions_); }
    // wgpu can wait only for all the work, not for a part of it.
    void wait() const override {
        if (!is_reached()) queue_.synchronize();
    }

private:
    Queue& queue_;
    std::int64_t submissions_;
};

class WebGpuDriver final : public runtime::Driver {
public:
    WebGpuDriver(const Adapter& adapter, const WGPULimits& limits,
                 std::span<const WGPUFeatureName> features, Target target)
        : target_(std::move(target)),
          gpu_(adapter.handle.get(), limits, features),
          queue_(gpu_, limits, adapter.type == WGPUAdapterType_CPU),
          has_own_memory_(adapter.type == WGPUAdapterType_DiscreteGPU) {
        os::finish_before(os::Teardown::early, [this] { queue_.synchronize(); });
    }

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        const os::ExitGuard guard = library().enter();
        if (void* buffer = create_pages(bytes)) return buffer;
        queue_.synchronize();  // freed buffers last as long as the work that uses them
        return create_pages(bytes);
    }
    void free(Memory memory) noexcept override {
        release_pages(pages_of(memory));
        allocated_bytes_ -= memory.bytes;
    }
    Memory page_of(Memory memory, int page) const override {
        return {pages_of(memory) + page,
                std::min(memory.bytes - page * page_bytes(), page_bytes())};
    }

    void upload(Memory destination, const void* source) override {
        for_each_page(destination, [&](WatchedDriver& driver, Memory page, int number) {
            return driver.upload(page,
                                 static_cast<const std::byte*>(source) + number * page_bytes());
        });
    }
    void download(void* destination, Memory source) override {
        for_each_page(source, [&](WatchedDriver& driver, Memory page, int number) {
            return driver.download(static_cast<std::byte*>(destination) + number * page_bytes(),
                                   page);
        });
    }
    void clear(Memory memory) override {
        for_each_page(memory, [](WatchedDriver& driver, Memory page, int /*number*/) {
            return driver.clear(page);
        });
    }
    void copy(Memory destination, Memory source) override {
        for_each_page(source, [&](WatchedDriver& driver, Memory page, int number) {
            return driver.copy({pages_of(destination)[number], page.bytes}, page);
        });
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<WebGpuKernel>(gpu_, queue_, binary, page_bytes());
    }

    void flush() override { queue_.flush(); }
    std::unique_ptr<runtime::Marker> mark() override {
        return std::make_unique<WebGpuMarker>(queue_);
    }
    void synchronize() override { queue_.synchronize(); }

private:
    std::int64_t page_bytes() const { return target_.max_buffer_bytes; }

    template <class Use>
    void for_each_page(Memory memory, const Use& use) {
        for (int number = 0; number * page_bytes() < memory.bytes; ++number) {
            const Memory page = first_page(page_of(memory, number), page_bytes());
            queue_.with_driver([&](WatchedDriver& driver) { return use(driver, page, number); });
        }
    }

    // wgpu reports no lack of memory: when the adapter's own is full, it goes on into the host's
    // until the system kills the process. Memory that is shared with the host counts as available
    // until it is written, so its total is bounded too.
    bool has_room_for(std::int64_t bytes) const {
        const std::int64_t held = allocated_bytes_;
        if ((held + bytes) / bytes_between_looks == held / bytes_between_looks) return true;
        return bytes + host_reserve_bytes <= os::available_memory_bytes() &&
               (has_own_memory_ || held + bytes + host_reserve_bytes <= os::memory_bytes());
    }

    // Null if there is no room.
    void* create_pages(std::int64_t bytes) {
        gpu_.require_usable();
        if (!has_room_for(bytes)) return nullptr;
        const std::int64_t count = ceil_div(bytes, page_bytes());
        Owned<void**, release_pages> pages(new void* [count + 1] {});
        for (std::int64_t page = 0; page < count; ++page) {
            const Result result = queue_.shared_driver().allocate(
                std::min(bytes - page * page_bytes(), page_bytes()), pages.get()[page]);
            if (result.status == FUSILE_MEMORY_ERROR) {
                Gpu::take_error();
                return nullptr;
            }
            gpu_.check(result);
        }
        allocated_bytes_ += bytes;
        return pages.release();
    }

    Target target_;
    Gpu gpu_;
    Queue queue_;
    bool has_own_memory_;
    std::atomic<std::int64_t> allocated_bytes_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(const Adapter& adapter, const WGPULimits& limits,
                                             std::span<const WGPUFeatureName> features,
                                             Target target) {
    return std::make_unique<WebGpuDriver>(adapter, limits, features, std::move(target));
}

}  // namespace fusile::webgpu
