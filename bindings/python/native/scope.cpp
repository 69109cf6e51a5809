#include "scope.hpp"

#include <utility>

namespace fusile::python {
namespace {

std::uint64_t scopes_begun = 0;  // guarded by the GIL
thread_local Scope* innermost_scope = nullptr;

}  // namespace

Scope::Scope() : number_(++scopes_begun), outer_(std::exchange(innermost_scope, this)) {}

Scope::~Scope() { innermost_scope = outer_; }

std::uint64_t Scope::count() { return scopes_begun; }

bool Scope::is_open() { return innermost_scope != nullptr; }

bool Scope::is_new(const Storage& storage) {
    return is_open() && !innermost_scope->is_older(storage);
}

Storage& Scope::for_reading(const StoragePtr& storage) {
    for (Scope* scope = innermost_scope; scope != nullptr && scope->is_older(*storage);
         scope = scope->outer_) {
        if (const StoragePtr& local = scope->access_of(storage).local) return *local;
    }
    return *storage;
}

Storage& Scope::for_writing(const StoragePtr& storage) {
    Scope* scope = innermost_scope;
    if (scope == nullptr || !scope->is_older(*storage)) return *storage;
    if (!scope->access_of(storage).local) scope->bind(storage, for_reading(storage).read(nullptr));
    Access& access = scope->access_of(storage);
    access.is_written = true;
    return *access.local;
}

void Scope::bind(const StoragePtr& storage, Tensor values) {
    access_of(storage).local = std::make_shared<Storage>(std::move(values));
}

Scope::Access& Scope::access_of(const StoragePtr& storage) {
    const auto [place, is_first] = places_.try_emplace(storage.get(), accesses_.size());
    if (is_first)
        accesses_.push_back({storage, storage->version(), storage->shared_memory() != nullptr});
    return accesses_[place->second];
}

}  // namespace fusile::python
