#include <fusile/tree.hpp>

#include <fusile/elementwise.hpp>

#include "base/types/dtype.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"

namespace fusile::detail {
namespace {

[[noreturn]] void refuse_source(const std::string& source, const std::string& reason) {
    if (source.empty()) fail<ValueError>("tree::from_named: {}", reason);
    fail<FileError>("{}: {}", source, reason);
}

}  // namespace

std::string child_path(const std::string& parent, std::string_view key) {
    return parent.empty() ? std::string(key) : fmt::format("{}.{}", parent, key);
}

std::string child_path(const std::string& parent, FieldName key) {
    std::string_view name = key.list;
    for (std::size_t skipped = 0; skipped < key.place; ++skipped)
        name.remove_prefix(name.find(',') + 1);
    name.remove_prefix(name.find_first_not_of(' '));
    return child_path(parent, name.substr(0, name.find_first_of(", ")));
}

void refuse_unlike_trees(const char* op, const char* which) {
    fail<ValueError>(
        "{}: {} differ in a length, a key, an optional or a plain value; only their tensors may "
        "differ",
        op, which);
}

void require_leaf_count(std::size_t wanted, std::size_t given) {
    if (wanted != given)
        fail<ValueError>("tree::with_leaves: the tree has {} tensors, not {}", wanted, given);
}

void add_named(NamedTensors& named, const std::string& path, const Tensor& leaf) {
    if (!leaf.has_value())
        fail<ValueError>(
            "the tensor at \"{}\" has no value: it was never assigned, or was moved from", path);
    if (!named.emplace(path, leaf).second)
        fail<ValueError>(
            "two leaves of the tree have the path \"{}\"; rename a key that holds a dot", path);
}

Tensor take_named(NamedTensors& named, const std::string& path, const Tensor& like,
                  const std::string& source) {
    const auto entry = named.extract(path);
    if (!entry) refuse_source(source, fmt::format("it has no tensor \"{}\"", path));
    const Tensor& found = entry.mapped();
    if (!like.has_value()) return source.empty() ? found : found.to(default_device());
    if (found.shape() != like.shape() || found.dtype() != like.dtype()) {
        refuse_source(source, fmt::format("its \"{}\" is {} {}, and the tree's is {} {}", path,
                                          format_shape(found.shape()), found.dtype(),
                                          format_shape(like.shape()), like.dtype()));
    }
    return found.to(like.device());
}

void require_all_taken(const NamedTensors& rest, const std::string& source) {
    if (rest.empty()) return;
    refuse_source(
        source,
        fmt::format("the tree has no place for its \"{}\"; to load a part, use tree::from_named",
                    rest.begin()->first));
}

}  // namespace fusile::detail
