// Products, convolutions, pooling and small matrices, under their usual schedules and random ones.
// The numbers are small integers, so every order of summing gives the reference's results.
#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/random_scheduler.hpp"
#include "support/reference.hpp"
#include "support/seeds.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class Draws {
public:
    explicit Draws(unsigned seed) : random_(seed) {}

    template <class T>
    T one_of(std::initializer_list<T> all) {
        return all.begin()[random_() % all.size()];
    }
    std::int64_t between(std::int64_t least, std::int64_t most) {
        return least + static_cast<std::int64_t>(random_() % (most - least + 1));
    }
    ref::Array array(const Shape& shape, DType dtype = float32, int most = 3) {
        return ref::random_integers(random_, dtype, shape, -most, most);
    }

private:
    std::mt19937 random_;
};

struct Window {
    Size2d size;
    Size2d stride;
    Size2d padding;
    Size2d dilation;

    Shape positions(const Shape& images) const {
        const auto along = [](auto extent, auto taps, auto step, auto margin, auto gap) {
            return (extent + 2 * margin - (taps - 1) * gap - 1) / step + 1;
        };
        return {along(images[2], size.height, stride.height, padding.height, dilation.height),
                along(images[3], size.width, stride.width, padding.width, dilation.width)};
    }

    /// Visits each tap of the window at (y, x) that lies in the image.
    void for_each_tap(
        const Shape& images, std::int64_t y, std::int64_t x,
        const std::function<void(const Shape& tap, const Shape& pixel)>& visit) const {
        for (std::int64_t i = 0; i < size.height * size.width; ++i) {
            const Shape tap = {i / size.width, i % size.width};
            const Shape pixel = {y * stride.height + tap[0] * dilation.height - padding.height,
                                 x * stride.width + tap[1] * dilation.width - padding.width};
            if (pixel[0] >= 0 && pixel[0] < images[2] && pixel[1] >= 0 && pixel[1] < images[3])
                visit(tap, pixel);
        }
    }
};

Window draw_window(Draws& draw) {
    const auto pair = [&](std::initializer_list<std::int64_t> all) {
        return Size2d{draw.one_of(all), draw.one_of(all)};
    };
    return {pair({1, 2, 3, 3, 5}), pair({1, 1, 1, 2, 3}), pair({0, 1, 2}), pair({1, 1, 1, 2})};
}

ref::Array convolved(const ref::Array& x, const ref::Array& w, const Window& window) {
    const Shape positions = window.positions(x.shape);
    const std::int64_t filters_in_a_group = w.shape[0] / (x.shape[1] / w.shape[1]);
    return ref::generate(
        x.dtype, {x.shape[0], w.shape[0], positions[0], positions[1]}, [&](const Shape& at) {
            ref::Real sum = 0;
            window.for_each_tap(x.shape, at[2], at[3], [&](const Shape& tap, const Shape& pixel) {
                for (std::int64_t c = 0; c < w.shape[1]; ++c) {
                    const std::int64_t channel = at[1] / filters_in_a_group * w.shape[1] + c;
                    sum += ref::at(x, {at[0], channel, pixel[0], pixel[1]}) *
                           ref::at(w, {at[1], c, tap[0], tap[1]});
                }
            });
            return sum;
        });
}

// Both are batches of matrices.
ref::Array multiplied(const ref::Array& a, const ref::Array& b) {
    return ref::generate(a.dtype, {a.shape[0], a.shape[1], b.shape[2]}, [&](const Shape& at) {
        ref::Real sum = 0;
        for (std::int64_t k = 0; k < a.shape[2]; ++k)
            sum += ref::at(a, {at[0], at[1], k}) * ref::at(b, {at[0], k, at[2]});
        return sum;
    });
}

ref::Array transposed(const ref::Array& x) { return ref::permute_dims(x, {0, 2, 1}); }

std::vector<std::string> schedules_of(const std::vector<Tensor>& results) {
    std::vector<std::string> names;
    for (const KernelReport& kernel : explain(results).kernels) names.push_back(kernel.schedule);
    return names;
}

