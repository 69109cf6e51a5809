#pragma once

namespace fusile {

/// A line of the user's program, which later errors and `explain` name.
struct CallSite {
    const char* file = "";
    int line = 0;

    /// As a default argument, the line of the caller.
    static constexpr CallSite current(const char* file = __builtin_FILE(),
                                      int line = __builtin_LINE()) {
        return {file, line};
    }
};

}  // namespace fusile
