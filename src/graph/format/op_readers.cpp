#include "graph/format/op_readers.hpp"

#include <functional>
#include <map>

#include "base/types/overloaded.hpp"
#include "graph/ir/combiners.hpp"

namespace fusile::graph_format {
namespace {

using graph::Primitive;

const graph::TensorType& operand_of(const OpRecord& op, std::size_t place) {
    if (place >= op.operands.size()) fail<FileError>("it has only {} operands", op.operands.size());
    return op.operands[place];
}

Dim size_at(const OpRecord& op, const char* key) { return op.tables.sizes.size(op.record[key]); }
Dims sizes_at(const OpRecord& op, const char* key) { return op.tables.sizes.sizes(op.record[key]); }
int axis_of(const OpRecord& op) { return op.record["axis"].index(max_ndim); }

std::vector<int> axes_of(const OpRecord& op) {
    std::vector<int> axes;
    for (const Field& axis : op.record["axes"].items(max_ndim))
        axes.push_back(axis.index(max_ndim));
    return axes;
}

const FunctionPtr& function_of(const OpRecord& op) {
    return op.tables.functions[op.record["function"].index(op.tables.functions.size())];
}

graph::BadIndex bad_index_of(const OpRecord& op) {
    return op.record["out_of_range"].one_of<graph::BadIndex>(bad_index_names);
}

graph::Slice region_of(const OpRecord& op) {
    graph::Slice region{sizes_at(op, "starts"), {}};
    for (const Field& step : op.record["steps"].items(max_ndim))
        region.steps.push_back(step.wide_integer(sizes::Range().min, sizes::Range().max));
    return region;
}

CombinerPtr combiner_for(ir::Op op, DType dtype) {
    if (!ir::accepts(ir::info(op).domain, dtype)) fail<FileError>("it does not take {}", dtype);
    return plain_combiner(op, dtype);
}

CombinerPtr combiner_of(const OpRecord& op) {
    const FunctionPtr& function = function_of(op);
    std::vector<Number> identity;
    for (const Field& number : op.record["identity"].items(function->results.size()))
        identity.push_back(number.number(function->results[identity.size()]));
    return make_combiner(function, std::move(identity), op.record["rounds"].flag(),
                         op.record["commutes"].flag());
}

graph::Reduce reduction_of(const OpRecord& op, CombinerPtr combiner) {
    const std::optional<Field> needs_elements = op.record.find("needs_elements");
    return {axes_of(op), std::move(combiner), needs_elements && needs_elements->flag()};
}

// An attribute that the file lacks has its default, so a later release can add one.
graph::Composite composite_of(const OpRecord& op, const graph::CompositeOp& definition) {
    using Limits = std::numeric_limits<int>;
    graph::Composite composite = graph::make_composite(definition.name);
    for (std::size_t i = 0; i < composite.attributes.size(); ++i) {
        const std::optional<Field> field = op.record.find(definition.attributes[i].name);
        if (!field) continue;
        std::visit(
            Overloaded{[&](bool& flag) { flag = field->flag(); },
                       [&](std::int64_t& x) { x = field->integer(Limits::min(), Limits::max()); },
                       [&](double& real) { real = field->number(float64).as_double(); },
                       [&](std::vector<int>& list) {
                           list.clear();
                           for (const Field& item : field->items(max_ndim))
                               list.push_back(item.integer(Limits::min(), Limits::max()));
                       }},
            composite.attributes[i]);
    }
    return composite;
}

graph::Conv convolution_of(const OpRecord& op, bool is_transposed) {
    const Dims& images = operand_of(op, 0).shape;
    const Dims& weights = operand_of(op, 1).shape;
    const Dims& result = op.stated[0].shape;
    if (images.size() != 4 || weights.size() != 4 || result.size() != 4)
        throw FileError("its operands and its result need 4 axes");
    const auto pair = [&](const char* key) {
        Dims sizes = sizes_at(op, key);
        if (sizes.size() != 2) op.record[key].refuse("a pair");
        return sizes;
    };
    const Dims stride = pair("stride");
    const Dims padding = pair("padding");
    const Dims dilation = pair("dilation");
    const Dim groups = size_at(op, "groups");
    if (!always_at_most(1, groups)) op.record["groups"].refuse("positive");

    graph::ConvShape conv{images[0], groups, weights[1], weights[0] / groups, {}, is_transposed};
    if (is_transposed) std::swap(conv.inputs_per_group, conv.outputs_per_group);
    for (int i = 0; i < 2; ++i)
        conv.axes[i] = {images[2 + i], weights[2 + i], result[2 + i],
                        stride[i],     padding[i],     dilation[i]};
    return {conv};
}

graph::Attention attention_of(const OpRecord& op, std::size_t operands_with_mask) {
    return {.scale = op.record["scale"].number(float64).as_double(),
            .is_causal = op.record["is_causal"].flag(),
            .has_mask = op.operands.size() == operands_with_mask};
}

graph::Factorise factorise_of(const OpRecord& op, Factorisation kind) {
    const bool has_choice = kind == Factorisation::qr || kind == Factorisation::svd;
    return {kind,
            has_choice && op.record["full_matrices"].flag() ? Vectors::complete : Vectors::reduced};
}

graph::Collective collective_of(const OpRecord& op, Exchange kind) {
    const int ranks = op.record["ranks"].integer(1, std::numeric_limits<int>::max());
    return {kind, op.record["label"].text(),
            kind == Exchange::broadcast ? op.record["root"].index(ranks) : 0, ranks};
}

graph::Launch launch_of(const OpRecord& op) {
    const auto& kernel = op.tables.kernels[op.record["kernel"].index(op.tables.kernels.size())];
    graph::Launch launch{kernel, size_at(op, "groups"), kernel->code.group_size, {}};
    const std::vector<DType>& dtypes = kernel->code.arguments;
    const std::vector<Field> arguments = op.record["arguments"].items();
    if (arguments.size() != dtypes.size())
        op.record["arguments"].refuse(fmt::format("a list of {}", dtypes.size()));
    for (int place = 0; place < std::ssize(dtypes); ++place) {
        const DType dtype = dtypes[place];
        if (!arguments[place].json().is_object() || !is_integer(dtype)) {
            launch.arguments.push_back(arguments[place].number(dtype));
            continue;
        }
        Record size(arguments[place]);
        launch.arguments.push_back({dtype, 0});
        launch.sizes.push_back({place, op.tables.sizes.size(size["size"]),
                                size["max"].wide_integer(0, sizes::Range().max)});
        size.finish();
    }
    return launch;
}

using Readers = std::map<std::string_view, std::function<Primitive(const OpRecord&)>>;

Readers make_readers() {
    using Op = const OpRecord&;
    const auto value_of = [](Op op) { return op.record["value"].number(op.stated[0].dtype); };
    Readers readers = {
        {"constant",
         [=](Op op) {
             return graph::Constant{value_of(op), true};
         }},
        {"full",
         [=](Op op) {
             return graph::Constant{value_of(op), false};
         }},
        {"arange",
         [](Op op) {
             return graph::Iota{size_at(op, "start"), size_at(op, "step")};
         }},
        {"map",
         [](Op op) {
             return graph::Map{function_of(op), op.record["result"].index(max_items)};
         }},
        {"detach", [](Op) { return graph::Detach{}; }},
        {"reshape", [](Op) { return graph::Reshape{}; }},
        {"broadcast_to", [](Op) { return graph::Expand{}; }},
        {"permute_dims", [](Op op) { return graph::Permute{axes_of(op)}; }},
        {"slice", region_of},
        {"slice_scatter", [](Op op) { return graph::UpdateSlice{region_of(op)}; }},
        {"as_strided",
         [](Op op) {
             return graph::AsStrided{sizes_at(op, "strides"), size_at(op, "offset")};
         }},
        {"pad",
         [](Op op) {
             return graph::Pad{sizes_at(op, "before"),
                               op.record["mode"].one_of<graph::Border>(border_names)};
         }},
        {"reduce", [](Op op) { return reduction_of(op, combiner_of(op)); }},
        {"associative_scan",
         [](Op op) {
             return graph::Scan{axis_of(op), combiner_of(op)};
         }},
        {"take_along_axis",
         [](Op op) {
             return graph::Gather{axis_of(op), bad_index_of(op)};
         }},
        {"sort", [](Op op) { return graph::Sort{op.record["descending"].flag()}; }},
        {"matmul", [](Op) { return graph::Matmul{}; }},
        {"conv2d", [](Op op) { return convolution_of(op, false); }},
        {"conv_transpose2d", [](Op op) { return convolution_of(op, true); }},
        {"attention", [](Op op) { return attention_of(op, 4); }},
        {"attention_vjp", [](Op op) { return graph::AttentionVjp{attention_of(op, 6)}; }},
        {"launch", launch_of},
    };
    for (int number = 0; number < ir::op_count; ++number) {
        const auto scalar = static_cast<ir::Op>(number);
        if (find_scalar_op(scalar_op_name(scalar)))
            readers[scalar_op_name(scalar)] = [=](Op) { return graph::Elementwise{scalar}; };
    }
    for (const NamedCombiner& named : named_combiners) {
        readers[named.reduction] = [=](Op op) {
            return reduction_of(op, combiner_for(named.op, operand_of(op, 0).dtype));
        };
        if (named.scan.empty()) continue;
        readers[named.scan] = [=](Op op) {
            return graph::Scan{axis_of(op), combiner_for(named.op, op.record["dtype"].dtype())};
        };
    }
    for (std::size_t kind = 0; kind < scatter_names.size(); ++kind)
        readers[scatter_names[kind]] = [=](Op op) {
            return graph::Scatter{axis_of(op), static_cast<graph::Merge>(kind), bad_index_of(op)};
        };
    for (std::size_t kind = 0; kind < factorisation_names.size(); ++kind)
        readers[factorisation_names[kind]] = [=](Op op) {
            return factorise_of(op, static_cast<Factorisation>(kind));
        };
    for (std::size_t kind = 0; kind < collective_names.size(); ++kind)
        readers[collective_names[kind]] = [=](Op op) {
            return collective_of(op, static_cast<Exchange>(kind));
        };
    for (const graph::CompositeOp* definition : graph::composite_ops()) {
        const auto read = [=](Op op) { return composite_of(op, *definition); };
        expect(readers.emplace(definition->name, read).second, "two ops of a file have one name");
    }
    return readers;
}

const Readers& all_readers() {
    static const Readers& readers = *new Readers(make_readers());
    return readers;
}

}  // namespace

Primitive read_primitive(const Field& name, const OpRecord& op) {
    const auto reader = all_readers().find(name.text());
    if (reader == all_readers().end()) name.refuse_name();
    return reader->second(op);
}

std::vector<std::string_view> primitive_names() {
    std::vector<std::string_view> names;
    for (const auto& entry : all_readers()) names.push_back(entry.first);
    return names;
}

}  // namespace fusile::graph_format
