// Each op is exported once with symbolic extents, saved and loaded. It must then give what it gives
// when it is called on tensors of those extents, errors included.

#include <typeindex>

#include <gmock/gmock.h>

#include <fusile/graph.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

using Operands = std::vector<Tensor>;
using OfOperands = std::function<Tensor(const Operands&)>;

struct SymbolicCase {
    std::string name;
    OfOperands function;
    /// For ops that ask for bounds, or that have no meaning for an empty axis.
    std::int64_t least = 0;
};

// x is (n, m), y is (m, 8), and the indices are n that lie from -m to m.
Operands operands_at(std::int64_t n, std::int64_t m) {
    const auto [first, second] = random::split(random::key(n + m));
    const Tensor indices = arange(n) * 7 % std::max<std::int64_t>(2 * m, 1) - m;
    return {random::normal(first, {n, m}), random::normal(second, {m, 8}), astype(indices, int32)};
}

Graph exported(const OfOperands& function, std::int64_t least) {
    const Dim n("n", {.min = least, .max = 64});
    const Dim m("m", {.min = least, .max = 64});
    const ScratchFolder folder;
    const std::filesystem::path path = folder.path() / "op.fusile";
    export_graph(function, std::vector<Spec>{{{n, m}}, {{m, 8}}, {{n}, int32}}).save(path);
    return load_graph(path);
}

struct Outcome {
    explicit Outcome(const std::function<Tensor()>& compute) {
        try {
            const Tensor result = compute();
            values = astype(result, float32).to_vector<float>();
            shape = result.shape();
            dtype = result.dtype();
        } catch (const Error& reason) {
            error = typeid(reason);
            message = reason.what();
        }
    }

    std::vector<float> values;
    Shape shape;
    DType dtype = bool_;
    std::optional<std::type_index> error;
    std::string message;
};

void expect_alike(const Outcome& given, const Outcome& wanted) {
    ASSERT_EQ(given.error, wanted.error) << given.message << " | " << wanted.message;
    ASSERT_EQ(given.shape, wanted.shape);
    EXPECT_EQ(given.dtype, wanted.dtype);
    for (std::size_t i = 0; i < wanted.values.size(); ++i) {
        const float value = wanted.values[i];
        ASSERT_THAT(given.values[i],
                    ::testing::NanSensitiveFloatNear(
                        value, std::isfinite(value) ? 1e-4F * (1 + std::abs(value)) : 0))
            << "at " << i;
    }
}

constexpr auto tried_sizes =
    std::to_array<std::array<std::int64_t, 2>>({{0, 3}, {2, 0}, {1, 1}, {7, 5}, {32, 19}});

/// `around` is applied to the graph and to the function alike.
void expect_exports(const std::vector<SymbolicCase>& cases,
                    const std::function<OfOperands(OfOperands)>& around = std::identity()) {
    for (const auto& [name, function, least] : cases) {
        SCOPED_TRACE(name);
        std::optional<Graph> graph;
        try {
            graph = exported(function, least);
        } catch (const Error& reason) {
            ADD_FAILURE() << reason.what();
            continue;
        }
        for (const auto& [n, m] : tried_sizes) {
            if (std::min(n, m) < least) continue;
            SCOPED_TRACE(::testing::PrintToString(Shape{n, m}));
            const Operands operands = operands_at(n, m);
            const OfOperands of_graph = [&](const Operands& x) { return (*graph)(x)[0]; };
            const OfOperands& plain = function;
            const Outcome wanted([&] { return around(plain)(operands); });
            EXPECT_TRUE(n < 32 || !wanted.error) << wanted.message;
            expect_alike(Outcome([&] { return around(of_graph)(operands); }), wanted);
        }
    }
}

#define CASE(...) CASE_FROM(0, __VA_ARGS__)
#define CASE_FROM(least, ...)                                                                    \
    SymbolicCase {                                                                               \
        #__VA_ARGS__,                                                                            \
            [](const Operands& given) -> Tensor {                                                \
                [[maybe_unused]] const Tensor &x = given[0], &y = given[1], &indices = given[2]; \
                [[maybe_unused]] const Dim &n = x.dim(0), &m = x.dim(1);                         \
                return __VA_ARGS__;                                                              \
            },                                                                                   \
            least                                                                                \
    }

OfOperands with_gradient(const OfOperands& f) {
    return [f](const Operands& all) {
        const auto loss = [&](const Tensor& x) { return sum(sin(f({x, all[1], all[2]}))); };
        return grad(loss)(all[0]);
    };
}

OfOperands with_tangent(const OfOperands& f) {
    return [f](const Operands& all) {
        const auto of_x = [&](const Tensor& x) { return f({x, all[1], all[2]}); };
        const auto [value, tangent] = jvp(of_x, all[0], cos(all[0]));
        return tangent;
    };
}

