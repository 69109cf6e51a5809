// Kernels that programs write themselves. docs/kernels.md is their manual.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <tuple>

#include <fusile/lang/atomics.hpp>
#include <fusile/lang/collectives.hpp>
#include <fusile/lang/invocation.hpp>
#include <fusile/lang/matrix.hpp>
#include <fusile/lang/scalar_ops.hpp>
#include <fusile/lang/warpgroups.hpp>
#include <fusile/tensor.hpp>

namespace fusile {

/// A count along one, two or three axes: `n`, `{width, height}`. A grid's may be Dims.
class Extents {
public:
    /// None given.
    Extents() = default;
    template <class... N>
        requires(sizeof...(N) >= 1 && sizeof...(N) <= 3 && ((Int<N> || std::same_as<N, Dim>)&&...))
    Extents(N... counts) : counts_{std::move(counts)...}, axes_(sizeof...(N)) {}

    int axes() const { return axes_; }
    Dim dim(int axis) const { return axis < axes_ ? counts_[axis] : 1; }
    std::int64_t operator[](int axis) const { return dim(axis).value(); }

private:
    std::array<Dim, 3> counts_ = {};
    int axes_ = 0;
};

struct LaunchOptions {
    /// The invocations of a group. By default 256, or 32 x 8.
    Extents group = {};
    /// The size of a `Vec` whose type does not give one: a power of two up to 16.
    int vector_width = 1;
    /// Off, an access out of bounds is undefined. On, it is skipped, and reading a result throws.
    /// In a Graph it is always on.
    bool check_bounds = true;
};

/// What `threads` and `groups` give.
struct Grid {
    Extents count;
    bool counts_groups = false;
    LaunchOptions options = {};
    CallSite site = {};
};

/// At least so many invocations: each axis is rounded up to whole groups.
inline Grid threads(const Extents& count, const LaunchOptions& options = {},
                    CallSite site = CallSite::current()) {
    return {count, false, options, site};
}

inline Grid groups(const Extents& count, const LaunchOptions& options = {},
                   CallSite site = CallSite::current()) {
    return {count, true, options, site};
}

namespace detail {

struct KernelParameter {
    enum class Role : std::uint8_t { number, input, update, output };

    Role role;
    DType dtype;
    int width = 1;
};

struct KernelArgument {
    std::optional<Scalar> number = {};
    const Tensor* tensor = nullptr;
    Tensor* result = nullptr;
};

/// A kernel's name and its traces so far.
class KernelTraces;
std::shared_ptr<KernelTraces> make_traces(std::string name, bool holds_references);

/// What the kernel prints goes to `printed`, or without that to the standard output.
void launch(KernelTraces& traces, const Grid& grid, const void* types,
            std::span<const KernelParameter> parameters, std::span<const KernelArgument> arguments,
            Callback<void()> trace, std::string* printed = nullptr);
/// Of the first tensor that does not stand for a number. The others among these are null.
DType first_dtype(std::initializer_list<const Tensor*> arguments);
[[noreturn]] void refuse_dtype(const KernelTraces& traces, DType dtype);

Id number_parameter(int position);
ArrayId array_parameter(int position);

template <class Parameter>
struct Passing {
    static_assert(sizeof(Parameter) == 0,
                  "a kernel's parameters are fu::In, fu::InOut, fu::Out and fu::Value");
};

template <class T>
struct Passing<Value<T>> {
    static constexpr KernelParameter parameter = {KernelParameter::Role::number, dtype_for<T>};
    static Value<T> traced(int position) { return Value<T>(number_parameter(position)); }

    template <class A>
    static KernelArgument argument(A&& given) {
        static_assert(
            RealElement<std::remove_cvref_t<A>> || TensorLike<A>,
            "wrong launch argument: a fu::Value takes a C++ number, or a tensor of shape {}");
        if constexpr (RealElement<std::remove_cvref_t<A>>) return {.number = given};
        if constexpr (TensorLike<A>) return {.tensor = &given};
        return {};
    }
};

template <template <class> class Array, class T>
    requires std::constructible_from<Array<T>, ArrayId>
struct Passing<Array<T>> {
    static constexpr bool is_input = std::same_as<Array<T>, In<T>>;
    static constexpr KernelParameter parameter = {is_input ? KernelParameter::Role::input
                                                  : std::same_as<Array<T>, Out<T>>
                                                      ? KernelParameter::Role::output
                                                      : KernelParameter::Role::update,
                                                  dtype_in<T>, Contents<T>::width};
    static Array<T> traced(int position) { return Array<T>(array_parameter(position)); }