class Contractions : public OnEveryDevice {
protected:
    struct Case {
        std::function<std::vector<Tensor>()> results;
        std::vector<ref::Array> expected;
    };

    static void check_drawn_cases(unsigned count, const std::function<Case(Draws&)>& draw_case) {
        for_each_seed(device(), 0, count, [&, on = device()](unsigned seed) {
            const DefaultsScope defaults({.device = on});
            const OptionsScope own_kernels({.vendor_libraries = false});
            Draws draw(seed);
            const Case drawn = draw_case(draw);
            const std::vector<Tensor> results = drawn.results();
            RandomScheduler scheduler(seed);
            if (seed % 2 == 1) scheduler.evaluate(results);
            eval(results);
            for (std::size_t i = 0; i < results.size(); ++i)
                EXPECT_TRUE(ref::matches(results[i], drawn.expected[i])) << "seed " << seed << '\n'
                                                                         << scheduler.log();
        });
    }

    Draws draw_{1};
    OptionsScope own_kernels_{{.vendor_libraries = false}};
};

TEST_P(Contractions, RandomConvolutionsAgreeWithTheReference) {
    check_drawn_cases(20, [](Draws& draw) {
        const Window window = draw_window(draw);
        const std::int64_t groups = draw.one_of({1, 2});
        const std::int64_t inputs = draw.one_of({1, 1, 2, 3});
        const std::int64_t filters = groups * draw.one_of({1, 1, 3, 18});
        const DType dtype = draw.one_of({float32, float32, int32});
        const ref::Array x = draw.array(
            {draw.between(1, 2), groups * inputs, draw.between(9, 14), draw.between(9, 21)}, dtype);
        const ref::Array w =
            draw.array({filters, inputs, window.size.height, window.size.width}, dtype);
        const ref::Array bias = draw.array({filters, 1, 1}, dtype);
        const ref::Array sums = convolved(ref::binary("add", x, ref::unary("abs", x)), w, window);
        const auto results = [=] {
            const Tensor images = ref::upload(x);
            return std::vector<Tensor>{maximum(conv2d(images + abs(images), ref::upload(w),
                                                      {.stride = window.stride,
                                                       .padding = window.padding,
                                                       .dilation = window.dilation,
                                                       .groups = groups}),
                                               ref::upload(bias))};
        };
        return Case{results, {ref::binary("maximum", sums, bias)}};
    });
}

TEST_P(Contractions, RandomPoolsAgreeWithTheReference) {
    check_drawn_cases(10, [](Draws& draw) {
        Window window = draw_window(draw);
        window.padding = {window.size.height / 2, window.size.width / 2};
        const ref::Array x = draw.array({1, 2, draw.between(9, 14), draw.between(9, 40)},
                                        draw.one_of({float32, int8, bfloat16}), 99);
        const Shape positions = window.positions(x.shape);
        const auto greatest = [&](const Shape& at) {
            ref::Real most = x.dtype == int8 ? -128 : -std::numeric_limits<ref::Real>::infinity();
            window.for_each_tap(x.shape, at[2], at[3], [&](const Shape&, const Shape& pixel) {
                most = std::max(most, ref::at(x, {at[0], at[1], pixel[0], pixel[1]}));
            });
            return most;
        };
        const auto results = [=] {
            return std::vector<Tensor>{max_pool2d(
                ref::upload(x), window.size,
                {.stride = window.stride, .padding = window.padding, .dilation = window.dilation})};
        };
        return Case{results,
                    {ref::generate(x.dtype, {1, 2, positions[0], positions[1]}, greatest)}};
    });
}

TEST_P(Contractions, RandomProductsAgreeWithTheReference) {
    check_drawn_cases(10, [](Draws& draw) {
        const DType dtype = draw.one_of({float32, int32});
        const std::int64_t batches = draw.between(1, 2);
        const std::int64_t k = draw.between(17, 70);
        const ref::Array a = draw.array({batches, draw.between(17, 40), k}, dtype);
        const ref::Array b = draw.array({batches, draw.between(17, 70), k}, int8);
        const ref::Array scales = draw.array({b.shape[1], 1}, dtype);
        const ref::Array product =
            multiplied(a, transposed(ref::binary("add", ref::astype(b, dtype), scales)));
        const auto results = [=] {
            const Tensor weights = ref::upload(b).astype(dtype) + ref::upload(scales);
            const Tensor y = matmul(ref::upload(a), matrix_transpose(weights));
            return std::vector<Tensor>{y, abs(y)};
        };
        return Case{results, {product, ref::unary("abs", product)}};
    });
}

