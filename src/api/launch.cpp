// A launch of a user's kernel: checking it, tracing it once, and adding it to the graph.

#include "api/launch.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <limits>
#include <list>

#include <fusile/creation.hpp>
#include <fusile/kernel.hpp>
#include <fusile/transforms/flat.hpp>

#include "api/evaluate.hpp"
#include "api/promotion.hpp"
#include "api/tracing.hpp"
#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "base/types/lru_cache.hpp"
#include "compile/device_context.hpp"
#include "kernel/frontend/invocation.hpp"
#include "kernel/frontend/log.hpp"
#include "kernel/passes/user_kernels.hpp"

namespace fusile {
namespace {

bool are_kernels_portable() { return is_exporting() && !ForeignTarget::is_in_force(); }

const Target& target_for_kernels(Device device) {
    return are_kernels_portable() ? lower::portable_target() : target_for(device);
}

}  // namespace

Capabilities capabilities(Device device) {
    return frontend::capabilities_of(target_for_kernels(device));
}

std::vector<Tensor> add_launch(const Call& call, const graph::Launch& launch,
                               std::vector<Tensor> operands,
                               const std::vector<graph::TensorType>& types, Device device) {
    std::vector<Tensor> results;
    if (is_zero(launch.groups)) {
        for (const auto& [operand, result] : launch.kernel->bindings) {
            if (!result) continue;
            const auto& [dtype, shape] = types[*result];
            results.push_back(operand ? operands[*operand]
                                      : call.filled({dtype, 0}, shape, device));
        }
        return results;
    }

    // The graph holds nothing empty, and no index reaches these stand-ins.
    const Dims stand_in = {16};
    for (Tensor& x : operands) {
        if (is_zero(x.count())) x = call.filled({x.dtype(), 0}, stand_in, device);
    }
    std::vector<graph::TensorType> written = types;
    for (graph::TensorType& type : written) {
        if (type.is_empty()) type.shape = stand_in;
    }
    results = call.add_all(launch, operands, std::move(written), device);
    for (std::size_t i = 0; i < types.size(); ++i) {
        if (types[i].is_empty()) results[i] = call.stored(nullptr, types[i], device);
    }
    return results;
}

namespace detail {

class KernelTraces {
public:
    struct Trace {
        std::shared_ptr<const graph::UserKernel> kernel;
        std::vector<frontend::Quantity> arguments;
        std::vector<frontend::LogLine> log_lines;
    };

    KernelTraces(std::string given_name, bool can_change)
        : name(std::move(given_name)), is_traced_anew(can_change) {}

    const std::string name;
    const bool is_traced_anew;  // at each launch
    LruCache<Trace> traces{256};
};

namespace {

using Role = KernelParameter::Role;

// A tensor that stands for a number has no say in a launch's device or type, unless all do.
const Tensor* leading_tensor(std::span<const Tensor* const> tensors) {
    const Tensor* leading = nullptr;
    for (const Tensor* x : tensors) {
        if (x != nullptr && (leading == nullptr || (is_weak(*leading) && !is_weak(*x))))
            leading = x;
    }
    return leading;
}

class Launcher {
public:
    Launcher(KernelTraces& kernel, const Grid& grid, std::span<const KernelParameter> parameters,
             std::span<const KernelArgument> arguments)
        : call_("launch", grid.site),
          kernel_(kernel),
          grid_(grid),
          parameters_(parameters.begin(), parameters.end()),
          arguments_(arguments.begin(), arguments.end()),
          device_(find_device()),
          target_(target_for_kernels(device_)) {
        variant_.is_portable = are_kernels_portable();
        variant_.vector_width = grid.options.vector_width;
        variant_.check_bounds = grid.options.check_bounds;
        if (!std::has_single_bit<unsigned>(variant_.vector_width) || variant_.vector_width > 16)
            refuse("the vector_width is {}; use 1, 2, 4, 8 or 16", variant_.vector_width);
        lay_out_grid();
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (parameters[i].role == Role::number && arguments[i].tensor != nullptr)
                take_number_from_tensor(i);
            shapes_.push_back(parameters_[i].role == Role::number ? Dims() : shape_in_vectors(i));
            variant_.ndims.push_back(static_cast<int>(shapes_.back().size()));
        }
    }