    template <class A>
    static KernelArgument argument(A&& given) {
        static_assert(TensorLike<A>,
                      "wrong launch argument: this parameter takes a fu::Tensor; for a number, use "
                      "fu::Value");
        static_assert(is_input || std::is_convertible_v<A, Tensor&>,
                      "wrong launch argument: fu::InOut and fu::Out take a Tensor variable that is "
                      "not const, which then names the result");
        KernelArgument argument = {};
        if constexpr (TensorLike<A>) argument.tensor = &given;
        if constexpr (!is_input && std::is_convertible_v<A, Tensor&>) argument.result = &given;
        return argument;
    }
};

}  // namespace detail

/// What `fu::kernel` gives. It is traced once for each device, set of options and ranks of its
/// tensors, and copies share the traces. A lambda that captures by reference is traced at each
/// launch, so that it sees what has changed.
template <class Body>
class Kernel {
public:
    // A class with a reference in it has no standard layout.
    Kernel(std::string name, Body body)
        : traces_(detail::make_traces(std::move(name), !std::is_standard_layout_v<Body>)),
          body_(std::move(body)) {}

    /// Adds a launch to the lazy graph, on the tensors' device. The lambda's template arguments are
    /// `Types`. If it has just one, the first tensor's dtype can stand for it.
    template <class... Types, class... Arguments>
    void launch(const Grid& grid, Arguments&&... arguments) const {
        if constexpr (sizeof...(Types) > 0) {
            launch_body<Types...>(&Body::template operator()<Types...>, grid,
                                  std::forward<Arguments>(arguments)...);
        } else if constexpr (requires { &Body::operator(); }) {
            launch_body(&Body::operator(), grid, std::forward<Arguments>(arguments)...);
        } else {
            const DType dtype = detail::first_dtype({as_tensor(arguments)...});
            const auto launch_if = [&]<class T>(T /*type*/) {
                if constexpr (requires { &Body::template operator()<T>; }) {
                    if (dtype != detail::dtype_for<T>) return false;
                    launch<T>(grid, std::forward<Arguments>(arguments)...);
                    return true;
                }
                return false;
            };
            const auto launch_any = [&](auto... types) { return (launch_if(types) || ...); };
            if (!launch_any(float(), double(), Float16(), BFloat16(), std::int8_t(), std::int16_t(),
                            std::int32_t(), std::int64_t(), std::uint8_t(), std::uint16_t(),
                            std::uint32_t(), std::uint64_t()))
                detail::refuse_dtype(*traces_, dtype);
        }
    }

private:
    template <class Parameter>
    using Passing = detail::Passing<std::remove_cvref_t<Parameter>>;

    template <class Argument>
    static const Tensor* as_tensor(const Argument& argument) {
        if constexpr (TensorLike<Argument>) return &argument;
        return nullptr;
    }

    template <class... Types, class... Parameters, class... Arguments>
    void launch_body(void (Body::*body)(Parameters...) const, const Grid& grid,
                     Arguments&&... arguments) const {
        static_assert(sizeof...(Parameters) == sizeof...(Arguments),
                      "wrong launch arguments: pass the grid, and then one for each of the "
                      "kernel's parameters");
        if constexpr (sizeof...(Parameters) == sizeof...(Arguments)) {
            constexpr std::size_t count = sizeof...(Parameters);
            const std::array<detail::KernelParameter, count> parameters = {
                Passing<Parameters>::parameter...};
            const std::array<detail::KernelArgument, count> given = {
                Passing<Parameters>::argument(std::forward<Arguments>(arguments))...};
            detail::launch(*traces_, grid, &detail::type_tag<Types...>, parameters, given, [&] {
                [&]<int... positions>(std::integer_sequence<int, positions...>) {
                    // In braces, so that the arrays are declared in order.
                    std::tuple<std::remove_cvref_t<Parameters>...> traced{
                        Passing<Parameters>::traced(positions)...};
                    (body_.*body)(std::get<positions>(traced)...);
                }(std::make_integer_sequence<int, count>());
            });
        }
    }

    std::shared_ptr<detail::KernelTraces> traces_;
    Body body_;
};

/// `auto scale = fu::kernel("scale", [](fu::InOut<float> x, fu::Value<float> by) { ... });`
template <class Body>
Kernel<Body> kernel(std::string name, Body body) {
    return {std::move(name), std::move(body)};
}

}  // namespace fusile
