#include "transforms/numbers.hpp"

#include <algorithm>

namespace fusile::transforms {
namespace {

bool is_number(const Tensor& x) { return x.has_value() && as_weak(x) != nullptr; }

DType joint_dtype(const Call& call, const Operand& a, const Operand& b) {
    return common_dtype(call, {&a, &b});
}

// What the number becomes beside `other`: a tensor of its type, or a number of its kind if that is
// higher.
Tensor adapted(const Call& call, const Tensor& number, const Tensor& other) {
    const DType dtype = joint_dtype(call, number, other);
    if (!is_number(other)) return conform(call, number, dtype, {other.device(), other.dims()});
    if (dtype == number.dtype()) return number;
    const Tensor wide = call.cast(number, wide_dtype(dtype, number.device()));
    return make_weak(call, {std::nullopt, wide}, number.device());
}

/// Ends the trace of a loop whose state has turned out to have other types.
struct StateChanged {};

}  // namespace

Tensors widened(const Call& call, Tensors tensors) {
    for (Tensor& x : tensors) {
        if (is_number(x)) x = call.cast(x, wide_dtype(x.dtype(), x.device()));
    }
    return tensors;
}

Tensors numbers_like(const Call& call, Tensors tensors, const Tensors& models) {
    for (std::size_t i = 0; i < std::min(tensors.size(), models.size()); ++i) {
        if (is_number(tensors[i]))
            tensors[i] = conform(call, tensors[i], joint_dtype(call, tensors[i], models[i]),
                                 {models[i].device(), {}});
    }
    return tensors;
}

WeakPlaces::WeakPlaces(const Tensors& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (is_number(tensors[i])) places_.push_back({i});
    }
}

WeakPlaces WeakPlaces::with_values(const Tensors& tensors) {
    WeakPlaces numbers(tensors);
    for (Place& place : numbers.places_) place.known = as_weak(tensors[place.position])->known;
    return numbers;
}

Tensors WeakPlaces::weakened(const Call& call, Tensors tensors) const {
    for (const auto& [position, known] : places_) {
        Tensor& x = tensors[position];
        const Tensor wide = known && !node_of(x)->is_traced() ? Tensor() : x;
        x = x.ndim() == 0 ? make_weak(call, {known, wide}, x.device())
                          : call.cast(x, default_dtype(x.dtype()));
    }
    return tensors;
}

FlatFunction WeakPlaces::taken_by(const Call& call, FlatFunction f) const {
    if (places_.empty()) return f;
    return [this, &call, f = std::move(f)](const Tensors& x) { return f(weakened(call, x)); };
}

FlatFunction WeakPlaces::given_by(const Call& call, FlatFunction f) {
    return [this, &call, f = std::move(f)](const Tensors& x) {
        Tensors results = f(x);
        *this = with_values(results);
        return widened(call, std::move(results));
    };
}

Tensors WeakPlaces::narrowed(const Call& call, Tensors tensors, DType real) const {
    for (const Place& place : places_) {
        Tensor& x = tensors[place.position];
        if (is_inexact(x.dtype()))
            x = call.cast(x, is_complex(x.dtype()) ? complex_like(real) : real);
    }
    return tensors;
}

Tensors WeakPlaces::in_dtypes_of(const Call& call, Tensors tensors, const Tensors& models) const {
    for (const Place& place : places_) {
        if (place.position >= tensors.size()) break;
        Tensor& x = tensors[place.position];
        if (x.has_value()) x = call.cast(x, models[place.position].dtype());
    }
    return tensors;
}

WeakPlaces unify_numbers(const Call& call, Tensors& first, Tensors& second) {
    for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
        if (is_number(first[i])) first[i] = adapted(call, first[i], second[i]);
        if (is_number(second[i])) second[i] = adapted(call, second[i], first[i]);
    }
    WeakPlaces numbers(first);
    first = widened(call, std::move(first));
    second = widened(call, std::move(second));
    return numbers;
}

Tensors with_numbers_in_state(const Call& call, Tensors initial, const FlatFunction& body,
                              const AddLoop& add_loop) {
    for (Tensors models;;) {
        const WeakPlaces numbers(initial);
        const auto pass = [&](const Tensors& arguments) {
            Tensors results = body(numbers.weakened(call, arguments));
            if (results.size() < initial.size()) return results;
            models = head(results, initial.size());
            for (std::size_t i = 0; i < initial.size(); ++i) {
                Tensor& next = results[i];
                if (is_number(initial[i]) &&
                    (!is_number(next) || joint_dtype(call, initial[i], next) != initial[i].dtype()))
                    throw StateChanged();
                if (is_number(next)) next = widened(call, {adapted(call, next, initial[i])})[0];
            }
            return results;
        };
        try {
            return numbers.weakened(call, add_loop(widened(call, initial), pass, numbers));
        } catch (const StateChanged&) {
            for (std::size_t i = 0; i < initial.size(); ++i) {
                if (is_number(initial[i])) initial[i] = adapted(call, initial[i], models[i]);
            }
        }
    }
}

}  // namespace fusile::transforms
