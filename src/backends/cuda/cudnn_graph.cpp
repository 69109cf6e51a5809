#include "backends/cuda/cudnn_graph.hpp"

#include <algorithm>

namespace fusile::cuda::cudnn {
namespace {

// The library's numbers for its descriptors, each followed by those of its attributes.
enum : int { pointwise = 0, pointwise_mode = 0, pointwise_type = 1, pointwise_axis = 9 };
enum : int { engine_configuration = 3 };
enum : int { heuristics = 4, heuristics_mode = 200, heuristics_graph, heuristics_results };
enum : int { plan = 5, plan_handle = 400, plan_engine, plan_workspace };
enum : int {
    pointwise_op = 13,
    pointwise_op_kind = 750,
    pointwise_x,
    pointwise_b,
    pointwise_y,
    pointwise_t = 758
};
enum : int { graph = 15, graph_handle = 800, graph_ops };
enum : int { addresses = 16, addresses_ids = 1000, addresses_values, addresses_workspace = 1003 };
enum : int { tensor = 17, tensor_alignment = 900, tensor_type, tensor_shape, tensor_strides };
enum : int { tensor_id = 906, tensor_is_virtual, tensor_is_by_value };
enum : int { product = 18, product_type = 1500 };
enum : int { product_op = 19, product_a = 1520, product_b, product_c, product_op_kind };
enum : int { reduction_kind = 21, reduction_operator = 1600, reduction_type };
enum : int { reduction_op = 22, reduction_x = 1610, reduction_y, reduction_op_kind };
enum : int { reshape_op = 31, reshape_x = 2200, reshape_y };

// And for the types of attributes.
enum : int { of_handle = 0, of_type, of_bool, of_int64, of_address = 6, of_heuristics = 8 };
enum : int { of_op = 14, of_descriptor, of_reduction = 18 };

constexpr int usual_heuristics = 3;
constexpr std::int64_t max_engines_tried = 4;
constexpr std::int64_t alignment = 16;
constexpr std::int64_t workspace_alignment = 256;

Descriptor create(const Functions& api, int kind, int& status) {
    void* created = nullptr;
    if (status == 0) status = api.create(kind, &created);
    return {status == 0 ? created : nullptr, api.destroy};
}

}  // namespace

/// It points into the full expression that makes it. One with no values is left unset.
struct Graph::Attribute {
    Attribute(int number, int kind, const void* first, std::size_t length = 1)
        : name(number), type(kind), values(first), count(static_cast<std::int64_t>(length)) {}
    Attribute(int number, const bool& x) : Attribute(number, of_bool, &x) {}
    Attribute(int number, const Type& x) : Attribute(number, of_type, &x) {}
    Attribute(int number, const std::int64_t& x) : Attribute(number, of_int64, &x) {}
    Attribute(int number, const Extents& x) : Attribute(number, of_int64, x.data(), x.size()) {}
    Attribute(int number, void* const& x)
        : Attribute(number, of_descriptor, &x, x != nullptr ? 1 : 0) {}

    static Descriptor describe(const Functions& api, int kind, std::initializer_list<Attribute> all,
                               int& status) {
        Descriptor described = create(api, kind, status);
        for (const Attribute& x : all) {
            if (status == 0 && x.count > 0)
                status = api.set(described.get(), x.name, x.type, x.count, x.values);
        }
        if (status == 0) status = api.finalise(described.get());
        return described;
    }

