#pragma once

#include <optional>

#include <fusile/lang/trace.hpp>

#include "api/tracing.hpp"

namespace fusile {

/// A trace that belongs to no thread and lies inside no other. Threads may take turns in it.
class ResumableTrace {
public:
    ResumableTrace(TensorTrace::Purpose purpose, bool has_float64);
    ~ResumableTrace();
    ResumableTrace(const ResumableTrace&) = delete;
    ResumableTrace& operator=(const ResumableTrace&) = delete;

    /// Runs `work` with this as the thread's only trace.
    void resume(detail::Callback<void()> work);

    TensorTrace* operator->() { return &*trace_; }

private:
    std::optional<TensorTrace> trace_;
};

}  // namespace fusile
