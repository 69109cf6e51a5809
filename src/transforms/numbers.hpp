// Numbers at the edge of a traced function. A graph has only ordinary tensors, so a weak one goes
// in or out widened to 64 bits, and is made weak again on the other side.
#pragma once

#include "api/weak.hpp"
#include "transforms/lists.hpp"

namespace fusile::transforms {

/// With each weak tensor as an ordinary one of its `wide_dtype`.
Tensors widened(const Call& call, Tensors tensors);

/// With each weak tensor in the dtype of the model at its place, if that holds its kind.
Tensors numbers_like(const Call& call, Tensors tensors, const Tensors& models);

/// Which of a list's tensors are weak. Its functions change those places of another list.
class WeakPlaces {
public:
    WeakPlaces() = default;
    explicit WeakPlaces(const Tensors& tensors);
    /// For a function that only ever runs on these very tensors, so that the host's values hold.
    static WeakPlaces with_values(const Tensors& tensors);

    /// A batch of numbers cannot be weak, and gets the default dtype.
    Tensors weakened(const Call& call, Tensors tensors) const;
    /// `f`, of widened tensors.
    FlatFunction taken_by(const Call& call, FlatFunction f) const;
    /// `f`, with its results widened. When it is called, this becomes their places `with_values`.
    FlatFunction given_by(const Call& call, FlatFunction f);
    /// Floats in the dtype `real`, and complex numbers with such parts.
    Tensors narrowed(const Call& call, Tensors tensors, DType real) const;
    /// A tensor without a value stays so.
    Tensors in_dtypes_of(const Call& call, Tensors tensors, const Tensors& models) const;

private:
    struct Place {
        std::size_t position = 0;
        std::optional<HostNumber> known = {};
    };

    std::vector<Place> places_;
};

/// Gives a number among two branches' results the type of what the other has there. Where both have
/// numbers, they are widened, and their places are returned.
WeakPlaces unify_numbers(const Call& call, Tensors& first, Tensors& second);

/// Adds a loop of a widened state, whose body takes and gives that state first.
using AddLoop = std::function<Tensors(const Tensors& state, const FlatFunction& body,
                                      const WeakPlaces& numbers)>;

/// A number in a loop's state stays one if the body keeps it so. Otherwise it takes the type that
/// the body gives it, and the body is traced again.
Tensors with_numbers_in_state(const Call& call, Tensors initial, const FlatFunction& body,
                              const AddLoop& add_loop);

}  // namespace fusile::transforms