    /// Returns what the kernel prints.
    std::string run(const void* types, Callback<void()> body) {
        const auto trace = find_or_trace(types, body);
        graph::Launch launch{trace->kernel,
                             counts_[0] * counts_[1] * counts_[2],
                             variant_.group[0] * variant_.group[1] * variant_.group[2],
                             {}};
        for (const frontend::Quantity& quantity : trace->arguments) add_argument(launch, quantity);
        if (is_zero(launch.groups)) return {};

        std::vector<Tensor> operands;
        std::vector<graph::TensorType> results;
        const auto bind = [&](Role role, const Tensor& x) {
            if (role != Role::output) {
                operands.push_back(x);
            } else if (variant_.is_portable) {
                operands.push_back(call_.filled({x.dtype(), 0}, x.dims(), device_));
            }
            if (role != Role::input) results.push_back({x.dtype(), x.dims()});
        };
        for (std::size_t i = 0; i < parameters_.size(); ++i) {
            if (arguments_[i].tensor != nullptr) bind(parameters_[i].role, *arguments_[i].tensor);
        }
        if (!trace->log_lines.empty())
            bind(Role::update, zeros({frontend::log_words}, uint32, device_));
        if (results.empty()) refuse("it has no effect; give it a fu::Out or a fu::InOut");

        const std::vector<Tensor> computed =
            add_launch(call_, launch, std::move(operands), results, device_);
        auto next = computed.begin();
        for (const KernelArgument& argument : arguments_) {
            if (argument.result != nullptr) *argument.result = *next++;
        }
        if (trace->log_lines.empty()) return {};
        return read_log(trace->log_lines, read_unchecked(computed.back()));
    }

private:
    template <class Exception = ValueError, class... Values>
    [[noreturn]] void refuse(fmt::format_string<Values...> why, Values&&... values) const {
        fail<Exception>("kernel {}: {}", kernel_.name,
                        fmt::format(why, std::forward<Values>(values)...));
    }

    // Reads the log without checking indices, since it matters most when an access has failed.
    static std::vector<std::uint32_t> read_unchecked(const Tensor& log) {
        start_evaluating({&node_of(log), 1}, Keep::reductions);
        const runtime::Buffer& buffer = *node_of(log)->stored()->buffers[result_of(log)];
        std::vector<std::uint32_t> words(log.size());
        buffer.driver().download(words.data(), buffer.memory());
        return words;
    }

    Device find_device() const {
        std::vector<const Tensor*> tensors;
        for (const KernelArgument& argument : arguments_) tensors.push_back(argument.tensor);
        const Tensor* first = leading_tensor(tensors);
        for (std::size_t i = 0; i < arguments_.size(); ++i) {
            const KernelArgument& argument = arguments_[i];
            if (argument.tensor == nullptr) continue;
            if (parameters_[i].role != Role::number || !is_weak(*argument.tensor))
                call_.require_same_device(*first, *argument.tensor);
            if (argument.result != nullptr &&
                std::ranges::count(arguments_, argument.result, &KernelArgument::result) > 1)
                refuse("one Tensor is passed for two results; pass a variable for each");
        }
        return first != nullptr ? first->device() : default_device();
    }

    // Unless the host has the number now, the parameter becomes an input that the kernel loads.
    void take_number_from_tensor(std::size_t i) {
        const Tensor& given = *arguments_[i].tensor;
        const DType dtype = parameters_[i].dtype;
        if (given.ndim() != 0) {
            refuse<ShapeError>(
                "argument {} has shape {}, and a fu::Value takes a number or shape (); declare the "
                "parameter fu::In",
                i + 1, format_shape(given.dims()));
        }
        if (const std::optional<Scalar> known = number_of(given)) {
            arguments_[i] = {.number = known};
            return;
        }
        parameters_[i].role = Role::input;
        if (const graph::Weak* number = as_weak(given)) {
            require_number_fits(i, given.dtype());
            arguments_[i].tensor = &numbers_.emplace_back(in_dtype(call_, *number, dtype, device_));
        }
    }

    void require_number_fits(std::size_t i, DType given) const {
        const DType dtype = parameters_[i].dtype;
        if (is_complex(given))
            refuse<TypeError>("argument {} is complex; pass its two parts", i + 1);
        if (is_float(given) && !is_float(dtype))
            refuse<TypeError>("argument {} is a float, and its parameter takes {}; round it first",
                              i + 1, dtype);
    }

