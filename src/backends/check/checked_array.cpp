#include "backends/check/checked_array.hpp"

#include <cstring>
#include <limits>

#include "base/types/shape.hpp"

namespace fusile::check {
namespace {

constexpr int several = -1;  // as an invocation: more than one has read
constexpr std::int64_t several_groups = std::numeric_limits<std::int64_t>::max();

bool is_unordered(Accessor earlier, Accessor now) {
    if (earlier.group < 0 || earlier.grid_barriers_passed != now.grid_barriers_passed) return false;
    return earlier.group != now.group ||
           (earlier.invocation != now.invocation && earlier.barriers_passed == now.barriers_passed);
}

}  // namespace

CheckedArray::CheckedArray(const ir::Array& array, runtime::Memory memory)
    : data_(static_cast<std::byte*>(memory.handle)),
      element_bytes_(bytes_of(array.dtype)),
      length_(
          ceil_div(memory.bytes, element_bytes_)),  // packed elements may not fill the last word
      space_(array.space),
      history_(space_ == ir::Space::input || space_ == ir::Space::local ? 0 : length_) {}

std::optional<Fault> CheckedArray::admit(std::int64_t index, Access access, Accessor who) {
    if (!in_flight_.empty() && in_flight_[index])
        return Fault{"an access of what a copy or a product is still writing (wait for it first)"};
    if (history_.empty()) return std::nullopt;

    History& history = history_[index];
    if (space_ == ir::Space::shared && history.writer.group != who.group) {
        history = {};  // each group has a shared array of its own
        if (access != Access::write)
            return Fault{"a read of shared memory that nothing has written"};
    }
    const bool both_atomic = access == Access::atomic && history.written_atomically;
    if (is_unordered(history.writer, who) && !both_atomic)
        return Fault{"a race with an earlier write", history.writer};
    if (access == Access::read) {
        if (is_unordered(history.reader, who)) {
            if (history.reader.group != who.group) who.group = several_groups;
            who.invocation = several;
        }
        history.reader = who;
        return std::nullopt;
    }
    if (is_unordered(history.reader, who))
        return Fault{"a race with an earlier read", history.reader};
    history.writer = who;
    history.written_atomically = access == Access::atomic;
    return std::nullopt;
}

void CheckedArray::set_in_flight(std::int64_t index, bool is_in_flight) {
    in_flight_.resize(length_);
    in_flight_[index] = is_in_flight;
}

std::uint64_t CheckedArray::get(std::int64_t index) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data_ + index * element_bytes_, element_bytes_);
    return bits;
}

void CheckedArray::set(std::int64_t index, std::uint64_t bits) {
    std::memcpy(data_ + index * element_bytes_, &bits, element_bytes_);
}

}  // namespace fusile::check
