#include "backends/cuda/queue.hpp"

namespace fusile::cuda {

Queue::Queue(Context context) : context_(context) {
    const ContextScope cuda(context_);
    Stream stream = nullptr;
    check(cuda->create_stream(&stream, non_blocking_stream), "create a stream");
    stream_ = stream;
}

Queue::Queue(Context context, Stream adopted) : context_(context), stream_(adopted) {
    const ContextScope cuda(context_);
    check(cuda->create_event(&end_of_work_, untimed_event), "create an event");
}

Queue::Turn::Turn(Queue& queue) : ContextScope(queue.context_), queue_(queue) {
    if (!queue.is_adopted()) return;
    lock_ = std::unique_lock(queue.mutex_);
    if (stream() != per_thread_stream) return;
    const ContextScope& cuda = *this;
    check(cuda->make_stream_wait(stream(), queue.end_of_work_, 0), "make a stream wait");
}

// Recording fails only where the work could not be started either, which has been reported.
Queue::Turn::~Turn() {
    if (lock_) (*this)->record_event(queue_.end_of_work_, stream());
}

void Queue::synchronize() {
    const ContextScope cuda(context_);
    if (stream() == per_thread_stream) check(finish(cuda));
    check(driver(cuda).wait());
}

Result Queue::finish(const ContextScope& cuda) const {
    return is_adopted() ? result_of(cuda->wait_for_event(end_of_work_), "finish its work")
                        : driver(cuda).wait();
}

bool Queue::is_idle() const noexcept {
    Code result = not_ready;
    release_in(context_, [&](const ContextScope& cuda) {
        result = is_adopted() ? cuda->query_event(end_of_work_) : cuda->query_stream(stream_);
    });
    return result == success;
}

// An equal handle may be a new stream at the address of one that was destroyed.
void Queue::move_to(Stream adopted) {
    const ContextScope cuda(context_);
    const std::lock_guard lock(mutex_);
    if (cuda->query_event(end_of_work_) != success)
        check(cuda->make_stream_wait(adopted, end_of_work_, 0), "make a stream wait");
    stream_ = adopted;
}

}  // namespace fusile::cuda
