#pragma once

#include <atomic>
#include <mutex>

#include "backends/cuda/context.hpp"

namespace fusile::cuda {

/// Where a device's work goes, in order. It lasts as long as the process. Thread-safe.
///
/// A stream that was adopted from the program may be destroyed while its work is pending, and
/// `cudaStreamPerThread` is another stream on each thread. So an event marks the end of the work on
/// such a stream, and stands in for it wherever the program has not asked for more work.
class Queue {
public:
    /// On a new stream.
    explicit Queue(Context context);
    Queue(Context context, Stream adopted);
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;

    /// What is put on `stream()` while this lives comes after all the queue's earlier work.
    class Turn : public ContextScope {
    public:
        explicit Turn(Queue& queue);
        ~Turn();
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;

        Stream stream() const { return queue_.stream_; }
        Driver driver() const { return queue_.driver(*this); }

    private:
        Queue& queue_;
        std::unique_lock<std::mutex> lock_;
    };

    Context context() const { return context_; }
    Stream stream() const { return stream_; }
    /// Outside a turn, it serves only for what does not use the stream.
    Driver driver(const ContextScope& cuda) const { return {*cuda, context_, stream_}; }
    bool is_adopted() const { return end_of_work_ != nullptr; }

    /// Waits for the queue's work, and for the program's own on the stream.
    void synchronize();
    /// These two concern only the queue's work, and do not need an adopted stream to exist.
    Result finish(const ContextScope& cuda) const;
    bool is_idle() const noexcept;

    /// Goes on in another of the program's streams, after the work so far.
    void move_to(Stream adopted);

private:
    Context context_;
    std::atomic<Stream> stream_ = nullptr;
    Event end_of_work_ = nullptr;
    std::mutex mutex_;  // a child never takes it, so it need not hold a fork back
};

}  // namespace fusile::cuda