// The blocks give K short axes, whichever way the weights lie.
TEST_P(Contractions, RandomProductsWithScaledBlocksAgreeWithTheReference) {
    check_drawn_cases(6, [](Draws& draw) {
        const std::int64_t blocks = draw.between(2, 3);
        const std::int64_t columns = draw.between(17, 40);
        const bool lies_along_k = draw.between(0, 1) == 1;
        const ref::Array a = draw.array({1, draw.one_of({1, 5, 14}), 32 * blocks});
        const ref::Array levels = draw.array(
            lies_along_k ? Shape{columns, blocks, 32} : Shape{blocks, 32, columns}, int8);
        const ref::Array scales =
            draw.array(lies_along_k ? Shape{columns, blocks, 1} : Shape{blocks, 1, columns});
        const Shape shape =
            lies_along_k ? Shape{1, columns, 32 * blocks} : Shape{1, 32 * blocks, columns};
        ref::Array b = ref::binary("multiply", ref::astype(levels, float32), scales);
        b.shape = shape;
        const auto results = [=] {
            const Tensor x = reshape(ref::upload(levels) * ref::upload(scales), shape);
            return std::vector{matmul(ref::upload(a), lies_along_k ? matrix_transpose(x) : x)};
        };
        return Case{results, {multiplied(a, lies_along_k ? transposed(b) : b)}};
    });
}

TEST_P(Contractions, RandomChainsOfSmallMatricesAgreeWithTheReference) {
    check_drawn_cases(20, [](Draws& draw) {
        const DType dtype = draw.one_of({float32, float32, int32});
        const std::int64_t batch = draw.one_of({1, 3, 16, 37});
        const std::int64_t n = draw.one_of({2, 3, 4, 4, 6, 9, 12});
        const std::int64_t m = draw.one_of({n, n, n - 1});
        const ref::Array f = draw.array({batch, m, n}, dtype);
        const ref::Array p = draw.array({batch, n, n}, dtype);
        const ref::Array q = draw.array({batch, 1, m}, dtype);
        const ref::Array v = draw.array({batch, m, 1}, dtype);
        const ref::Array next = ref::binary("add", multiplied(multiplied(f, p), transposed(f)), q);
        const auto results = [=] {
            const Tensor step = ref::upload(f);
            const Tensor y =
                matmul(matmul(step, ref::upload(p)), matrix_transpose(step)) + ref::upload(q);
            return std::vector<Tensor>{y, matmul(y, ref::upload(v)), argmax(y, 2)};
        };
        return Case{results, {next, multiplied(next, v), ref::reduce("argmax", next, {2}, false)}};
    });
}

TEST_P(Contractions, ADepthwiseConvolutionIsOneKernelWithItsNeighbours) {
    const Tensor x = ref::upload(draw_.array({2, 8, 28, 28}, int8));
    const Tensor w = ref::upload(draw_.array({8, 1, 5, 5}));
    const Tensor y = tanh(conv2d(x.astype(float32) * 0.5, w, {.padding = 2, .groups = 8}));
    EXPECT_THAT(schedules_of({y}), ElementsAre(StartsWith("sliding windows")));
    EXPECT_THAT(schedules_of({max_pool2d(x, 3, {.stride = 2, .padding = 1}) + 1}),
                ElementsAre(StartsWith("sliding windows")));
}