    void lay_out_grid() {
        const int most =
            variant_.is_portable ? lower::max_portable_group_size : target_.max_user_group_size;
        const int usual = std::min(most, 256);
        const int usual_row = std::min(usual, 32);
        const Extents group = grid_.options.group.axes() > 0 ? grid_.options.group
                              : grid_.count.axes() > 1       ? Extents(usual_row, usual / usual_row)
                                                             : Extents(usual);
        variant_.grid_axes = grid_.count.axes();
        double invocations = 1;
        double groups = 1;
        for (int axis = 0; axis < 3; ++axis) {
            const Dim count = grid_.count.dim(axis);
            if (always_at_most(count, -1) || always_at_most(max_elements + 1, count) ||
                group[axis] < 1)
                refuse(
                    "axis {} has a count of {} in groups of {}; neither may be negative, nor a "
                    "group empty",
                    axis, count, group[axis]);
            invocations *= static_cast<double>(group[axis]);
            if (invocations > most)
                refuse("the group is too large; this device takes {} invocations", most);
            variant_.group[axis] = static_cast<int>(group[axis]);
            counts_[axis] = grid_.counts_groups ? count : ceil_div(count, Dim(group[axis]));
            groups *= static_cast<double>(counts_[axis].bounds().min);
        }
        if (groups > std::numeric_limits<std::int32_t>::max())
            refuse(
                "{} groups are more than 2^31 - 1; let each invocation loop over several elements",
                groups);
    }

    int width_of(std::size_t i) const {
        return parameters_[i].width == fusile::launch_width ? variant_.vector_width
                                                            : parameters_[i].width;
    }

    Dims shape_in_vectors(std::size_t i) const {
        const Tensor& x = *arguments_[i].tensor;
        if (x.dtype() != parameters_[i].dtype) {
            refuse<TypeError>(
                "argument {} is {}, and its parameter takes {}; convert it with astype", i + 1,
                x.dtype(), parameters_[i].dtype);
        }
        Dims shape = x.dims();
        if (width_of(i) <= 1) return shape;
        if (shape.empty() || shape.back() % width_of(i) != 0) {
            refuse<ShapeError>(
                "argument {} has shape {}, whose last axis is no whole number of vectors of {}; "
                "pad it, or use narrower ones",
                i + 1, format_shape(shape), width_of(i));
        }
        shape.back() /= width_of(i);
        return shape;
    }

    std::shared_ptr<const KernelTraces::Trace> find_or_trace(const void* types,
                                                             Callback<void()> body) {
        ByteWriter key;
        key.write(std::bit_cast<std::uintptr_t>(types), target_.architecture, device_.name(),
                  variant_.group, variant_.grid_axes, variant_.vector_width, variant_.check_bounds,
                  variant_.ndims);
        for (const KernelParameter& parameter : parameters_) key.write(parameter.role);
        if (auto found = kernel_.traces.find(key.digest())) return found;

        frontend::TracedKernel traced =
            frontend::KernelTracer(kernel_.name, target_, variant_, parameters_).trace(body);
        KernelTraces::Trace trace{kernel_of(traced), std::move(traced.arguments),
                                  std::move(traced.log_lines)};
        if (kernel_.is_traced_anew) return std::make_shared<KernelTraces::Trace>(std::move(trace));
        return kernel_.traces.insert(key.digest(), std::move(trace));
    }

    /// Takes the code of `traced`.
    std::shared_ptr<const graph::UserKernel> kernel_of(frontend::TracedKernel& traced) const {
        if (variant_.is_portable) {
            if (!traced.log_lines.empty()) refuse("a graph cannot print; remove its debug_print");
            return graph::make_portable_kernel(kernel_.name, std::move(traced.code), traced.lines);
        }
        graph::UserKernel kernel{
            kernel_.name, std::move(traced.code), {}, std::move(traced.checked_accesses), {}};
        kernel.watches_loops = target_.limits_loops() && has_loops(kernel.code);
        int operands = 0;
        int results = 0;
        const auto bind = [&](Role role) {
            kernel.bindings.push_back(
                {role != Role::output ? std::optional(operands++) : std::nullopt,
                 role != Role::input ? std::optional(results++) : std::nullopt});
        };
        for (const KernelParameter& parameter : parameters_) {
            if (parameter.role != Role::number) bind(parameter.role);
        }
        if (!traced.log_lines.empty()) bind(Role::update);
        return make_user_kernel(std::move(kernel));
    }

