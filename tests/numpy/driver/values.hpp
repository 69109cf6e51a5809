// Arguments and results as JSON. A tensor is a number in a table, and an options struct an object.
#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

// Not the kernel language, whose overloads would hide which function a name means.
#include <fusile/convolution.hpp>
#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/error.hpp>
#include <fusile/eval.hpp>
#include <fusile/indexing.hpp>
#include <fusile/io.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/options.hpp>
#include <fusile/random.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>
#include <fusile/stats.hpp>
#include <fusile/views.hpp>

namespace driver {

using namespace fusile;
using Json = nlohmann::json;

inline std::vector<Tensor> tensors;

template <class T>
struct As {};

template <class T>
    requires std::is_arithmetic_v<T>
T read(const Json& json, As<T>) {
    if (json.is_null()) return 0;
    return json.is_string() ? static_cast<T>(std::stod(json.get<std::string>())) : json.get<T>();
}

inline std::string read(const Json& json, As<std::string>) { return json; }
inline std::string read(const Json& json, As<std::string_view>) { return json; }
inline std::string read(const Json& json, As<std::filesystem::path>) { return json; }
inline Tensor read(const Json& json, As<Tensor>) { return tensors.at(json.at("tensor")); }
inline Device read(const Json& /*json*/, As<Device>) { return default_device(); }
inline CallSite read(const Json& /*json*/, As<CallSite>) { return {"python", 1}; }

/// Enumerators go by their numbers.
template <class T>
    requires std::is_enum_v<T>
T read(const Json& json, As<T>) {
    return static_cast<T>(json.get<int>());
}

template <class T>
std::optional<T> read(const Json& json, As<std::optional<T>>) {
    return json.is_null() ? std::nullopt : std::optional<T>(read(json, As<T>()));
}

template <class T>
std::vector<T> read(const Json& json, As<std::vector<T>>) {
    std::vector<T> values;
    for (const Json& item : json) values.push_back(read(item, As<T>()));
    return values;
}

template <class T>
std::map<std::string, T> read(const Json& json, As<std::map<std::string, T>>) {
    std::map<std::string, T> values;
    for (auto item = json.begin(); item != json.end(); ++item)
        values.emplace(item.key(), read(*item, As<T>()));
    return values;
}

inline Scalar read(const Json& json, As<Scalar>) {
    if (json.is_array())
        return std::complex(read(json[0], As<double>()), read(json[1], As<double>()));
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned()) return json.get<std::uint64_t>();
    return json.is_number_integer() ? Scalar(json.get<std::int64_t>())
                                    : Scalar(read(json, As<double>()));
}

inline Operand read(const Json& json, As<Operand>) {
    if (json.is_object()) return read(json, As<Tensor>());
    return read(json, As<Scalar>());
}

inline Axes read(const Json& json, As<Axes>) {
    if (json.is_null()) return {};
    return json.is_array() ? Axes(read(json, As<std::vector<int>>())) : Axes(json.get<int>());
}

inline Size2d read(const Json& json, As<Size2d>) {
    return json.is_array() ? Size2d(json[0], json[1]) : Size2d(json.get<std::int64_t>());
}

/// Sets the members that an object names.
struct Fields {
    const Json& json;

    template <class T>
    const Fields& operator()(const char* name, T& member) const {
        if (json.contains(name)) member = read(json[name], As<T>());
        return *this;
    }
};

