#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernel/ir/kernel.hpp"
#include "runtime/driver.hpp"

namespace fusile::check {

/// Who accesses memory, and when.
struct Accessor {
    std::int64_t group = -1;
    int invocation = 0;
    int barriers_passed = 0;
    int grid_barriers_passed = 0;
    int site = 0;
};

enum class Access : std::uint8_t { read, write, atomic };

struct Fault {
    std::string_view what;
    std::optional<Accessor> rival = {};  // in a race
};

/// An array that notices the accesses which a real device would let pass with a wrong result.
class CheckedArray {
public:
    CheckedArray(const ir::Array& array, runtime::Memory memory);

    /// Records an access that is within bounds. Returns what is wrong with it, if anything.
    std::optional<Fault> admit(std::int64_t index, Access access, Accessor who);

    /// While an asynchronous copy or product writes an element, nothing else may touch it.
    void set_in_flight(std::int64_t index, bool is_in_flight);

    std::uint64_t get(std::int64_t index) const;
    void set(std::int64_t index, std::uint64_t bits);

    std::int64_t length() const { return length_; }

private:
    struct History {
        Accessor writer;
        Accessor reader;
        bool written_atomically = false;
    };

    std::byte* data_;
    std::int64_t element_bytes_;
    std::int64_t length_;
    ir::Space space_;
    std::vector<bool> in_flight_;
    std::vector<History> history_;  // only where invocations could disturb each other
};

}  // namespace fusile::check
