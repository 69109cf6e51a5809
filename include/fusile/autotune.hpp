// Choosing between ways to compute one thing by timing them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include <fusile/lang/trace.hpp>
#include <fusile/tensor.hpp>

namespace fusile {
namespace detail {

class Tuner;
std::shared_ptr<Tuner> make_tuner(std::string name, std::vector<std::string> candidates);

/// The number of the winner. `run` tries a candidate, and gives the tensors that it computes.
std::size_t choose(Tuner& tuner, const std::vector<Tensor>& operands,
                   Callback<std::vector<Tensor>(std::size_t)> run);

template <class T>
void collect_tensors(std::vector<Tensor>& tensors, const T& x) {
    if constexpr (std::is_same_v<T, Tensor>) {
        tensors.push_back(x);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
        std::apply([&](const auto&... each) { (collect_tensors(tensors, each), ...); }, x);
    } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
        tensors.insert(tensors.end(), x.begin(), x.end());
    }
}

}  // namespace detail

template <class Signature>
class Autotuned;

/// A function with several implementations. The first call for a device and a size class times them
/// all on copies of the arguments, and skips those that throw. The winner is kept, on disk too. A
/// size class is the tensors' dtypes, and their extents rounded up to powers of two.
template <class Result, class... Parameters>
class Autotuned<Result(Parameters...)> {
public:
    struct Candidate {
        std::string name;
        std::function<Result(Parameters...)> function;
    };

    /// The names are the key on disk: change one to have the candidates timed again.
    Autotuned(std::string name, std::vector<Candidate> candidates)
        : candidates_(std::move(candidates)) {
        std::vector<std::string> names;
        for (const Candidate& candidate : candidates_) names.push_back(candidate.name);
        tuner_ = detail::make_tuner(std::move(name), std::move(names));
    }

    Result operator()(Parameters... arguments) const {
        const Candidate& best = winner(arguments...);
        return best.function(std::forward<Parameters>(arguments)...);
    }

    /// The candidate that a call with these arguments runs.
    const Candidate& winner(const std::remove_reference_t<Parameters>&... arguments) const {
        std::vector<Tensor> operands;
        (detail::collect_tensors(operands, arguments), ...);
        return candidates_[detail::choose(*tuner_, operands, [&](std::size_t number) {
            std::tuple<std::remove_cvref_t<Parameters>...> scratch(arguments...);
            std::vector<Tensor> computed;
            if constexpr (std::is_void_v<Result>) {
                std::apply(candidates_[number].function, scratch);
            } else {
                detail::collect_tensors(computed,
                                        std::apply(candidates_[number].function, scratch));
            }
            detail::collect_tensors(computed, scratch);
            return computed;
        })];
    }

private:
    std::vector<Candidate> candidates_;
    std::shared_ptr<detail::Tuner> tuner_;
};

}  // namespace fusile