    Dim tensor_map_argument(int i, int place) const {
        constexpr int aligned_elements = 8;
        Dims shape = shapes_[i];
        if (shape.back() % aligned_elements != 0) {
            refuse<ShapeError>(
                "argument {} has shape {}, and copy_tile needs rows of a multiple of {}; pad it",
                i + 1, format_shape(shape), aligned_elements);
        }
        if (is_zero(element_count(shape))) std::ranges::fill(shape, 1);  // of its stand-in
        const int rank = static_cast<int>(shape.size());
        return place == 0      ? 0
               : place <= rank ? shape[rank - place]
                               : contiguous_strides(shape)[2 * rank - 1 - place];
    }

    void add_argument(graph::Launch& launch, const frontend::Quantity& quantity) const {
        using Of = frontend::Quantity::Of;
        const auto [what, dtype, i, axis] = quantity;
        if (what == Of::number) {
            const Scalar number = *arguments_[i].number;
            require_number_fits(i, number.dtype());
            return launch.arguments.push_back(number_as(call_, number, dtype));
        }
        // Positions count scalars, though sizes count vectors.
        const bool counts_scalars = what == Of::bound || (what == Of::size && dtype == int32);
        const std::int64_t most = static_cast<std::int64_t>(std::min(Number::highest(dtype).bits,
                                                                     Number::highest(int64).bits)) /
                                  (counts_scalars ? width_of(i) : 1);
        const Dim value = what == Of::tensor_map    ? tensor_map_argument(i, axis)
                          : what == Of::group_count ? counts_[axis]
                          : what == Of::global_size ? counts_[axis] * variant_.group[axis]
                          : what == Of::bound       ? Dim::min(element_count(shapes_[i]), most)
                          : what == Of::size        ? element_count(shapes_[i])
                          : what == Of::extent      ? shapes_[i][axis]
                                                    : contiguous_strides(shapes_[i])[axis];
        if (value.is_symbolic()) {
            launch.sizes.push_back({static_cast<int>(launch.arguments.size()), value, most});
        } else if (value > most) {
            refuse(
                "an id or a size reaches {}, which does not fit {}; use global_id<std::int64_t>() "
                "and size<std::int64_t>()",
                value, dtype);
        }
        launch.arguments.push_back(Number::from(value.is_symbolic() ? 0 : value.value(), dtype));
    }

    Call call_;
    KernelTraces& kernel_;
    const Grid& grid_;
    std::vector<KernelParameter> parameters_;
    std::vector<KernelArgument> arguments_;
    std::list<Tensor> numbers_;  // arguments point to these
    Device device_;
    const Target& target_;
    frontend::KernelVariant variant_;
    std::array<Dim, 3> counts_ = {};  // of groups
    std::vector<Dims> shapes_;        // by parameter
};

}  // namespace

std::shared_ptr<KernelTraces> make_traces(std::string name, bool holds_references) {
    return std::make_shared<KernelTraces>(std::move(name), holds_references);
}

void launch(KernelTraces& traces, const Grid& grid, const void* types,
            std::span<const KernelParameter> parameters, std::span<const KernelArgument> arguments,
            Callback<void()> trace, std::string* printed) {
    std::string text = Launcher(traces, grid, parameters, arguments).run(types, trace);
    if (printed != nullptr) {
        *printed = std::move(text);
    } else if (!text.empty()) {
        std::fwrite(text.data(), 1, text.size(), stdout);
    }
}

DType first_dtype(std::initializer_list<const Tensor*> arguments) {
    const Tensor* first = leading_tensor(arguments);
    if (first == nullptr)
        throw TypeError("a generic kernel is launched with no tensor; name its type in launch<T>");
    return first->dtype();
}

void refuse_dtype(const KernelTraces& traces, DType dtype) {
    fail<TypeError>("kernel {}: it does not take {}; convert the first tensor with astype",
                    traces.name, dtype);
}

}  // namespace detail
}  // namespace fusile
