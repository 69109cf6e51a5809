// Decides which nodes an evaluation stores besides those that were asked for, and which inputs it
// may overwrite.
#pragma once

#include <cstdint>
#include <vector>

#include "api/traversal.hpp"

namespace fusile {

/// Which of the tensors that the caller still holds are stored along with those asked for.
enum class Keep : std::uint8_t {
    nothing,
    reductions,  // and a loop's state, since the rest are about as cheap to recompute
    everything,  // except views and broadcasts, so that no long history stays pending
};

struct Choices {
    bool has_updates = false;
    /// Whether `Keep::nothing` would store less.
    bool keeps_any = false;
    /// The nodes to mark with `set_may_be_state` after the evaluation.
    std::vector<const Visit*> states;
    /// Large bases of updates, which must be copied because something outside the traversal refers
    /// to them.
    std::vector<const graph::Node*> shared_bases;
};

/// Sets `is_result` in the visits. An evaluated node may be overwritten if its visit has `is_base`
/// but not `is_needed_later`.
Choices choose_results(Traversal& traversal, Keep keep);

}  // namespace fusile