inline void fill(Fields set, Slice& x) { set("start", x.start)("stop", x.stop)("step", x.step); }
inline void fill(Fields set, Padding& x) { set("before", x.before)("after", x.after); }
inline void fill(Fields set, Options& x) {
    set("vendor_libraries", x.vendor_libraries)("deterministic", x.deterministic);
}
inline void fill(Fields set, ReduceOptions& x) { set("keepdims", x.keepdims); }
inline void fill(Fields set, VarianceOptions& x) {
    set("keepdims", x.keepdims)("correction", x.correction);
}
inline void fill(Fields set, NormOptions& x) { set("keepdims", x.keepdims)("ord", x.ord); }
inline void fill(Fields set, CumulativeOptions& x) { set("include_initial", x.include_initial); }
inline void fill(Fields set, LinspaceOptions& x) { set("dtype", x.dtype)("endpoint", x.endpoint); }
inline void fill(Fields set, EyeOptions& x) {
    set("columns", x.columns)("k", x.k)("dtype", x.dtype);
}
inline void fill(Fields set, IndexOptions& x) { set("mode", x.mode)("fill_value", x.fill_value); }
inline void fill(Fields set, PadOptions& x) { set("mode", x.mode)("value", x.value); }
inline void fill(Fields set, SortOptions& x) { set("descending", x.descending); }
inline void fill(Fields set, TopKOptions& x) { set("largest", x.largest); }
inline void fill(Fields set, SearchOptions& x) { set("side", x.side); }
inline void fill(Fields set, CholeskyOptions& x) { set("upper", x.upper); }
inline void fill(Fields set, NpzOptions& x) { set("compress", x.compress); }
inline void fill(Fields set, random::UniformOptions& x) {
    set("low", x.low)("high", x.high)("dtype", x.dtype);
}
inline void fill(Fields set, random::CategoricalOptions& x) { set("shape", x.shape); }
inline void fill(Fields set, nn::NormOptions& x) { set("epsilon", x.epsilon); }
inline void fill(Fields set, nn::RunningStatistics& x) {
    set("mean", x.mean)("variance", x.variance);
}
inline void fill(Fields set, nn::BatchNormOptions& x) {
    set("training", x.training)("momentum", x.momentum)("channels", x.channels);
}
inline void fill(Fields set, nn::GeluOptions& x) { set("approximate", x.approximate); }
inline void fill(Fields set, nn::CrossEntropyOptions& x) {
    set("reduction", x.reduction)("label_smoothing", x.label_smoothing)("ignore_index",
                                                                        x.ignore_index);
}
inline void fill(Fields set, nn::AttentionOptions& x) {
    set("is_causal", x.is_causal)("mask", x.mask)("scale", x.scale);
}

template <class Size>
void fill(Fields set, ConvOptions<Size>& x) {
    set("stride", x.stride)("padding", x.padding)("output_padding", x.output_padding);
    set("dilation", x.dilation)("groups", x.groups)("channels", x.channels);
}

template <class Size>
void fill(Fields set, PoolOptions<Size>& x) {
    set("stride", x.stride)("padding", x.padding)("dilation", x.dilation)("channels", x.channels);
    set("ceil_mode", x.ceil_mode)("count_include_pad", x.count_include_pad);
}

template <class T>
    requires std::is_aggregate_v<T>
T read(const Json& json, As<T>) {
    T value;
    fill(Fields{json}, value);
    return value;
}

inline Json written(const std::string& text) { return text; }
inline Json written(const Metadata& metadata) { return metadata; }

inline Json written(const Tensor& tensor) {
    tensors.push_back(tensor);
    return {{"tensor", tensors.size() - 1},
            {"dtype", to_string(tensor.dtype())},
            {"shape", tensor.shape()}};
}

inline Json written(const std::vector<Tensor>& list) {
    Json json = Json::array();
    for (const Tensor& tensor : list) json.push_back(written(tensor));
    return json;
}

inline Json written(const NamedTensors& named) {
    Json json = Json::object();
    for (const auto& [name, tensor] : named) json[name] = written(tensor);
    return json;
}

inline Json written(const nn::BatchNorm& x) { return written(tree::leaves(x)); }
inline Json written(const TopK& x) { return written(std::vector{x.values, x.indices}); }
inline Json written(const UniqueCounts& x) { return written(std::vector{x.values, x.counts}); }
inline Json written(const UniqueInverse& x) {
    return written(std::vector{x.values, x.inverse_indices});
}
inline Json written(const UniqueAll& x) {
    return written(std::vector{x.values, x.indices, x.inverse_indices, x.counts});
}

}  // namespace driver
