#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/driver.hpp"

namespace fusile::runtime {

/// What a profile says of a step, apart from its time.
struct StepLabel {
    std::string name;
    std::string layout;
    Device device;
    std::int64_t bytes = 0;
    std::int64_t flops = 0;
    std::string line;
    std::string shapes;
};

/// While it lives, the steps that this thread runs are timed.
class Timeline {
public:
    struct Entry {
        StepLabel label;
        std::unique_ptr<Stamp> begin;
        std::unique_ptr<Stamp> end;
    };

    Timeline() : outer_(std::exchange(innermost(), this)) {}
    ~Timeline() { innermost() = outer_; }
    Timeline(const Timeline&) = delete;
    Timeline& operator=(const Timeline&) = delete;

    /// Returns null outside any timeline.
    static Timeline*& innermost();

    std::vector<Entry> entries;

private:
    Timeline* outer_;
};

}  // namespace fusile::runtime
