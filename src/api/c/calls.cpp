// Ops by name, and files.

#include <array>

#include <fusile/dynamic.hpp>
#include <fusile/io.hpp>

#include "api/c/boundary.hpp"

namespace fusile::capi {
namespace {

using dynamic::Any;

// No op takes lists that nest as deep, and one that holds itself would never end.
constexpr int max_nesting = 8;

Any value_of(const fusile_arg& arg, int depth);

// Those without names, and those with.
std::pair<dynamic::List, dynamic::Named> values_of(const fusile_arg* args, std::size_t count,
                                                   int depth) {
    if (depth > max_nesting) fail<ValueError>("lists nest more than {} deep", max_nesting);
    std::pair<dynamic::List, dynamic::Named> values;
    for (const fusile_arg& arg : items_at(args, count, "the list of arguments")) {
        (arg.name != nullptr ? values.second.emplace_back(arg.name, Any()).second
                             : values.first.emplace_back()) = value_of(arg, depth);
    }
    return values;
}

Any value_of(const fusile_arg& arg, int depth) {
    const int kind = arg.kind;
    switch (kind) {
    case FUSILE_ARG_NONE: return {};
    case FUSILE_ARG_BOOL: return Scalar(arg.value.integer != 0);
    case FUSILE_ARG_INT: return Scalar(arg.value.integer);
    case FUSILE_ARG_UINT: return Scalar(arg.value.natural);
    case FUSILE_ARG_FLOAT: return Scalar(arg.value.parts[0]);
    case FUSILE_ARG_COMPLEX: return Scalar(std::complex(arg.value.parts[0], arg.value.parts[1]));
    case FUSILE_ARG_TEXT: return std::string(non_null(arg.value.text, "the text"));
    case FUSILE_ARG_TENSOR: return tensor_of(arg.value.tensor);
    case FUSILE_ARG_INTS: {
        dynamic::List list;
        for (const std::int64_t number : items_at(arg.value.integers, arg.count, "the integers"))
            list.emplace_back(Scalar(number));
        return list;
    }
    case FUSILE_ARG_LIST: {
        auto [list, named] = values_of(arg.value.items, arg.count, depth + 1);
        if (!list.empty() && !named.empty())
            throw ValueError("a list names only some of its items");
        return named.empty() ? Any(std::move(list)) : Any(std::move(named));
    }
    case FUSILE_ARG_EXTENT: {
        const Dims& shape = tensor_of(arg.value.tensor).dims();
        if (arg.count >= shape.size())
            fail<ShapeError>("a tensor with {} axes has no axis {}", shape.size(), arg.count);
        return dynamic::from_size(shape[arg.count]);
    }
    default: fail<TypeError>("{} is no fusile_kind", kind);
    }
}

Any call_op(const char* op, const fusile_arg* args, std::size_t count) {
    const auto [arguments, keywords] = values_of(args, count, 0);
    return dynamic::call(non_null(op, "the op's name"), arguments, keywords, CallSite());
}

void give_list(const char* op, const Any& value, fusile_list** result) {
    fusile_list list;
    const auto add = [&](const std::string& name, const Any& item) {
        const auto* tensor = std::get_if<Tensor>(&item);
        if (tensor == nullptr) fail<TypeError>("{} does not give tensors", op);
        list.tensors.push_back({*tensor});
        list.names.push_back(name);
    };
    if (const auto* items = std::get_if<dynamic::List>(&value)) {
        for (const Any& item : *items) add("", item);
    } else if (const auto* named = std::get_if<dynamic::Named>(&value)) {
        for (const auto& [name, item] : *named) add(name, item);
    } else if (!std::holds_alternative<std::monostate>(value)) {
        add("", value);
    }
    non_null(result, "the place for the list");
    *result = new fusile_list(std::move(list));
}

}  // namespace
}  // namespace fusile::capi

namespace fu = fusile;
namespace capi = fusile::capi;

