// The state of one trace of a user's lambda or kernel.
#pragma once

#include <optional>
#include <vector>

#include <fusile/lang/trace.hpp>

#include "kernel/dsl/expr.hpp"

namespace fusile::frontend {

class KernelTracer;

inline lang::Expr expr(detail::Id id) { return lang::Expr::of(static_cast<ir::Id>(id)); }
inline detail::Id id_of(lang::Expr value) { return static_cast<detail::Id>(value.id()); }

/// While it lives, the public kernel language on this thread appends to the current builder.
class Tracer {
public:
    /// `kernel` is null for a scalar lambda.
    explicit Tracer(KernelTracer* kernel);
    ~Tracer();
    Tracer(const Tracer&) = delete;
    Tracer& operator=(const Tracer&) = delete;

    /// Throws ValueError if nothing is being traced.
    static Tracer& current();
    static bool exists();

    /// Throws ValueError in a scalar lambda, which cannot have `what`.
    KernelTracer& kernel(std::string_view what) const;

    /// Traces the user's code of the builder's innermost block.
    void run_block(detail::Callback<void()> body);
    detail::BlockId block() const;
    /// Throws ValueError unless values that were made in block `home` are visible here.
    void require_open(detail::BlockId home) const;

private:
    KernelTracer* kernel_;
    Tracer* outer_;
    std::vector<std::uint64_t> serials_;  // by depth
    std::uint64_t first_serial_;
    bool has_failed_ = false;  // a block has thrown, and is still open
};

/// Throws ValueError if the trace has grown too long to compile.
void require_room();

/// Cleans up a trace. Afterwards it has no jumps, and none of the dead loads that stores leave
/// behind.
ir::Kernel finish_trace(ir::Kernel traced);

}  // namespace fusile::frontend
