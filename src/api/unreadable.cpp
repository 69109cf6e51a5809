#include "api/unreadable.hpp"

#include "api/handle.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

// The deleter of a null node carries the reason, so that other tensors pay nothing for it.
struct Unreadable {
    std::string reason;

    void operator()(graph::Node* /*null*/) const {}
};

}  // namespace

Tensor unreadable_tensor(std::string reason) {
    return tensor_of(NodePtr(nullptr, Unreadable{std::move(reason)}));
}

std::optional<std::string> why_unreadable(const Tensor& member) {
    const auto* found = std::get_deleter<Unreadable>(detail::TensorParts::node_or_null(member));
    return found != nullptr ? std::optional(found->reason) : std::nullopt;
}

void require_readable(const Tensor& x) {
    if (const auto reason = why_unreadable(x))
        fail<FileError>("a member of a file was not loaded: {}", *reason);
}

}  // namespace fusile
