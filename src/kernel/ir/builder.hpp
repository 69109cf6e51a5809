#pragma once

#include <functional>
#include <vector>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// Appends instructions to a kernel. An instruction that owns blocks joins its own block only once
/// they are complete, so whatever is added to an outer block meanwhile comes before it.
class Builder {
public:
    /// Starts from a kernel without instructions.
    explicit Builder(Kernel signature);

    /// Appends to the innermost open block.
    Id add(Instruction instruction) { return add_at(depth(), std::move(instruction)); }
    /// Appends to an enclosing block. The kernel's body is at depth 0.
    Id add_at(int depth, Instruction instruction);

    /// Appends an instruction that owns blocks. The callbacks fill its blocks; `body` gets its id.
    Id add_region(Instruction instruction, const std::function<void(Id)>& body,
                  const std::function<void()>& otherwise = {});

    /// Fills the other branch of the `when` that was just added.
    void add_otherwise(Id when, const std::function<void()>& otherwise);
    bool ends_with(Id id) const {
        return !open_.back().instructions.empty() && open_.back().instructions.back() == id;
    }

    /// Attributes the instructions that are added next to this entry of `Kernel::sites`.
    void set_site(std::uint16_t site) { site_ = site; }

    int depth() const { return static_cast<int>(open_.size()) - 1; }
    /// The depth of the block that holds an instruction. A loop's counter belongs to its body.
    int depth_of(Id id) const { return depths_[id]; }
    /// The depth of the innermost open loop's body, or 0 outside all loops.
    int loop_depth() const { return open_.back().loop_depth; }

    Kernel& kernel() { return kernel_; }
    const Instruction& operator[](Id id) const { return kernel_[id]; }

    Kernel finish() &&;

private:
    struct OpenBlock {
        Block instructions;
        int loop_depth = 0;
    };

    Id create(int depth, Instruction instruction);
    Block fill(bool is_loop, const std::function<void()>& contents);

    Kernel kernel_;
    std::vector<OpenBlock> open_{1};
    std::vector<int> depths_;
    std::uint16_t site_ = 0;
};

}  // namespace fusile::ir
