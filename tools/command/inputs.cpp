#include "inputs.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include <fusile/fusile.hpp>

namespace fusile::command {
namespace {

template <class Items, class Name>
std::string names_of(const Items& items, const Name& name) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ", ") + printable(name(item));
    return text.empty() ? "none" : text;
}

class InputList {
public:
    InputList(const Graph& graph, Device device)
        : specs_(graph.inputs()), device_(device), inputs_(specs_.size()) {}

    void add(const std::string& argument) {
        // A file's own name may have an equals sign.
        const auto named = std::ranges::find_if(
            specs_, [&](const Spec& spec) { return argument.starts_with(spec.name + '='); });
        if (named != specs_.end())
            return add_named(*named, argument.substr(named->name.size() + 1));
        if (argument.find('=') != std::string::npos && !std::filesystem::exists(argument))
            refuse_name(argument.substr(0, argument.find('=')));
        for (const auto& [name, tensor] : load(argument, device_))
            set(name.empty() ? first_without_value(argument) : place_of(name), tensor);
    }

    std::vector<Tensor> finish() && {
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            if (!inputs_[i].has_value())
                throw ValueError(fmt::format("the input '{0}' is missing; pass {0}=FILE.npy",
                                             printable(specs_[i].name)));
        }
        return std::move(inputs_);
    }

private:
    [[noreturn]] void refuse_name(std::string_view name) const {
        throw ValueError(fmt::format("the model has no input named '{}'; its inputs are {}",
                                     printable(name),
                                     names_of(specs_, [](const Spec& x) { return x.name; })));
    }

    std::size_t place_of(const std::string& name) const {
        const auto found = std::ranges::find(specs_, name, &Spec::name);
        if (found == specs_.end()) refuse_name(name);
        return found - specs_.begin();
    }

    std::size_t first_without_value(const std::string& file) const {
        const auto found = std::ranges::find_if_not(inputs_, &Tensor::has_value);
        if (found == inputs_.end())
            throw ValueError(fmt::format("the model has no input left for {}", file));
        return found - inputs_.begin();
    }

    void add_named(const Spec& spec, const std::string& file) {
        const NamedTensors tensors = load(file, device_);
        const auto found = tensors.size() == 1 ? tensors.begin() : tensors.find(spec.name);
        if (found == tensors.end())
            throw ValueError(
                fmt::format("{} has no tensor named '{}'", file, printable(spec.name)));
        set(place_of(spec.name), found->second);
    }

    void set(std::size_t place, const Tensor& tensor) {
        if (inputs_[place].has_value())
            throw ValueError(
                fmt::format("the input '{}' is given twice", printable(specs_[place].name)));
        inputs_[place] = tensor;
    }

    const std::vector<Spec>& specs_;
    Device device_;
    std::vector<Tensor> inputs_;
};

}  // namespace

std::vector<Tensor> load_inputs(const Graph& graph, std::span<const std::string> arguments,
                                Device device) {
    InputList inputs(graph, device);
    for (const std::string& argument : arguments) inputs.add(argument);
    return std::move(inputs).finish();
}

std::map<std::string, std::int64_t> choose_sizes(const Graph& graph,
                                                 std::span<const std::string> arguments) {
    const auto name_of = [](const Dim& dim) { return to_string(dim); };
    std::map<std::string, std::int64_t> sizes;
    for (const Dim& dim : graph.dims())
        sizes[name_of(dim)] = std::max<std::int64_t>(dim.bounds().min, 1);
    for (const std::string& argument : arguments) {
        const std::size_t equals = std::min(argument.find('='), argument.size());
        const std::string name = argument.substr(0, equals);
        const auto dim = std::ranges::find(graph.dims(), name, name_of);
        if (dim == graph.dims().end())
            throw ValueError(fmt::format("the model has no size named '{}'; its sizes are {}", name,
                                         names_of(graph.dims(), name_of)));
        const char* const last = argument.data() + argument.size();
        std::int64_t& value = sizes[name];
        const auto [end, error] =
            std::from_chars(std::min(argument.data() + equals + 1, last), last, value);
        const auto [min, max] = dim->bounds();
        if (error != std::errc() || end != last || value < min || value > max.value_or(value))
            throw ValueError(fmt::format("--dim {}: use {}=N, with N at least {}{}", argument, name,
                                         min, max ? fmt::format(" and at most {}", *max) : ""));
    }
    return sizes;
}

std::vector<Tensor> random_inputs(const Graph& graph,
                                  const std::map<std::string, std::int64_t>& sizes, Device device) {
    std::vector<Tensor> inputs;
    for (const Spec& spec : graph.inputs()) {
        const Tensor normal = random::normal(random::key(inputs.size(), device),
                                             detail::shape_at(spec.shape, sizes), float32);
        const bool is_exact = can_cast(spec.dtype, int64) || spec.dtype == uint64;
        inputs.push_back(astype(is_exact ? normal > 0 : normal, spec.dtype));
    }
    return inputs;
}

std::string printable(std::string_view text) {
    std::string shown;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return shown;
}

}  // namespace fusile::command
