// A C++ function as an op that takes values of any type.

#pragma once

#include "ops/table/reading.hpp"

namespace fusile::dynamic {

struct Request {
    const char* op;
    const List& arguments;
    const Named& keywords;
};

inline Any written(Tensor x) { return x; }
inline Any written(std::string text) { return text; }
inline Any written(std::int64_t number) { return Scalar(number); }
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

template <class T>
    requires requires { T::fusile_field_names(); }
Any written(const T& results) {
    return written(tree::leaves(results));
}

template <class T>
inline constexpr bool is_positional =
    !OptionsStruct<T> && !std::same_as<T, Device> && !std::same_as<T, CallSite>;

class Op {
public:
    /// The defaults are those of the last positional parameters.
    template <class Result, class... Parameters>
    Op(Result (*function)(Parameters...), List defaults = {})
        : function_(reinterpret_cast<Erased>(function)),
          invoke_([](const Op& self, const Request& request) {
              return self.invoke<Result, Parameters...>(request,
                                                        std::index_sequence_for<Parameters...>());
          }),
          defaults_(std::move(defaults)),
          positionals_((0 + ... + static_cast<int>(is_positional<std::decay_t<Parameters>>))),
          has_options_((OptionsStruct<std::decay_t<Parameters>> || ...)),
          has_device_((std::same_as<Parameters, Device> || ...)) {}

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

    template <class Result, class... Parameters, std::size_t... places>
    Any invoke([[maybe_unused]] const Request& request, std::index_sequence<places...>) const {
        const auto function = reinterpret_cast<Result (*)(Parameters...)>(function_);
        if constexpr (std::is_void_v<Result>) {
            function(parameter<std::decay_t<Parameters>>(request, places)...);
            return {};
        } else {
            return written(function(parameter<std::decay_t<Parameters>>(request, places)...));
        }
    }

    Erased function_;
    Any (*invoke_)(const Op&, const Request&);
    List defaults_;
    int positionals_;
    bool has_options_;
    bool has_device_;
};

}  // namespace fusile::dynamic
