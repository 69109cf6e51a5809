// What a traced function does to arrays that are older than its call.
//
// A trace is not a run, so its writes must not reach those arrays. They go to a copy that only the
// scope sees. The transform makes them results of the traced function, and writes them afterwards.

#pragma once

#include <unordered_map>
#include <vector>

#include "storage.hpp"

namespace fusile::python {

class Scope {
public:
    struct Access {
        StoragePtr storage;
        std::uint64_t version = 0;  // at the first access
        bool was_shared = false;
        StoragePtr local = nullptr;  // what the function sees in its place, if anything
        bool is_written = false;
    };

    Scope();
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    /// How many have begun, on all threads.
    static std::uint64_t count();
    static bool is_open();
    /// Whether it was made in this thread's innermost scope.
    static bool is_new(const Storage& storage);

    /// Where this thread finds the values of `storage`, and where it puts new ones.
    static Storage& for_reading(const StoragePtr& storage);
    static Storage& for_writing(const StoragePtr& storage);

    /// The function sees these values in `storage`.
    void bind(const StoragePtr& storage, Tensor values);

    /// In the order of the first access.
    const std::vector<Access>& accesses() const { return accesses_; }
    bool is_older(const Storage& storage) const { return storage.birth() < number_; }

private:
    Access& access_of(const StoragePtr& storage);

    std::uint64_t number_;
    Scope* outer_;
    std::vector<Access> accesses_;
    std::unordered_map<const Storage*, std::size_t> places_;
};

}  // namespace fusile::python
