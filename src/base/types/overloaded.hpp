#pragma once

#include <concepts>

namespace fusile {

/// One visitor of a variant, from a lambda for each alternative.
template <class... Cases>
struct Overloaded : Cases... {
    using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Lets one lambda handle several alternatives. Unlike `auto`, it rejects one that is added later.
template <class T, class... Alternatives>
concept OneOf = (std::same_as<T, Alternatives> || ...);

}  // namespace fusile