    int name;
    int type;
    const void* values;
    std::int64_t count;
};

Tensor::Tensor(const Extents& extents, Type element)
    : shape(extents),
      strides{extents[1] * extents[2] * extents[3], extents[2] * extents[3], extents[3], 1},
      type(element) {}

Tensor Tensor::transposed() const {
    Tensor x = *this;
    std::swap(x.shape[2], x.shape[3]);
    std::swap(x.strides[2], x.strides[3]);
    return x;
}

int Plan::run(const Functions& api, void* handle, std::span<const Memory> buffers,
              Memory workspace) const {
    auto* const room = static_cast<std::byte*>(workspace.handle);
    std::vector<std::int64_t> ids;
    std::vector<const void*> places;
    for (std::int64_t id = 0; const Home& home : homes) {
        ++id;
        switch (home.kind) {
        case Home::Kind::nowhere: continue;
        case Home::Kind::buffer:
            places.push_back(static_cast<std::byte*>(buffers[home.buffer].handle) + home.offset);
            break;
        case Home::Kind::workspace: places.push_back(room + home.offset); break;
        case Home::Kind::constant: places.push_back(&home.constant); break;
        }
        ids.push_back(id);
    }
    const void* const rest = room + own_workspace_bytes;
    int status = 0;
    const Descriptor given =
        Graph::Attribute::describe(api, addresses,
                                   {{addresses_ids, of_int64, ids.data(), ids.size()},
                                    {addresses_values, of_address, places.data(), places.size()},
                                    {addresses_workspace, of_address, &rest}},
                                   status);
    return status != 0 ? status : api.execute(handle, descriptors.back().get(), given.get());
}

void* Graph::describe(int kind, std::initializer_list<Attribute> attributes) {
    return plan_.descriptors.emplace_back(Attribute::describe(api_, kind, attributes, status_))
        .get();
}

Graph::Value Graph::input(const Tensor& x) {
    plan_.homes.push_back(x.home);
    tensors_.emplace_back(
        x, describe(tensor, {{tensor_type, x.type},
                             {tensor_shape, x.shape},
                             {tensor_strides, x.strides},
                             {tensor_id, std::int64_t{std::ssize(plan_.homes)}},
                             {tensor_alignment, alignment},
                             {tensor_is_virtual, x.home.kind == Home::Kind::nowhere},
                             {tensor_is_by_value, x.home.kind == Home::Kind::constant}}));
    return tensors_.size() - 1;
}

Graph::Value Graph::constant(float number) {
    Tensor x({1, 1, 1, 1});
    x.home = {.kind = Home::Kind::constant, .constant = number};
    return input(x);
}

Tensor Graph::in_workspace(const Extents& shape) {
    Tensor x(shape);
    x.home = {.kind = Home::Kind::workspace, .offset = plan_.own_workspace_bytes};
    const std::int64_t bytes = shape[0] * x.strides[0] * std::int64_t{sizeof(float)};
    plan_.own_workspace_bytes += (bytes / workspace_alignment + 1) * workspace_alignment;
    return x;
}

Graph::Value Graph::add_pointwise(Op op, std::initializer_list<Value> operands,
                                  const Tensor& result, std::int64_t axis) {
    std::array<void*, 3> x = {};
    std::ranges::transform(operands, x.begin(), [&](Value operand) { return descriptor(operand); });
    const Value y = input(result);
    void* const kind = describe(
        pointwise, {{pointwise_mode, of_op, &op},
                    {pointwise_type, result.type == Type::boolean ? Type::boolean : Type::float32},
                    {pointwise_axis, of_int64, &axis, op == Op::position ? 1U : 0U}});
    operations_.push_back(describe(pointwise_op, {{pointwise_op_kind, kind},
                                                  {pointwise_x, x[0]},
                                                  {pointwise_b, x[1]},
                                                  {pointwise_t, x[2]},
                                                  {pointwise_y, descriptor(y)}}));
    return y;
}

Graph::Value Graph::apply(Op op, std::initializer_list<Value> operands,
                          std::optional<Tensor> result) {
    return add_pointwise(op, operands, result.value_or(Tensor((*this)[*operands.begin()].shape)),
                         0);
}

Graph::Value Graph::positions(Value x, std::int64_t axis) {
    return add_pointwise(Op::position, {x}, Tensor((*this)[x].shape, Type::int32), axis);
}

Graph::Value Graph::reduce(Reduction reduction, Value x, const Tensor& result) {
    const Value y = input(result);
    void* const kind = describe(reduction_kind, {{reduction_type, Type::float32},
                                                 {reduction_operator, of_reduction, &reduction}});
    operations_.push_back(describe(
        reduction_op,
        {{reduction_op_kind, kind}, {reduction_x, descriptor(x)}, {reduction_y, descriptor(y)}}));
    return y;
}

Graph::Value Graph::matmul(Value left, Value right, const Tensor& result) {
    const Value y = input(result);
    void* const kind = describe(product, {{product_type, Type::float32}});
    operations_.push_back(describe(product_op, {{product_a, descriptor(left)},
                                                {product_b, descriptor(right)},
                                                {product_c, descriptor(y)},
                                                {product_op_kind, kind}}));
    return y;
}

Graph::Value Graph::transpose(Value x, Type type) {
    Tensor result = (*this)[x].transposed();
    result.type = type;
    result.home = {};
    const Value y = input(result);
    operations_.push_back(
        describe(reshape_op, {{reshape_x, descriptor(x)}, {reshape_y, descriptor(y)}}));
    return y;
}

std::optional<Plan> Graph::compile(void* handle) && {
    void* const whole =
        describe(graph, {{graph_ops, of_descriptor, operations_.data(), operations_.size()},
                         {graph_handle, of_handle, &handle}});
    void* const advice =
        describe(heuristics,
                 {{heuristics_graph, whole}, {heuristics_mode, of_heuristics, &usual_heuristics}});
    std::array<void*, max_engines_tried> engines = {};
    for (void*& engine : engines)
        engine = plan_.descriptors.emplace_back(create(api_, engine_configuration, status_)).get();
    std::int64_t count = 0;
    if (status_ != 0 || api_.get(advice, heuristics_results, of_descriptor, max_engines_tried,
                                 &count, engines.data()) != 0)
        return std::nullopt;

    for (void* engine : std::span(engines).first(std::min(count, max_engines_tried))) {
        status_ = 0;
        void* const compiled =
            describe(plan, {{plan_handle, of_handle, &handle}, {plan_engine, engine}});
        if (status_ == 0 &&
            api_.get(compiled, plan_workspace, of_int64, 1, nullptr, &plan_.workspace_bytes) == 0) {
            plan_.workspace_bytes += plan_.own_workspace_bytes;
            return std::move(plan_);
        }
    }
    return std::nullopt;
}

}  // namespace fusile::cuda::cudnn
