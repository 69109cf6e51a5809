#pragma once

namespace fusile {

/// How tensors are evaluated. What counts is the options in force at the evaluation.
struct Options {
    /// Off, every op is a kernel of its own. For comparing and debugging.
    bool fuse = true;
    /// Makes a float `index_add` on a GPU give the same bits every run, at a cost in speed.
    /// Everything else always does.
    bool deterministic = false;
};

/// The options in force on this thread.
Options options();

/// Sets the options of every thread that is not inside an OptionScope.
void set_options(const Options& options);

/// Replaces this thread's options while it lives: `fu::OptionScope scope({.fuse = false});`
class OptionScope {
public:
    explicit OptionScope(const Options& options);
    ~OptionScope();
    OptionScope(const OptionScope&) = delete;
    OptionScope& operator=(const OptionScope&) = delete;

private:
    Options options_;
    const Options* outer_;
};

}  // namespace fusile
