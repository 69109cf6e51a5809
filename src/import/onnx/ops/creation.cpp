// Constants, ranges and random draws.

#include <bit>
#include <cmath>

#include <fusile/random.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// A range this short may be a list of axes.
constexpr std::int64_t max_known_range = 8;

Value constant_in(const NodeCall& x, const char* name) {
    const Constant* constant = x.attribute(name).tensor.get();
    if (constant == nullptr) fail<ValueError>("its attribute '{}' must be a tensor", name);
    return x.scope.value_of(*constant);
}

template <class T>
Value list_of(const std::vector<T>& numbers, bool has_axis) {
    const Shape shape = has_axis ? Shape{std::ssize(numbers)} : Shape();
    if (!HostArray::holds(dtype_of<T>, shape) || element_count(shape) != std::ssize(numbers))
        return tensor(numbers, shape);
    return HostArray::from_bytes(std::as_bytes(std::span(numbers)), dtype_of<T>, shape);
}

Results constant_node(const NodeCall& x) {
    for (const auto& [name, attribute] : x.attributes) {
        if (name.starts_with("value_int")) return list_of(attribute.integers, name.ends_with('s'));
        if (name.starts_with("value_float")) return list_of(attribute.reals, name.ends_with('s'));
    }
    return constant_in(x, "value");
}

Results constant_of_shape_node(const NodeCall& x) {
    const Value fill = x.has("value") ? constant_in(x, "value") : HostArray{float32, {}, {0.0}};
    return expanded(reshaped(fill, {}), x.sizes(0)).with_type(fill.type());
}

Results range_node(const NodeCall& x) {
    const DType dtype = x.value(0).dtype();
    if (is_float(dtype)) {
        const double steps = std::ceil((x.number(1) - x.number(0)) / x.number(2));
        const Dim count = Dim::max(as_size(steps), 0);
        return astype(arange(count, widened(dtype)) * x.number(2) + x.number(0), dtype);
    }
    const Dim start = x.size(0);
    const std::int64_t step = x.size(2).value();
    Tensor range = arange(start, x.size(1), step, dtype);
    if (range.dims().is_symbolic() || range.count() > max_known_range) return range;
    return HostArray::generate(dtype, range.shape(),
                               [&](std::int64_t i) { return start + i * step; });
}

DType dtype_in(const NodeCall& x, DType otherwise) {
    return x.has("dtype") ? ElementType::numbered(x.integer("dtype")).dtype : otherwise;
}

Results eye_like_node(const NodeCall& x) {
    const Tensor model = x.with_ndim(0, 2);
    return eye(model.dim(0), {model.dim(1), x.integer("k", 0), dtype_in(x, model.dtype())});
}

// A trace would draw the same numbers each time that it runs, which only a seed asks for.
Tensor next_key(const NodeCall& x) {
    Run& run = x.scope.run();
    std::optional<std::uint64_t> seed = run.seed;
    if (x.has("seed"))
        seed = x.node.op == "Dropout" ? x.integer("seed")
                                      : std::bit_cast<std::int64_t>(x.real("seed", 0));
    if (!seed || run.traced_bodies > 0)
        throw Untraceable("it draws new numbers each time that it runs");
    return random::fold_in(random::key(*seed), run.draws++);
}

Tensor normal_draws(const NodeCall& x, const Dims& shape, DType dtype) {
    return random::normal(next_key(x), shape, dtype_in(x, dtype)) * x.real("scale", 1) +
           x.real("mean", 0);
}

Tensor uniform_draws(const NodeCall& x, const Dims& shape, DType dtype) {
    return random::uniform(next_key(x), shape,
                           {x.real("low", 0), x.real("high", 1), dtype_in(x, dtype)});
}

template <Tensor (*draw)(const NodeCall&, const Dims&, DType)>
Results random_node(const NodeCall& x) {
    return x.has(0) ? draw(x, x[0].dims(), x[0].dtype())
                    : draw(x, x.attribute("shape").integers, float32);
}

Results bernoulli_node(const NodeCall& x) {
    const Tensor chances = wide(x[0]);
    const Tensor draws = random::uniform(next_key(x), chances.dims(), {.dtype = chances.dtype()});
    return astype(draws < chances, dtype_in(x, x[0].dtype()));
}

Results multinomial_node(const NodeCall& x) {
    const Tensor logits = x.with_ndim(0, 2);
    const Dims shape = {logits.dim(0), x.positive("sample_size", 1)};
    return astype(random::categorical(next_key(x), expand_dims(logits, 1), -1, {shape}),
                  dtype_in(x, int32));
}

Results dropout_node(const NodeCall& x) {
    const Tensor given = x[0];
    const double rate = !x.has(2) || x.number(2) == 0 ? 0 : x.has(1) ? x.number(1) : 0.5;
    if (rate == 0) return {given, ones_like(given, x.scope.opset() < 10 ? given.dtype() : bool_)};
    const Tensor is_kept = random::uniform(next_key(x), given.dims(), {.dtype = float32}) >= rate;
    return {where(is_kept, given / (1 - rate), 0), is_kept};
}

}  // namespace

Ops creation_ops() {
    return {
        {"Bernoulli", bernoulli_node, "dtype seed"},
        {"Constant", constant_node, "value value_float value_floats value_int value_ints"},
        {"ConstantOfShape", constant_of_shape_node, "value"},
        {"Dropout", dropout_node, "ratio seed"},
        {"EyeLike", eye_like_node, "dtype k"},
        {"Multinomial", multinomial_node, "dtype sample_size seed"},
        {"RandomNormal", random_node<normal_draws>, "dtype mean scale seed shape"},
        {"RandomNormalLike", random_node<normal_draws>, "dtype mean scale seed"},
        {"RandomUniform", random_node<uniform_draws>, "dtype high low seed shape"},
        {"RandomUniformLike", random_node<uniform_draws>, "dtype high low seed"},
        {"Range", range_node, "stash_type"},
    };
}

}  // namespace fusile::onnx
