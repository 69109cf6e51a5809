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
#include <fusile/transforms/walk.hpp>

namespace fusile {
namespace detail {

class Tuner;
std::shared_ptr<Tuner> make_tuner(std::string name, std::vector<std::string> candidates);

/// Tries a candidate on these tensors, and gives those that it computes.
using Trial =
    Callback<std::vector<Tensor>(std::size_t candidate, const std::vector<Tensor>& operands)>;

/// The number of the winner.
std::size_t choose(Tuner& tuner, const std::vector<Tensor>& operands, Trial run);

/// As `for_each_tensor`, but an argument need not be a tree.
template <class T, class Visit>
void visit_tensors(T& x, const Visit& visit) {
    if constexpr (TensorLike<T>) {
        visit(x);
    } else if constexpr (Branch<std::remove_const_t<T>>) {
        for_each_child(x, [&](const auto& /*key*/, auto&& child) { visit_tensors(child, visit); });
    }
}

template <class T>
void collect_tensors(std::vector<Tensor>& tensors, const T& x) {
    visit_tensors(x, [&](const Tensor& each) { tensors.push_back(each); });
}

}  // namespace detail

template <class Signature>
class Autotuned;

/// A function with several implementations. The first call for a device and a size class times them
/// all on copies of the arguments (on zeros, for those that a transform is tracing), and skips
/// those that throw. The winner is kept, on disk too. A size class is the tensors' dtypes, and
/// their extents rounded up to powers of two.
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

    const std::vector<Candidate>& candidates() const { return candidates_; }

    /// The candidate that a call with these arguments runs.
    const Candidate& winner(const std::remove_reference_t<Parameters>&... arguments) const {
        std::vector<Tensor> operands;
        (detail::collect_tensors(operands, arguments), ...);
        return candidates_[detail::choose(
            *tuner_, operands, [&](std::size_t number, const std::vector<Tensor>& given) {
                std::tuple<std::remove_cvref_t<Parameters>...> scratch(arguments...);
                auto next = given.begin();
                detail::visit_tensors(scratch, [&](Tensor& x) { x = *next++; });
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
