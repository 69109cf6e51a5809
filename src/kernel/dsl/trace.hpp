#pragma once

#include <functional>
#include <string>

#include "kernel/ir/builder.hpp"

namespace fusile::lang {

/// While it lives, the kernel language on this thread appends to `builder`.
class TraceScope {
public:
    explicit TraceScope(ir::Builder& builder);
    ~TraceScope();
    TraceScope(const TraceScope&) = delete;
    TraceScope& operator=(const TraceScope&) = delete;

private:
    ir::Builder* outer_;
};

/// The builder of the innermost TraceScope.
ir::Builder& builder();

/// Runs `body` once, and returns what it did as a kernel.
ir::Kernel trace_kernel(std::string name, int group_size, const std::function<void()>& body);

}  // namespace fusile::lang
