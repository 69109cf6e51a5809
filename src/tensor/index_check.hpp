// How a kernel's report of a bad index reaches whoever reads a tensor that depends on it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/fork.hpp"
#include "graph/primitive.hpp"
#include "runtime/buffer.hpp"

namespace fusile {

/// The status words of one run. They are fetched from the device once, when first wanted.
class StatusWords {
public:
    void watch(runtime::BufferPtr buffer) { buffer_ = std::move(buffer); }

    bool is_fetched();
    /// Waits for the run.
    std::int32_t at(int word);

private:
    os::Mutex mutex_;
    runtime::BufferPtr buffer_;
    std::vector<std::int32_t> words_;
};

/// One op's indices, in one run.
struct IndexCheck {
    std::shared_ptr<StatusWords> status;
    int word = 0;
    graph::Origin origin;
    std::int64_t extent = 0;
    std::shared_ptr<const graph::UserKernel> kernel = nullptr;  // if it is a launch
};

using IndexChecks = std::vector<std::shared_ptr<const IndexCheck>>;

/// Drops the checks that are known to have passed. It waits for the others only if they are many,
/// so that a loop which never reads carries a bounded number.
void drop_passed(IndexChecks& checks);

/// Waits for the checks, and throws IndexError if one has failed.
void require_passed(const IndexChecks& checks);

[[noreturn]] void throw_bad_index(const graph::Origin& origin, const std::string& index,
                                  std::int64_t extent);

}  // namespace fusile
