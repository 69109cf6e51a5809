// Puts a C++ function in the table of ops by name, which gives it to Python, C and Elixir.
//
//     FUSILE_OP(softmax, "x, /, axis=-1", "`exp(x) / sum(exp(x))`, without overflow.");
//
// The signature is written as in Python. It names the function's parameters in order, with their
// defaults, and leaves out the options struct and the device, which become keywords. It may go on
// to name those keywords that Python takes by position too. Types follow from the C++ ones, unless
// a parameter has its own, as `at: Ints`. A struct of results is named as `-> Qr(Q, R)`.

#pragma once

#include <fusile/tree.hpp>

#include "ops/table/describing.hpp"

/// A last argument, if any, is an `OpKind`.
#define FUSILE_OP(name, ...) FUSILE_OP_AS(name, ::fusile::name, __VA_ARGS__)

/// For an op with overloads: `function` chooses among them, and may take a `dynamic::Given`.
#define FUSILE_OP_AS(name, function, signature, summary, ...)             \
    const ::fusile::dynamic::Op FUSILE_JOIN(registered_op_, __COUNTER__)( \
        #name, function, signature, summary __VA_OPT__(, ::fusile::dynamic::OpKind::__VA_ARGS__))

#define FUSILE_JOIN(a, b) FUSILE_JOIN_EXPANDED(a, b)
#define FUSILE_JOIN_EXPANDED(a, b) a##b

namespace fusile::dynamic {

struct Request {
    const char* op;
    const List& arguments;
    const Named& keywords;
    const List& defaults;  // of the last positional parameters
};

inline Any written(Tensor x) { return x; }
inline Any written(std::string text) { return text; }
inline Any written(std::int64_t number) { return Scalar(number); }
inline Any written(const Dim& size) { return from_size(size); }
inline Any written(Any value) { return value; }

template <class T>
Any written(const std::vector<T>& items) {
    List list;
    for (const T& item : items) list.push_back(written(item));
    return list;
}

template <class T>
Any written(const std::map<std::string, T>& items) {
    Named named;
    for (const auto& [name, item] : items) named.emplace_back(name, written(item));
    return named;
}

template <TensorStruct T>
Any written(const T& results) {
    return written(tree::leaves(results));
}

template <class T>
inline constexpr bool is_positional =
    !OptionsStruct<T> && !std::same_as<T, Device> && !std::same_as<T, CallSite>;

/// Each is a static variable, which only links itself into a list while the library loads.
class Op {
public:
    template <class Result, class... Parameters>
    Op(const char* name, Result (*function)(Parameters...), const char* signature,
       const char* summary, OpKind kind = OpKind::plain) noexcept
        : name_(name),
          signature_(signature),
          summary_(summary),
          function_(reinterpret_cast<Erased>(function)),
          invoke_(invoke<Result, Parameters...>),
          types_(types<Result, std::decay_t<Parameters>...>),
          previous_(std::exchange(last_, this)),
          positionals_((0 + ... + static_cast<int>(is_positional<std::decay_t<Parameters>>))),
          kind_(kind),
          has_options_((OptionsStruct<std::decay_t<Parameters>> || ...)),
          has_device_((std::same_as<Parameters, Device> || ...)) {}
    Op(const Op&) = delete;
    Op& operator=(const Op&) = delete;

    static std::vector<const Op*> all();

    /// With a dot after its namespace.
    std::string name() const;
    /// Those of the last positional parameters.
    List defaults() const;
    OpDescription describe() const;

    Any operator()(const Request& request) const;

private:
    using Erased = void (*)();

    Given positional(const Request& request, int place) const;
    bool is_device(const std::string& keyword) const { return has_device_ && keyword == "device"; }
    Device device(const Request& request) const;

    // The positional parameters come before the others.
    template <class T>
    decltype(auto) parameter(const Request& request, int place) const {
        if constexpr (OptionsStruct<T>) {
            T fields;
            for (const auto& [keyword, value] : request.keywords) {
                if (!is_device(keyword)) set_field(fields, Given{value, request.op, keyword});
            }
            return fields;
        } else if constexpr (std::same_as<T, Device>) {
            return device(request);
        } else if constexpr (std::same_as<T, CallSite>) {
            return CallSite();
        } else {
            return read(positional(request, place), As<T>());
        }
    }

    template <class Result, class... Parameters>
    static Any invoke(const Op& op, const Request& request) {
        return op.invoke_with<Result, Parameters...>(request,
                                                     std::index_sequence_for<Parameters...>());
    }

    template <class Result, class... Parameters, std::size_t... places>
    Any invoke_with([[maybe_unused]] const Request& request, std::index_sequence<places...>) const {
        const auto function = reinterpret_cast<Result (*)(Parameters...)>(function_);
        if constexpr (std::is_void_v<Result>) {
            function(parameter<std::decay_t<Parameters>>(request, places)...);
            return {};
        } else {
            return written(function(parameter<std::decay_t<Parameters>>(request, places)...));
        }
    }

    template <class Result, class... Parameters>
    [[gnu::cold]] static OpDescription types() {
        OpDescription description{{}, annotation(As<Result>())};
        (add_parameters<Parameters>(description.parameters), ...);
        return description;
    }

    static inline constinit const Op* last_ = nullptr;

    const char* name_;
    const char* signature_;
    const char* summary_;
    Erased function_;
    Any (*invoke_)(const Op&, const Request&);
    OpDescription (*types_)();
    const Op* previous_;
    int positionals_;
    OpKind kind_;
    bool has_options_;
    bool has_device_;
};

}  // namespace fusile::dynamic
