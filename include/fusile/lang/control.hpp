// Branches and loops that run on the device. C++'s own run while tracing.
#pragma once

#include <fusile/lang/value.hpp>

namespace fusile {

struct LoopOptions {
    /// How many copies of the body one pass of the compiled loop holds.
    int unroll = 1;
};

namespace detail {

Id trace_when(Id condition, Callback<void()> body);
void trace_otherwise(Id when, Callback<void()> body);
void trace_loop(Id begin, Id end, Id step, int unroll, Callback<void(Id)> body);
void trace_while(Callback<Id()> condition, Callback<void()> body);

class TracedBranch {
public:
    explicit TracedBranch(Id when) : when_(when) {}

    template <class Body>
    void otherwise(Body&& body) && {
        trace_otherwise(when_, [&] { body(); });
    }

private:
    Id when_;
};

class HostBranch {
public:
    explicit HostBranch(bool was_taken) : was_taken_(was_taken) {}

    template <class Body>
    void otherwise(Body&& body) && {
        if (!was_taken_) body();
    }

private:
    bool was_taken_;
};

}  // namespace detail

/// `fu::when(x < 0, [&] { ... }).otherwise([&] { ... });`
template <class Body>
detail::TracedBranch when(const Value<bool>& condition, Body&& body) {
    return detail::TracedBranch(detail::trace_when(condition.id(), [&] { body(); }));
}

/// On a C++ bool it is a plain `if`, so that one lambda serves host numbers too.
template <std::same_as<bool> Bool, class Body>
detail::HostBranch when(Bool condition, Body&& body) {
    if (condition) body();
    return detail::HostBranch(condition);
}

/// `for (i = begin; i < end; i += step) body(i)`, for a positive step. A body that takes no counter
/// also runs on the host.
template <detail::ScalarOperand Begin, detail::ScalarOperand End, detail::ScalarOperand Step,
          class Body>
void loop(const Begin& begin, const End& end, const Step& step, Body&& body,
          LoopOptions options = {}) {
    using Counter = detail::ElementOf<Begin, End, Step>;
    static_assert(Int<Counter>, "fu::loop counts in integers; use fu::loop_while");
    constexpr bool takes_counter = !std::is_invocable_v<Body>;
    if constexpr (!takes_counter && RealElement<Begin> && RealElement<End> && RealElement<Step>) {
        if (!detail::is_tracing()) {
            for (Counter i = begin; i < static_cast<Counter>(end); i += step) body();
            return;
        }
    }
    detail::trace_loop(Value<Counter>(begin).id(), Value<Counter>(end).id(),
                       Value<Counter>(step).id(), options.unroll,
                       [&]([[maybe_unused]] detail::Id counter) {
                           if constexpr (takes_counter) {
                               body(Value<Counter>(counter));
                           } else {
                               body();
                           }
                       });
}

template <detail::ScalarOperand Begin, detail::ScalarOperand End, class Body>
void loop(const Begin& begin, const End& end, Body&& body, LoopOptions options = {}) {
    loop(begin, end, 1, body, options);
}

template <detail::ScalarOperand End, class Body>
void loop(const End& count, Body&& body, LoopOptions options = {}) {
    loop(0, count, 1, body, options);
}

/// `while (condition()) body()`. It is a plain loop if the condition gives a C++ bool.
template <class Condition, class Body>
void loop_while(Condition&& condition, Body&& body) {
    static_assert(
        std::is_invocable_v<Condition>,
        "the condition is computed anew for each pass; write it as [&] { return x < y; }");
    if constexpr (requires {
                      { condition() } -> std::same_as<bool>;
                  }) {
        while (condition()) body();
    } else if constexpr (std::is_invocable_v<Condition>) {
        detail::trace_while([&] { return Value<bool>(condition()).id(); }, [&] { body(); });
    }
}

/// They leave the innermost traced loop, its current pass, or the kernel. Tracing goes on after
/// them.
void break_loop();
void continue_loop();
void exit_kernel();

}  // namespace fusile
