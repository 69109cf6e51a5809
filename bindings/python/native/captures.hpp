// The arrays that a jit function reaches without being given them.
//
// At first such an array is a constant of the plan, whose values the trace may even read. Once it
// changes, the function is traced again with it as a hidden input. If the trace does read its
// values, it stays a constant, and each change means another trace.

#pragma once

#include <vector>

#include <fusile/jit.hpp>

#include "handle.hpp"
#include "scope.hpp"

namespace fusile::python {

/// With the plans that depend on them. The GIL guards it.
class Captures {
public:
    using Call = detail::Callback<nb::object(detail::JitCache&, std::vector<Handle> inputs)>;

    Captures(JitOptions options, CallSite site);

    /// Calls with plans that are up to date, and the hidden inputs that they take.
    nb::object with_plans(Call call);

    /// A trace has taken the values for constants.
    void freeze(const Scope::Access& access);

private:
    enum class Use : std::uint8_t { constant, input, read_by_the_trace };

    struct Captured {
        std::weak_ptr<Storage> storage;
        Use use = Use::constant;
        /// Of the values in the plans. Nothing, if they may have changed unseen.
        std::optional<std::uint64_t> version = {};
        bool is_in_plans = true;
    };

    void drop_stale_plans();
    void drop_plans();
    std::vector<Handle> inputs() const;

    JitOptions options_;
    CallSite site_;
    std::shared_ptr<detail::JitCache> plans_;
    std::vector<Captured> captured_;
};

}  // namespace fusile::python
