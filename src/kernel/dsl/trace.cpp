#include "kernel/dsl/trace.hpp"

#include <utility>

#include "base/types/error.hpp"

namespace fusile::lang {
namespace {

thread_local ir::Builder* current = nullptr;

}  // namespace

TraceScope::TraceScope(ir::Builder& builder) : outer_(std::exchange(current, &builder)) {}
TraceScope::~TraceScope() { current = outer_; }

ir::Builder& builder() {
    expect(current != nullptr, "a traced value is used outside a kernel");
    return *current;
}

ir::Kernel trace_kernel(std::string name, int group_size, const std::function<void()>& body) {
    ir::Kernel signature;
    signature.name = std::move(name);
    signature.group_size = group_size;
    ir::Builder kernel(std::move(signature));
    const TraceScope scope(kernel);
    body();
    return std::move(kernel).finish();
}

}  // namespace fusile::lang
