// How a kernel's report of a bad index reaches whoever reads a tensor that depends on it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/os/fork.hpp"
#include "graph/ir/primitive.hpp"
#include "runtime/buffer.hpp"

namespace fusile {

/// The status words of one run. They are fetched from the device once, when first wanted.
class StatusWords {
public:
    /// Runs with the same `source` give each word the same meaning.
    explicit StatusWords(std::shared_ptr<const void> source = nullptr)
        : source_(std::move(source)) {}

    void watch(runtime::BufferPtr buffer) { buffer_ = std::move(buffer); }
    const void* source() const { return source_.get(); }

    /// Returns the device's buffer, or null once the words have been fetched.
    runtime::BufferPtr unfetched();
    bool is_fetched();
    /// Returns one word, after waiting for the run.
    std::int32_t at(int word);

private:
    std::shared_ptr<const void> source_;
    os::Mutex mutex_;
    runtime::BufferPtr buffer_;
    std::vector<std::int32_t> words_;
};

/// The check of one op's indices in one run.
struct IndexCheck {
    std::shared_ptr<StatusWords> status;
    int word = 0;
    graph::CheckSite site;
};

using IndexChecks = std::vector<std::shared_ptr<const IndexCheck>>;

void append_checks(IndexChecks& checks, const IndexChecks& others);
/// Removes duplicates, and keeps the first of each.
void drop_repeats(IndexChecks& checks);

/// Drops the checks that are known to have passed. It waits for the others only if there are many,
/// so that a loop which never reads a result carries a bounded number.
void drop_passed(IndexChecks& checks);

/// Waits for the checks, and throws IndexError if one has failed.
void require_passed(const IndexChecks& checks);

[[noreturn]] void throw_bad_index(const graph::Origin& origin, const std::string& index,
                                  std::int64_t extent, bool counts_from_end = true);

}  // namespace fusile
