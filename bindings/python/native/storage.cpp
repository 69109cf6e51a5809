#include "storage.hpp"

#include <fusile/error.hpp>

#include "native.hpp"
#include "scope.hpp"

namespace fusile::python {

Storage::Storage(Tensor tensor) : tensor_(std::move(tensor)), birth_(Scope::count()) {}

Storage::Storage(Tensor owner, detail::SharedMemory memory)
    : Storage(detail::placeholder(memory.dtype, memory.shape, memory.device)) {
    memory_ = std::move(memory);
    sharers_ = foreign_owner_ = std::make_shared<const Tensor>(std::move(owner));
}

const detail::SharedMemory* Storage::shared_memory() const {
    return sharers_.expired() ? nullptr : &*memory_;
}

Storage::Lock Storage::lock() {
    Lock held = try_lock();
    if (!held) {
        const nb::gil_scoped_release unlocked;
        held.lock();
    }
    return held;
}

Tensor Storage::read(const View* view, detail::SharedReads* reads) {
    if (is_lent_) {
        const Lock held = lock();
        if (is_lent_) throw ValueError("an array is read in the midst of a call that updates it");
    }
    if (const auto alive = sharers_.lock()) {
        const detail::SharedMemory memory = *memory_;
        const Inside inside;
        const Tensor whole = memory.start_reading();
        const Tensor live = view != nullptr ? view->read(whole) : whole;
        if (reads != nullptr) return reads->add(memory, live, alive);
        detail::SharedReads own;
        Tensor values = own.add(memory, live, alive);
        own.settle({});
        return values;
    }
    end_sharing();
    if (view == nullptr) return tensor_;
    if (const auto kept = views_.find(view->id); kept != views_.end()) return kept->second;
    const std::uint64_t version = version_;
    Tensor values = inside([&, base = tensor_] { return view->read(base); });
    if (version == version_) remember(*view, values);
    return values;
}

void Storage::write(const View* view, Tensor values) {
    const Lock held = lock();
    if (const auto alive = sharers_.lock()) {
        ++version_;
        const Inside inside;
        const View whole = View::whole(shape());
        if (view == nullptr) view = &whole;
        // A lens changes a part of its source, which is then written whole.
        for (; view->lens; view = &view->lens->source) {
            const Tensor source = view->lens->source.read(memory_->start_reading());
            values = detail::in_own_buffer(view->write_to_source(source, values));
        }
        if (view->chain)
            throw ValueError("memory that is shared is written at a symbolic position");
        return memory_->write(view->layout, values);
    }
    end_sharing();
    if (view != nullptr) {
        views_ = {};
        values = inside([&] { return view->write(tensor_, values); });
    }
    replace(std::move(values));
}

std::shared_ptr<const Tensor> Storage::share() {
    const Lock held = lock();
    if (auto alive = sharers_.lock()) return alive;
    end_sharing();
    Tensor values = tensor_;
    lend();
    try {
        memory_ = inside([&] {
            values = detail::in_own_buffer(values);
            return detail::SharedMemory::of(values);
        });
    } catch (...) {
        replace(std::move(values));
        throw;
    }
    replace(values);
    auto alive = std::make_shared<const Tensor>(std::move(values));
    sharers_ = alive;
    return alive;
}

void Storage::lend() {
    replace(detail::placeholder(dtype(), shape(), device()));
    is_lent_ = true;
}

// The last export is gone, but on a GPU its holder's writes may still be under way.
void Storage::end_sharing() {
    if (memory_) std::exchange(memory_, {})->wait_for_others();
}

void Storage::replace(Tensor tensor) {
    // Freeing the old values may run Python, which must find the new ones.
    const Tensor old = std::exchange(tensor_, std::move(tensor));
    const auto old_views = std::exchange(views_, {});
    is_lent_ = false;
    ++version_;
}

}  // namespace fusile::python
