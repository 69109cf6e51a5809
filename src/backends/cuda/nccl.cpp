#include "backends/cuda/nccl.hpp"

#include <array>
#include <functional>

#include "base/os/library.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

// Each function returns 0 for success.
struct Nccl {
    struct Ticket {
        std::array<char, 128> bytes;
    };
    enum Type : int { bytes = 1, words = 3, long_words = 5, floats = 7, doubles = 8 };

    static constexpr int sum = 0;
    static constexpr int invalid_usage = 5;

    /// The int is the operation, or the root.
    using Collective = int(const void* sent, void* received, std::size_t count, Type, int,
                           void* communicator, Stream);

    os::Library library{toolkit_library("libnccl", {2})};
    const char* (*status_text)(int) = library.function("ncclGetErrorString");
    int (*new_ticket)(Ticket*) = library.function("ncclGetUniqueId");
    int (*join)(void** communicator, int size, Ticket,
                int rank) = library.function("ncclCommInitRank");
    Collective* all_reduce = library.function("ncclAllReduce");
    Collective* reduce_scatter = library.function("ncclReduceScatter");
    Collective* broadcast = library.function("ncclBroadcast");
    int (*all_gather)(const void* sent, void* received, std::size_t count, Type, void* communicator,
                      Stream) = library.function("ncclAllGather");

    void check(int status, const char* what) const {
        if (status == 0) return;
        fail<CollectiveError>("NCCL could not {}: {}{}", what, status_text(status),
                              status == invalid_usage
                                  ? "; give each rank a GPU of its own, by dist::local_rank, or "
                                    "turn the option vendor_libraries off to go through the host"
                                  : "");
    }
};

// Integers are sent as unsigned, so that their sums wrap.
Nccl::Type summed_type(DType dtype) {
    if (is_float(dtype)) return dtype == float32 ? Nccl::floats : Nccl::doubles;
    return itemsize(dtype) == 4 ? Nccl::words : Nccl::long_words;
}

class StreamTransfer final : public runtime::PendingTransfer {
public:
    explicit StreamTransfer(Queue& queue) : queue_(queue) {
        const ContextScope cuda(queue.context());
        check(cuda->create_event(&event_, untimed_event), "create an event");
    }
    // After a failure too, the queue must not reuse memory that is still in transfer.
    ~StreamTransfer() override {
        release_in(queue_.context(), [&](const ContextScope& cuda) {
            if (!is_finished_) cuda->make_stream_wait(Queue::Turn(queue_).stream(), event_, 0);
            cuda->destroy_event(event_);
        });
    }
    StreamTransfer(const StreamTransfer&) = delete;
    StreamTransfer& operator=(const StreamTransfer&) = delete;

    /// Calls `start`, which puts work on `side`, after the queue's work so far.
    void branch_off(Stream side, const std::function<void()>& start) {
        const Queue::Turn cuda(queue_);
        check(cuda->record_event(event_, cuda.stream()), "record an event");
        check(cuda->make_stream_wait(side, event_, 0), "make a stream wait");
        start();
        check(cuda->record_event(event_, side), "record an event");
    }

    void finish() override {
        const Queue::Turn cuda(queue_);
        check(cuda->make_stream_wait(cuda.stream(), event_, 0), "make a stream wait");
        is_finished_ = true;
    }

private:
    Queue& queue_;
    Event event_ = nullptr;
    bool is_finished_ = false;
};

// Its communicator stays open to the end of the process, as the device does.
class NcclChannel final : public runtime::DeviceChannel {
public:
    NcclChannel(Queue& queue, runtime::Transport& host) : queue_(queue) {
        const runtime::Place place = host.place();
        const ContextScope cuda(queue_.context());
        Nccl::Ticket ticket{};
        if (place.rank == 0) nccl_.check(nccl_.new_ticket(&ticket), "start");
        host.run({Exchange::broadcast, uint8, sizeof ticket}, &ticket, &ticket);
        nccl_.check(nccl_.join(&communicator_, place.size, ticket, place.rank), "join the ranks");
        // Otherwise a transfer would queue behind the kernels that fill the GPU. CUDA clamps this.
        constexpr int highest_priority = -100;
        check(cuda->create_urgent_stream(&side_, non_blocking_stream, highest_priority),
              "create a stream");
        // The others may need what this device has yet to send when the process exits.
        os::finish_before(os::Teardown::by_handler,
                          [&queue] { queue.finish(ContextScope(queue.context())); });
        os::close_before_exit_handlers(os::Teardown::by_handler);
    }

    void run(const runtime::Transfer& transfer, const void* sent, void* received) override {
        const Queue::Turn cuda(queue_);
        nccl_.check(enqueue(transfer, sent, received, cuda.stream()), "exchange tensors");
    }

    std::unique_ptr<runtime::PendingTransfer> start(const runtime::Transfer& transfer,
                                                    const void* sent, void* received) override {
        auto pending = std::make_unique<StreamTransfer>(queue_);
        pending->branch_off(side_, [&] {
            nccl_.check(enqueue(transfer, sent, received, side_), "exchange tensors");
        });
        return pending;
    }

private:
    int enqueue(const runtime::Transfer& transfer, const void* sent, void* received,
                Stream stream) const {
        const auto [kind, dtype, count, root] = transfer;
        const std::int64_t bytes = count * bytes_of(dtype);
        if (kind == Exchange::gather)
            return nccl_.all_gather(sent, received, bytes, Nccl::bytes, communicator_, stream);
        if (kind == Exchange::broadcast)
            return nccl_.broadcast(sent, received, bytes, Nccl::bytes, root, communicator_, stream);
        return (kind == Exchange::sum ? nccl_.all_reduce : nccl_.reduce_scatter)(
            sent, received, count, summed_type(dtype), Nccl::sum, communicator_, stream);
    }

    const Nccl& nccl_ = *os::if_installed<Nccl>();
    Queue& queue_;
    void* communicator_ = nullptr;
    Stream side_ = nullptr;  // for transfers that overlap the queue's work
};

}  // namespace

bool has_nccl() { return os::if_installed<Nccl>() != nullptr; }

std::unique_ptr<runtime::DeviceChannel> open_nccl(Queue& queue, runtime::Transport& host) {
    return std::make_unique<NcclChannel>(queue, host);
}

}  // namespace fusile::cuda