TEST_P(Contractions, AGemmTakesAPrologueAndAnEpilogue) {
    const Tensor x = ref::upload(draw_.array({1, 8, 20, 20}));
    const Tensor w = ref::upload(draw_.array({32, 8, 3, 3}));
    EXPECT_THAT(schedules_of({maximum(conv2d(x, w, {.padding = 1}), 0)}),
                ElementsAre(HasSubstr(" x ")));
    const Tensor tokens = ref::upload(draw_.array({24, 200}));
    const Tensor weights = ref::upload(draw_.array({200, 512}, int8));
    const Tensor scales = ref::upload(draw_.array({512}));
    EXPECT_THAT(schedules_of({tanh(matmul(tokens, weights.astype(float32) * scales))}),
                ElementsAre(HasSubstr(" x ")));
}

TEST_P(Contractions, AProductWithFewResultsIsSplitAlongItsSum) {
    const ref::Array a = draw_.array({1, 2100, 17});
    const ref::Array b = draw_.array({1, 2100, 20});
    const Tensor y = abs(matmul(matrix_transpose(ref::upload(a)), ref::upload(b)));
    if (context_of(device()).target().compute_units >= 8) {
        EXPECT_THAT(schedules_of({y}), ElementsAre(StartsWith("split"), ::testing::_));
    }
    EXPECT_TRUE(ref::matches(y, ref::unary("abs", multiplied(transposed(a), b))));
}

// With a cotangent of ones, a weight's gradient is the sum of what its tap reads.
TEST_P(Contractions, AStridedDepthwiseConvolutionHasItsGradients) {
    const Window window{{3, 5}, {2, 2}, {1, 2}, {1, 1}};
    const ref::Array x = draw_.array({1, 2, 12, 19});
    const ref::Array w = draw_.array({2, 1, 3, 5});
    const auto total = [&](const std::vector<Tensor>& given) {
        return sum(conv2d(given[0], given[1],
                          {.stride = window.stride, .padding = window.padding, .groups = 2}));
    };
    const std::vector<Tensor> gradients = grad(total)(std::vector{ref::upload(x), ref::upload(w)});
    ref::Array by_x{float32, x.shape, std::vector<ref::Real>(x.values.size())};
    ref::Array by_w{float32, w.shape, std::vector<ref::Real>(w.values.size())};
    const Shape positions = window.positions(x.shape);
    for (std::int64_t i = 0; i < 2 * positions[0] * positions[1]; ++i) {
        const std::int64_t channel = i % 2;
        const auto add = [&](const Shape& tap, const Shape& pixel) {
            const std::int64_t in_x = (channel * 12 + pixel[0]) * 19 + pixel[1];
            const std::int64_t in_w = (channel * 3 + tap[0]) * 5 + tap[1];
            by_x.values[in_x] += w.values[in_w];
            by_w.values[in_w] += x.values[in_x];
        };
        window.for_each_tap(x.shape, i / 2 / positions[1], i / 2 % positions[1], add);
    }
    EXPECT_TRUE(ref::matches(gradients[0], by_x));
    EXPECT_TRUE(ref::matches(gradients[1], by_w));
}

TEST_P(Contractions, AChainStoresWhatAnUpdateThenOverwrites) {
    const Tensor a = tensor<float>({1, 2, 3, 4}, {2, 2});
    const Tensor updated =
        slice_scatter(matmul(matmul(a, a), a) + 1, zeros({1, 1}), {{0, 1}, {0, 1}});
    EXPECT_THAT(updated.to_vector<float>(), ::testing::ElementsAre(0, 55, 82, 119));
}

TEST_P(Contractions, AChainOfSmallMatricesIsOneKernel) {
    for (const std::int64_t n : {4, 12}) {
        const Tensor angles = ref::upload(draw_.array({5000, 1, 1}));
        const Tensor link = ref::upload(draw_.array({n, n}));
        const auto reach = [&](const Tensor& t) {
            const Tensor joint = link * cos(t) + matrix_transpose(link);
            return matmul(matmul(matmul(joint, joint), link), joint);
        };
        EXPECT_THAT(schedules_of({reach(angles)}), ElementsAre(StartsWith("small matrices")));
        const auto loss = [&](const Tensor& t) { return sum(square(reach(t))); };
        EXPECT_THAT(schedules_of({grad(loss)(angles)}), ElementsAre(StartsWith("small matrices")));
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Contractions);

}  // namespace
}  // namespace fusile::testing
