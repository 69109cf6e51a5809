#include "kernel/ir/builder.hpp"

#include <utility>

namespace fusile::ir {

Builder::Builder(Kernel signature) : kernel_(std::move(signature)) {}

Id Builder::create(int depth, Instruction instruction) {
    instruction.site = site_;
    kernel_.instructions.push_back(std::move(instruction));
    depths_.push_back(depth);
    return static_cast<Id>(kernel_.instructions.size() - 1);
}

Id Builder::add_at(int depth, Instruction instruction) {
    const Id id = create(depth, std::move(instruction));
    open_[depth].instructions.push_back(id);
    return id;
}

Block Builder::fill(bool is_loop, const std::function<void()>& contents) {
    open_.push_back({{}, is_loop ? depth() + 1 : loop_depth()});
    if (contents) contents();
    Block block = std::move(open_.back().instructions);
    open_.pop_back();
    return block;
}

Id Builder::add_region(Instruction instruction, const std::function<void(Id)>& body,
                       const std::function<void()>& otherwise) {
    const bool repeats = is_loop(instruction.kind);
    const Id id = create(depth() + 1, std::move(instruction));
    Block first = fill(repeats, [&] { body(id); });
    Block second = fill(false, otherwise);
    kernel_.instructions[id].body = std::move(first);
    kernel_.instructions[id].otherwise = std::move(second);
    open_.back().instructions.push_back(id);
    return id;
}

void Builder::add_otherwise(Id when, const std::function<void()>& otherwise) {
    open_.back().instructions.pop_back();
    Block block = fill(false, otherwise);
    kernel_.instructions[when].otherwise = std::move(block);
    open_.back().instructions.push_back(when);
}

Kernel Builder::finish() && {
    kernel_.body = std::move(open_.front().instructions);
    return std::move(kernel_);
}

}  // namespace fusile::ir