// Over a batch that is symbolic too.
OfOperands with_batch(const OfOperands& f) {
    return [f](const Operands& all) {
        const auto of_scale = [&](const Tensor& scale) {
            return f({all[0] * scale, all[1], all[2]});
        };
        return vmap(of_scale)(cos(astype(all[2], float32)));
    };
}

Tensor heads_of(const Tensor& x, const Tensor& y) {
    return swapaxes(reshape(matmul(x, y), {x.dim(0), 2, 4}), 0, 1) * 0.3;
}

Tensor running_state(const Tensor& x, ScanOptions options) {
    const auto step = [](const Tensor& state, const Tensor& row) {
        const Tensor next = tanh(state + softmax(row));
        return std::pair(next, sum(next));
    };
    const auto [last, totals] = scan(step, zeros({x.dim(1)}), x, options);
    return concat({last, totals});
}

// Between them they have every primitive that has rules.
std::vector<SymbolicCase> differentiable_cases() {
    return {
        CASE(mean(x, 0) * m),
        CASE(max(x, 1)),
        CASE(cumulative_sum(x, 1)),
        CASE(sort(x)),
        CASE(softmax(x)),
        CASE(nn::layer_norm(x, sum(y, 1))),
        CASE(nn::gelu(matmul(x, y))),
        CASE(slice(x, {{1}, {.step = -2}})),
        CASE(concat({x, transpose(y), x})),
        CASE(tile(x, {2, 1})),
        CASE_FROM(1, take(x, indices, 1)),
        CASE_FROM(1, index_add(x, indices, matmul(x, transpose(x)), 1)),
        CASE(nn::attention(heads_of(x, y), narrow(heads_of(x, y), 0, 0, 1),
                           narrow(heads_of(x, y), 0, 1, 1), {.is_causal = true})),
        CASE_FROM(1, conv2d(expand_dims(x, {0, 1}), reshape(arange(27) * 0.1, {3, 1, 3, 3}),
                            {.padding = 1})),
        CASE(running_state(x, {.reverse = true})),
        CASE(running_state(x, {.checkpoint = true})),
        CASE(cond(
            sum(x) > 0, [&] { return slice(x, {{1}}) * 2; }, [&] { return sin(slice(x, {{1}})); })),
    };
}

std::vector<SymbolicCase> each_inside(OfOperands (*transform)(const OfOperands&)) {
    std::vector<SymbolicCase> cases = differentiable_cases();
    for (SymbolicCase& each : cases) each.function = transform(each.function);
    return cases;
}

class SymbolicOps : public OnEveryDevice {};
FUSILE_TEST_ON_EVERY_DEVICE(SymbolicOps);

TEST_P(SymbolicOps, Views) {
    expect_exports({
        CASE(reshape(x, {-1})),
        CASE(reshape(x, {-1, 2})),
        CASE(reshape(transpose(x), {n, m})),
        CASE(broadcast_to(sum(x, 0), {n, 2, m})),
        CASE(flip(x)),
        CASE(slice(x, {{1}}) - slice(x, {{0, -1}})),
        CASE(slice(x, {{n - 3}, {-100, m / 2, 2}})),
        CASE(narrow(x, 1, 2, 3)),
        CASE(narrow(x, 0, -1, 1)),
        CASE(narrow(arange(40), 0, 0, n + m / 3)),
        CASE(split(x, {1, n / 2})[1]),
        CASE(chunk(x, 3, 1)[1]),
        CASE(tile(x, {m, 2})),
        CASE(diagonal(x, 1)),
        CASE_FROM(2, sliding_window_view(x, 2)),
        CASE(subscript(x, {1, newaxis, Slice{.step = -1}})),
        CASE(subscript(x, {n - 1})),
    });
}

TEST_P(SymbolicOps, Creation) {
    expect_exports({
        CASE(full({n, 2}, 3) + ones({n, 1}) * m),
        CASE(arange(n)),
        CASE(arange(n, -m, -3, float32)),
        CASE(arange(n * m / 8, int8)),
        CASE(linspace(-1, 2, n)),
        CASE(eye(n, {.columns = m, .k = n - m})),
        CASE(tril(x) + triu(x, 2)),
        CASE(meshgrid({indices, sum(y, 1)})[1]),
        CASE(random::normal(random::key(1), {n, m})),
        CASE(random::permutation(random::key(2), n)),
        CASE(nn::dropout(random::key(3), x, 0.5)),
    });
}

TEST_P(SymbolicOps, SizesAsNumbers) {
    expect_exports({
        CASE(x / n),
        CASE(x * pow(m + 1, -0.5)),
        CASE(astype(x, float16) * m),
        CASE(indices < m - 3),
        CASE(astype(indices, int8) < 5 * n),
        CASE(astype(n * m, float32)),
    });
}

