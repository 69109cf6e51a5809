// Names for the fields of a struct and the values of an enum that ops take.
//
// Each is given once, in the namespace of its type: beside the ops that take it, or here if those
// are in several files.

#pragma once

#include <tuple>
#include <utility>

#include <fusile/convolution.hpp>
#include <fusile/fft.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

// clang-format off
/// All the fields, in order; a missing one does not compile. Those of an options struct are the
/// keywords of the ops that take it.
#define FUSILE_FIELDS(Struct, ...) \
    _Pragma("GCC diagnostic push") \
    _Pragma("GCC diagnostic ignored \"-Wshadow\"") /* by `keepdims` */ \
    inline auto fields_of(Struct& whole) { \
        auto& [__VA_ARGS__] = whole; \
        return ::std::pair(#__VA_ARGS__, ::std::tie(__VA_ARGS__)); \
    } \
    _Pragma("GCC diagnostic pop")
// clang-format on

/// What callers write for each value, in order.
#define FUSILE_ENUMERATORS(Enum, ...) \
    constexpr const char* names_of(Enum) { return #__VA_ARGS__; }

namespace fusile {

FUSILE_ENUMERATORS(Channels, first, last)
FUSILE_ENUMERATORS(PadMode, constant, edge, reflect, wrap)
FUSILE_FIELDS(Conv1dOptions, stride, padding, output_padding, dilation, groups, channels,
              padding_after)
FUSILE_FIELDS(Conv2dOptions, stride, padding, output_padding, dilation, groups, channels,
              padding_after)
FUSILE_FIELDS(Conv3dOptions, stride, padding, output_padding, dilation, groups, channels,
              padding_after)
FUSILE_FIELDS(Slice, start, stop, step)

namespace fft {
FUSILE_ENUMERATORS(Norm, backward, ortho, forward)
}

}  // namespace fusile

namespace fusile::dynamic {

template <class T>
concept HasFields = requires(T& whole) { fields_of(whole); };

/// A struct that `FUSILE_TREE` has made a tree of tensors.
template <class T>
concept TensorStruct = requires { T::fusile_field_names(); };

/// Whether its fields are an op's keywords.
template <class T>
concept OptionsStruct = HasFields<T> && !TensorStruct<T>;

}  // namespace fusile::dynamic
