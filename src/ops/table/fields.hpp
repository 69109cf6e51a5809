// The names of the enumerators and of the structs' fields, each in its order.

#pragma once

#include <tuple>
#include <utility>

#include <fusile/convolution.hpp>
#include <fusile/creation.hpp>
#include <fusile/dist.hpp>
#include <fusile/factorisations.hpp>
#include <fusile/fft.hpp>
#include <fusile/indexing.hpp>
#include <fusile/io.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/nn.hpp>
#include <fusile/options.hpp>
#include <fusile/random.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>

namespace fusile::dynamic {

/// Words with ", " between them.
constexpr const char* names_of(Channels) { return "first, last"; }
constexpr const char* names_of(GridIndexing) { return "xy, ij"; }
constexpr const char* names_of(IndexMode) { return "raise, clamp, wrap, fill"; }
constexpr const char* names_of(NamedNorm) { return "fro, nuc"; }
constexpr const char* names_of(PadMode) { return "constant, edge, reflect, wrap"; }
constexpr const char* names_of(QrMode) { return "reduced, complete"; }
constexpr const char* names_of(Side) { return "left, right"; }
constexpr const char* names_of(dist::Reduction) { return "sum, mean, min, max, prod"; }
constexpr const char* names_of(fft::Norm) { return "backward, ortho, forward"; }
constexpr const char* names_of(nn::LossReduction) { return "mean, sum, none"; }

// The binding fails to compile if the struct gains a field that is not listed.
#define FUSILE_FIELDS(Struct, ...)                             \
    inline auto fields_of(Struct& whole) {                     \
        auto& [__VA_ARGS__] = whole;                           \
        return std::pair(#__VA_ARGS__, std::tie(__VA_ARGS__)); \
    }

FUSILE_FIELDS(Slice, start, stop, step)
FUSILE_FIELDS(Padding, before, after)
FUSILE_FIELDS(nn::RunningStatistics, mean, variance)

FUSILE_FIELDS(CholeskyOptions, upper)
FUSILE_FIELDS(Conv1dOptions, stride, padding, output_padding, dilation, groups, channels)
FUSILE_FIELDS(Conv2dOptions, stride, padding, output_padding, dilation, groups, channels)
FUSILE_FIELDS(CumulativeOptions, include_initial)
FUSILE_FIELDS(DiffOptions, n, prepend, append)
FUSILE_FIELDS(EyeOptions, columns, k, dtype)
FUSILE_FIELDS(IndexOptions, mode, fill_value)
FUSILE_FIELDS(LinspaceOptions, dtype, endpoint)
FUSILE_FIELDS(MatrixNormOptions, ord, keepdims)
FUSILE_FIELDS(NpzOptions, compress)
FUSILE_FIELDS(OptionChanges, fuse, deterministic, vendor_libraries, tf32, fast_math,
              flush_subnormals, threads, memory_limit)
FUSILE_FIELDS(PadOptions, mode, value)
FUSILE_FIELDS(Pool1dOptions, stride, padding, dilation, ceil_mode, count_include_pad, channels)
FUSILE_FIELDS(Pool2dOptions, stride, padding, dilation, ceil_mode, count_include_pad, channels)
FUSILE_FIELDS(QrOptions, mode)
FUSILE_FIELDS(RankOptions, rtol)
FUSILE_FIELDS(ReduceOptions, keepdims)
FUSILE_FIELDS(SearchOptions, side)
FUSILE_FIELDS(SortOptions, descending)
FUSILE_FIELDS(SvdOptions, full_matrices)
FUSILE_FIELDS(TopKOptions, largest)
FUSILE_FIELDS(VarianceOptions, correction, keepdims)
FUSILE_FIELDS(VectorNormOptions, ord, keepdims)
FUSILE_FIELDS(dist::BucketOptions, bucket_bytes)
FUSILE_FIELDS(dist::InitOptions, timeout_seconds)
FUSILE_FIELDS(fft::FrequencyOptions, d, dtype)
FUSILE_FIELDS(fft::Options, n, norm)
FUSILE_FIELDS(fft::OptionsN, s, norm)
FUSILE_FIELDS(nn::AttentionOptions, is_causal, mask, scale)
FUSILE_FIELDS(nn::BatchNormOptions, training, momentum, epsilon, channels)
FUSILE_FIELDS(nn::CrossEntropyOptions, reduction, label_smoothing, ignore_index)
FUSILE_FIELDS(nn::GeluOptions, approximate)
FUSILE_FIELDS(nn::NormOptions, epsilon)
FUSILE_FIELDS(random::CategoricalOptions, shape)
FUSILE_FIELDS(random::UniformOptions, low, high, dtype)

#undef FUSILE_FIELDS

template <class T>
concept HasFields = requires(T& whole) { fields_of(whole); };

/// Whether its fields are an op's keywords.
template <class T>
concept OptionsStruct = HasFields<T> && !std::same_as<T, nn::RunningStatistics>;

}  // namespace fusile::dynamic