fusile_arg fusile_arg_none() { return {}; }
fusile_arg fusile_arg_bool(bool value) { return {FUSILE_ARG_BOOL, {}, {}, {.integer = value}}; }
fusile_arg fusile_arg_int(int64_t value) { return {FUSILE_ARG_INT, {}, {}, {.integer = value}}; }
fusile_arg fusile_arg_uint(uint64_t value) { return {FUSILE_ARG_UINT, {}, {}, {.natural = value}}; }
fusile_arg fusile_arg_float(double value) {
    return {FUSILE_ARG_FLOAT, {}, {}, {.parts = {value, 0}}};
}
fusile_arg fusile_arg_text(const char* text) { return {FUSILE_ARG_TEXT, {}, {}, {.text = text}}; }

fusile_arg fusile_arg_complex(double real, double imaginary) {
    return {FUSILE_ARG_COMPLEX, {}, {}, {.parts = {real, imaginary}}};
}

fusile_arg fusile_arg_dtype(fusile_dtype dtype) {
    return fusile_arg_text(fusile_dtype_name(dtype));
}

fusile_arg fusile_arg_device(const fusile_device* device) {
    return fusile_arg_text(fusile_device_name(device));
}

fusile_arg fusile_arg_tensor(const fusile_tensor* tensor) {
    return {FUSILE_ARG_TENSOR, {}, {}, {.tensor = tensor}};
}

fusile_arg fusile_arg_ints(const int64_t* values, size_t count) {
    return {FUSILE_ARG_INTS, {}, count, {.integers = values}};
}

fusile_arg fusile_arg_list(const fusile_arg* items, size_t count) {
    return {FUSILE_ARG_LIST, {}, count, {.items = items}};
}

fusile_arg fusile_arg_extent(const fusile_tensor* tensor, size_t axis) {
    return {FUSILE_ARG_EXTENT, {}, axis, {.tensor = tensor}};
}

fusile_arg fusile_arg_named(const char* name, fusile_arg value) {
    value.name = name;
    return value;
}

fusile_status fusile_call(const char* op, const fusile_arg* args, size_t count,
                          fusile_tensor** result) {
    return capi::guarded([&] {
        const fu::dynamic::Any value = capi::call_op(op, args, count);
        if (result == nullptr && std::holds_alternative<std::monostate>(value)) return;
        const auto* tensor = std::get_if<fu::Tensor>(&value);
        if (tensor == nullptr)
            fu::fail<fu::TypeError>("{} does not give one tensor; use fusile_call_list", op);
        capi::non_null(result, "the place for the tensor");
        *result = new fusile_tensor{*tensor};
    });
}

fusile_status fusile_call_list(const char* op, const fusile_arg* args, size_t count,
                               fusile_list** results) {
    return capi::guarded([&] { capi::give_list(op, capi::call_op(op, args, count), results); });
}

const char* fusile_op_name(size_t index) {
    const char* name = nullptr;
    capi::guarded([&] {
        static const auto& names = *new std::vector(fu::dynamic::op_names());
        if (index < names.size()) name = names[index].data();
    });
    return name;
}

fusile_status fusile_load(const char* path, const fusile_device* device, fusile_list** tensors) {
    const std::array args = {fusile_arg_text(path),
                             fusile_arg_named("device", fusile_arg_device(device))};
    return fusile_call_list("load", args.data(), args.size(), tensors);
}

fusile_status fusile_save(const char* path, const char* const* names,
                          const fusile_tensor* const* tensors, size_t count) {
    return capi::guarded([&] {
        fu::NamedTensors named;
        for (const fusile_tensor* tensor : capi::items_at(tensors, count, "the tensors")) {
            const char* name =
                names != nullptr ? capi::non_null(names[named.size()], "a name") : "";
            if (!named.emplace(name, capi::tensor_of(tensor)).second)
                fu::fail<fu::ValueError>("two tensors have the name '{}'", name);
        }
        fu::save(capi::non_null(path, "the path"), named);
    });
}