TEST_P(SymbolicOps, Reductions) {
    expect_exports({
        CASE(sum(x)),
        CASE(mean(x, 1)),
        CASE(min(x, 0)),
        CASE(argmax(x, 1)),
        CASE(all(x > -1, 0)),
        CASE(var(x, 1, {.correction = 1})),
        CASE(fusile::std(x, 0, {.correction = 1.5})),
        CASE(vector_norm(x, 1)),
        CASE(vector_norm(x, 0, {.ord = 3})),
        CASE(log_softmax(x, 0)),
        CASE(logsumexp(x, 1)),
        CASE(cumulative_sum(indices, 0, {.include_initial = true})),
        CASE(argsort(x, 0)),
        CASE_FROM(1, top_k(x, 1).values),
        CASE(searchsorted(sort(reshape(x, {-1})), y)),
        CASE(isin(indices, arange(n * m))),
    });
}

TEST_P(SymbolicOps, IndexingAndJoining) {
    expect_exports({
        CASE(take(y, indices, 0)),
        CASE(take(y, 2, 0)),
        CASE(take(y, indices * 3, 0, {IndexMode::wrap})),
        CASE(take(y, indices * 3, 0, {IndexMode::fill, 9})),
        CASE(take_along_axis(x, expand_dims(indices, 1))),
        CASE(index_set(y, indices, matmul(x, y))),
        CASE(scatter_max(x, expand_dims(indices, 1), 0.5)),
        CASE(slice_scatter(x, 1, {{1}, {.step = 2}})),
        CASE(set_subscript(x, {x > 0}, 2)),
        CASE(stack({x, -x}, -1)),
        CASE(roll(x, {3, -n}, {0, 1})),
        CASE(repeat(x, m, 0)),
        CASE(diff(x, 0, {.n = 2})),
        CASE(pad(x, {{1, m}, {n, 0}}, {.value = 2})),
        CASE_FROM(1, pad(x, {{2, 6}}, {.mode = PadMode::reflect})),
    });
}

TEST_P(SymbolicOps, ProductsAndLayers) {
    expect_exports(differentiable_cases());
    expect_exports({
        CASE(matmul(transpose(x), x)),
        CASE(einsum("nm,mk,jm->kjn", {x, y, x})),
        CASE(nn::rms_norm(x)),
        CASE_FROM(1, nn::cross_entropy(x, remainder(indices, m))),
        CASE_FROM(2, nn::batch_norm(x, {}, {}, {zeros({m}), ones({m})}, {.training = true})
                         .statistics.variance),
        CASE(nn::attention(matmul(x, y), y, y, {.mask = x > 0})),
        CASE_FROM(1, avg_pool1d(expand_dims(x), 3,
                                {.padding = 1, .ceil_mode = true, .count_include_pad = false})),
        CASE_FROM(1, conv_transpose1d(expand_dims(x, 1), ones({1, 3, 2}), {.stride = 2})),
        CASE_FROM(1, abs(fft::rfft(x))),
        CASE(solve(matmul(x, transpose(x)) * 0.01 + eye(n), x)),
        CASE(det(reshape(narrow(y, 1, 0, 4), {m, 2, 2}))),
        CASE(fori_loop(
            1, n, [](const Tensor& i, const Tensor& state) { return state * 0.5 + i; }, x)),
    });
}

TEST_P(SymbolicOps, GradientsInsideAndAround) {
    expect_exports(each_inside(with_gradient));
    expect_exports(differentiable_cases(), with_gradient);
}

TEST_P(SymbolicOps, TangentsInsideAndAround) {
    expect_exports(each_inside(with_tangent));
    expect_exports(differentiable_cases(), with_tangent);
}

TEST_P(SymbolicOps, BatchesInsideAndAround) {
    expect_exports(each_inside(with_batch));
    expect_exports(differentiable_cases(), with_batch);
}

TEST_P(SymbolicOps, MatchValuesWorkedByHand) {
    const Graph graph = export_graph(
        [](const Tensor& x) {
            const Dim& n = x.dim(0);
            return std::array{mean(x), var(x, 0, {.correction = 1}), roll(x, n / 2),
                              x / n + arange(n)};
        },
        Spec{{Dim("n")}});
    const Operands results = graph({tensor({2.F, 4.F, 6.F, 12.F})});
    EXPECT_EQ(results[0].item<float>(), 6);
    EXPECT_NEAR(results[1].item<float>(), 56.0 / 3, 1e-5);
    EXPECT_THAT(results[2].to_vector<float>(), ElementsAre(6, 12, 2, 4));
    EXPECT_THAT(results[3].to_vector<float>(), Pointwise(FloatNear(1e-6F), {0.5F, 2.F, 3.5F, 6.F}));
}

TEST(SymbolicSizes, AnOpThatNeedsAFixedExtentSaysSo) {
    const Spec matrix{{Dim("n"), 3}};
    EXPECT_ERROR(export_graph([](const Tensor& x) { return unstack(x); }, matrix), ShapeError,
                 "unstack", "the size n", "fixed extent");
    EXPECT_ERROR(export_graph([](const Tensor& x) { return reshape(x, {12}); }, matrix), ShapeError,
                 "reshape", "depends on sizes");
}

}  // namespace
}  // namespace fusile::testing
