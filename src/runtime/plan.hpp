// A Plan: everything needed to run a tensor program, as plain data. It holds no IR and no graph.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/driver.hpp"

namespace fusile::runtime {

/// A launch argument that takes one of the run's scalars.
struct ScalarBinding {
    int argument = 0;
    int scalar = 0;
};

struct LaunchStep {
    int kernel = 0;
    std::int64_t groups = 0;
    std::int64_t work = 0;
    std::vector<int> slots;
    std::vector<std::uint64_t> arguments;
    std::vector<ScalarBinding> scalars;
};

/// Fills a slot with zero bytes.
struct ClearStep {
    int slot = 0;
};

struct LibraryStep {
    LibraryCall call;
    std::array<int, 3> slots = {};
};

using Step = std::variant<LaunchStep, ClearStep, LibraryStep>;

struct Plan {
    std::string architecture;  // what the kernels were compiled for
    std::vector<KernelBinary> kernels;
    /// The size of each buffer. The first `input_count` are the caller's.
    std::vector<std::int64_t> slot_bytes;
    int input_count = 0;
    int scalar_count = 0;
    std::vector<Step> steps;
    /// The slot of each result. Results may share a slot with each other or with an input.
    std::vector<int> outputs;
    /// One int32 for each op that takes indices: 0, or an index that was out of range.
    std::optional<int> status_slot;
};

std::string save_plan(const Plan& plan);

/// Throws ValueError unless the bytes are those of `save_plan` in this version of the format.
Plan load_plan(std::string_view bytes);

}  // namespace fusile::runtime
