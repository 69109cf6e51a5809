#include "runtime/buffer.hpp"

#include <utility>

#include "base/types/counters.hpp"
#include "base/types/error.hpp"

namespace fusile::runtime {

Buffer::Buffer(Allocator& allocator, std::int64_t bytes, BlockFit fit)
    : allocator_(allocator),
      block_(allocator.take(bytes, fit)),
      bytes_(bytes),
      ownership_(Ownership::owned) {
    counters().add_live_bytes(bytes);
}

Buffer::Buffer(Allocator& allocator, Memory memory, std::function<void()> release)
    : allocator_(allocator),
      block_(memory),
      bytes_(memory.bytes),
      ownership_(Ownership::borrowed),
      release_(std::move(release)) {
    if (release_) counters().borrowed_bytes += bytes_;
}

Buffer::~Buffer() {
    const bool is_in_order =
        readers_ == Readers::own_stream ||
        (readers_ == Readers::default_stream && driver().follow_default_stream());
    if (ownership_ != Ownership::borrowed) {
        const Reuse reuse = ownership_ == Ownership::owned ? Reuse::by_any : Reuse::by_same_stream;
        allocator_.give_back(block_, is_in_order ? reuse : Reuse::never);
        counters().add_live_bytes(-bytes_);
    } else if (release_) {
        counters().borrowed_bytes -= bytes_;
        release_();
    }
}

void Buffer::require_unpoisoned() const {
    if (!is_poisoned_) return;
    throw DeviceError("a tensor has lost its values: an earlier error ended its update in place");
}

Memory Buffer::export_memory() {
    Ownership expected = Ownership::owned;
    ownership_.compare_exchange_strong(expected, Ownership::exported);
    return memory();
}

void Buffer::add_readers(Readers readers) {
    Readers known = readers_;
    while (known < readers && !readers_.compare_exchange_weak(known, readers)) {
    }
}

}  // namespace fusile::runtime
