// Which nodes an evaluation stores besides those that were asked for, and which inputs it may
// overwrite.
#pragma once

#include <cstdint>
#include <vector>

#include "api/traversal.hpp"

namespace fusile {

/// Which of the tensors that the caller still holds are stored along with those asked for.
enum class Keep : std::uint8_t {
    nothing,
    reductions,  // and a loop's state; the rest cost little more to recompute than to read
    everything,  // but views and a broadcast's repeats; so that no long history is left pending
};

struct Choices {
    bool has_updates = false;
    /// Whether `Keep::nothing` would store less.
    bool keeps_any = false;
    /// Those to mark with `set_may_be_state` after the evaluation.
    std::vector<const Visit*> states;
    /// Large bases of updates, which must be copied because something outside the traversal refers
    /// to them.
    std::vector<const graph::Node*> shared_bases;
};

/// Sets `is_result` in the visits. An evaluated one that `is_base` and not `is_needed_later` may be
/// overwritten.
Choices choose_results(Traversal& traversal, Keep keep);

}  // namespace fusile
