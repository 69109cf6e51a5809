// Pipelines of stencils and loops of them: which share a kernel, and that every legal schedule
// gives the reference's bits. FUSILE_TEST_SEEDS="first count" draws other programs.
#include <gmock/gmock.h>

#include "support/plans.hpp"
#include "support/random_scheduler.hpp"
#include "support/seeds.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;

// The ops of a filter, on tensors and on the reference's arrays.
namespace filters {

// Leaves out `front` and `back` elements of an axis, and takes every `step`th of the others.
Tensor window(const Tensor& x, int axis, std::int64_t front, std::int64_t back, int step = 1) {
    std::vector<Slice> slices(axis + 1);
    slices.back() = {front, x.dim(axis) - back, step};
    return slice(x, slices);
}
ref::Array window(const ref::Array& x, int axis, std::int64_t front, std::int64_t back,
                  int step = 1) {
    return ref::stride(x, axis, front, step, (x.shape[axis] - front - back + step - 1) / step);
}

Tensor widened(const Tensor& x, int axis, const Padding& width, PadMode mode) {
    std::vector<Padding> widths(x.ndim());
    widths[axis] = width;
    return pad(x, widths, {mode});
}
ref::Array widened(const ref::Array& x, int axis, const Padding& width, PadMode mode) {
    return ref::pad(x, axis, width, mode);
}

Tensor combined(std::string_view op, const Tensor& a, const Tensor& b) {
    return op == "add"        ? a + b
           : op == "subtract" ? a - b
           : op == "multiply" ? a * b
                              : maximum(a, b);
}
ref::Array combined(std::string_view op, const ref::Array& a, const ref::Array& b) {
    return ref::binary(op, a, b);
}

// Combines a few taps within a box around each point.
struct Filter {
    template <class T>
    T operator()(T x) const {
        for (int axis = 0; axis < std::ssize(modes); ++axis) {
            if (modes[axis]) x = widened(x, axis, {before[axis], after[axis]}, *modes[axis]);
        }
        std::optional<T> total;
        for (const auto& [op, offset] : taps) {
            T tap = x;
            for (int axis = 0; axis < std::ssize(offset); ++axis)
                tap = window(tap, axis, offset[axis], before[axis] + after[axis] - offset[axis]);
            total = total ? combined(op, *total, tap) : tap;
        }
        return *total;
    }

    Shape before = {};
    Shape after = {};
    std::vector<std::optional<PadMode>> modes = {};  // empty where the result shrinks
    std::vector<std::pair<std::string_view, Shape>> taps = {};
};

// Two fields go through some filters, of which each also reads the other field.
struct Program {
    explicit Program(unsigned seed, Device device) {
        std::mt19937 random(seed);
        const auto below = [&](int end) { return static_cast<std::int64_t>(random() % end); };
        const std::vector<Shape> shapes = {{4500},       {64, 68},    {61, 73},   {2, 45, 52},
                                           {17, 16, 20}, {40, 44, 3}, {37, 41, 3}};
        Shape shape = shapes[below(shapes.size())];
        const bool has_channels = shape.back() == 3;
        steps = below(2) * (4 + below(8));
        const bool shrinks = steps == 0 && below(3) == 0;
        halves = steps == 0 && below(5) == 0;
        if (halves) shape.front() *= 2;
        auto periodic_axes = shrinks || halves ? 0 : below(8);
        if (!shrinks && !halves) periodic_axes &= below(8);
        for (auto count = steps == 0 ? 2 + below(3) : 1 + below(2); count > 0; --count) {
            Filter& filter = filters.emplace_back();
            for (int axis = 0; axis < std::ssize(shape); ++axis) {
                const int widths = shape[axis] <= 4 ? 1 : shape.size() == 3 ? 2 : 3;
                filter.before.push_back(below(widths));
                filter.after.push_back(below(widths));
                filter.modes.emplace_back((periodic_axes >> axis & 1) != 0
                                              ? PadMode::wrap
                                              : static_cast<PadMode>(below(3)));
                if (shrinks) filter.modes.back().reset();
            }
            for (auto taps = 3 + below(3); taps > 0; --taps) {
                constexpr std::array ops = {"add", "subtract", "subtract", "maximum"};
                Shape& offset = filter.taps.emplace_back(ops[below(ops.size())], Shape()).second;
                for (std::size_t axis = 0; axis < shape.size(); ++axis)
                    offset.push_back(below(filter.before[axis] + filter.after[axis] + 1));
            }
        }
        // The floats soon grow too large to be exact, so they show the order of the ops.
        const std::array dtypes = {int32, uint8, is_ieee(device) ? float32 : int32};
        const DType dtype = dtypes[below(dtypes.size())];
        for (int field = 0; field < 2; ++field)
            fields.push_back(ref::random_integers(random, dtype, shape, 0, 200));
        gain = ref::random_integers(random, dtype, {has_channels ? 3 : 1}, 1, 3);
    }

    template <class T>
    std::vector<T> step(std::vector<T> x, const T& factor) const {
        for (const Filter& filter : filters) {
            Filter crop = filter;
            crop.taps = {{"", filter.before}};
            x = {combined("subtract", combined("multiply", filter(x[0]), factor), crop(x[1])),
                 crop(x[0])};
        }
        for (T& field : x) {
            if (halves) field = window(field, 0, 1, 0, 2);
        }
        return x;
    }

    std::vector<ref::Array> expected() const {
        std::vector<ref::Array> x = step(fields, gain);
        for (std::int64_t done = 1; done < steps; ++done) x = step(x, gain);
        return x;
    }

    Inputs results() const {
        const Inputs x = {ref::upload(fields[0]), ref::upload(fields[1])};
        const Tensor factor = ref::upload(gain);
        const auto body = [&](const Tensor&, const Inputs& state) { return step(state, factor); };
        return steps == 0 ? step(x, factor) : fori_loop(0, steps, body, x);
    }

    std::vector<Filter> filters;
    std::int64_t steps = 0;  // of a loop, if there is one
    bool halves = false;
    std::vector<ref::Array> fields;
    ref::Array gain;
};

template <class T>
T laplacian(const T& u) {
    Filter cross{{1, 1}, {1, 1}, {PadMode::constant, PadMode::constant}};
    cross.taps = {
        {"", {0, 1}}, {"add", {2, 1}}, {"add", {1, 0}}, {"add", {1, 2}}, {"subtract", {1, 1}}};
    return cross(u);
}

template <class T>
T repeated_laplacian(T u, std::int64_t count) {
    for (; count > 0; --count) u = laplacian(u);
    return u;
}

Tensor looped_laplacian(const Tensor& u, const Dim& count) {
    return fori_loop(
        0, count, [](const Tensor&, const Tensor& x) { return laplacian(x); }, u);
}

std::vector<std::string> schedules_of(const Tensor& x) {
    std::vector<std::string> names;
    for (const KernelReport& kernel : explain(x).kernels) names.push_back(kernel.schedule);
    return names;
}

}  // namespace filters

TEST(StencilKernels, AreOneForAPipelineAndFewForALongOneOrALoop) {
    using namespace filters;
    using ::testing::Each;
    using ::testing::ElementsAre;
    using ::testing::SizeIs;
    for (const char* name : {"cpu", "check:cuda"}) {
        const Tensor u = tensor(std::vector<float>(1 << 22), {2048, 2048}, Device(name));
        EXPECT_THAT(schedules_of(repeated_laplacian(u, 4)), ElementsAre("stencil pipeline"))
            << name;
        const auto long_pipeline = jit([](const Tensor& x) { return repeated_laplacian(x, 40); });
        EXPECT_THAT(explain(long_pipeline, u).kernels, SizeIs(::testing::Le(10))) << name;
        // Nor is the first state copied.
        EXPECT_THAT(schedules_of(looped_laplacian(u, 100)), Each("time-tiled stencil")) << name;
        const OptionsScope unfused({.fuse = false});
        EXPECT_THAT(schedules_of(repeated_laplacian(u, 2)), Each("elementwise")) << name;
    }
}

class Stencils : public OnEveryDevice {};

TEST_P(Stencils, AgreeWithTheReferenceInRandomSchedules) {
    std::atomic<int> programs = 0;
    std::atomic<int> pipelines = 0;
    for_each_seed(device(), 0, is_interpreted() ? 6 : 24, [&, on = device()](unsigned seed) {
        const DefaultsScope scope({.device = on});
        const filters::Program program(seed, on);
        const Inputs results = program.results();
        RandomScheduler scheduler(seed);
        // Every third program keeps the usual schedule.
        if (seed % 3 != 0) scheduler.evaluate(results);
        pipelines += scheduler.log().find("compute_at") != std::string::npos ? 1 : 0;
        programs += seed % 3 != 0 ? 1 : 0;
        for (auto result = results.begin(); const ref::Array& expected : program.expected())
            EXPECT_TRUE(ref::matches(*result++, expected)) << "seed " << seed << scheduler.log();
    });
    EXPECT_GE(2 * pipelines, programs - 1);
}

// On WebGPU each byte of the state takes a word of shared memory.
TEST_P(Stencils, OfBytesFitSharedMemory) {
    std::mt19937 random(4);
    for (const std::int64_t side : {40, 70, 110}) {
        const ref::Array u = ref::random_integers(random, uint8, {side, side}, 0, 255);
        EXPECT_TRUE(ref::matches(filters::looped_laplacian(ref::upload(u), 3),
                                 filters::repeated_laplacian(u, 3)));
    }
}

TEST_P(Stencils, OfAGraphServeOtherSizes) {
    using namespace filters;
    std::mt19937 random(1);
    const auto f = [](const Tensor& u) { return looped_laplacian(repeated_laplacian(u, 3), 5); };
    const Graph graph =
        export_graph(f, Spec{{Dim("rows", {.max = 4096}), Dim("columns", {.max = 4096})}, int32});
    for (const Shape& shape : {Shape{70, 67}, Shape{65, 96}, Shape{1, 2}}) {
        const ref::Array u = ref::random_integers(random, int32, shape, -9, 9);
        EXPECT_TRUE(ref::matches(graph({ref::upload(u)})[0], repeated_laplacian(u, 8)));
    }
}

// The filter is symmetric, so it is its own adjoint.
TEST_P(Stencils, HaveTheirAdjointsAsGradients) {
    using namespace filters;
    std::mt19937 random(2);
    const ref::Array weights = ref::random_integers(random, float32, {66, 72}, -9, 9);
    const Tensor w = ref::upload(weights);
    const Tensor gradient =
        grad([&](const Tensor& u) { return sum(repeated_laplacian(u, 3) * w); })(w);
    EXPECT_THAT(schedules_of(gradient), ::testing::ElementsAre("stencil pipeline"));
    EXPECT_TRUE(ref::matches(gradient, repeated_laplacian(weights, 3)));
}

TEST_P(Stencils, TakeSeveralStepsOfALoopThatUpdatesItsInterior) {
    std::mt19937 random(3);
    ref::Array expected = ref::random_integers(random, int32, {40, 52}, -9, 9);
    const auto step = [](const Tensor&, const Tensor& u) {
        const Tensor inner = slice(u, {{0, -2}, {1, -1}}) - slice(u, {{1, -1}, {2}});
        const Tensor updated = slice_scatter(u, inner, {{1, -1}, {1, -1}});
        return slice_scatter(updated, slice(updated, {{1, 2}}), {{0, 1}});
    };
    const Tensor result = fori_loop(0, 7, step, ref::upload(expected));
    EXPECT_THAT(filters::schedules_of(result), ::testing::Each("time-tiled stencil"));
    for (int done = 0; done < 7; ++done) {
        expected = ref::generate(int32, expected.shape, [&](const Shape& at) {
            const std::int64_t row = std::max<std::int64_t>(at[0], 1);
            if (row == 39 || at[1] == 0 || at[1] == 51) return ref::at(expected, {row, at[1]});
            return ref::at(expected, {row - 1, at[1]}) - ref::at(expected, {row, at[1] + 1});
        });
    }
    EXPECT_TRUE(ref::matches(result, expected));
}

TEST_P(Stencils, StoreWhatAnUpdateThenOverwrites) {
    using namespace filters;
    std::mt19937 random(4);
    const ref::Array given = ref::random_integers(random, int32, {66, 72}, -9, 9);
    const Tensor filtered = repeated_laplacian(ref::upload(given), 3);
    const std::vector<Tensor> results = {repeated_laplacian(filtered, 1),
                                         index_add(filtered * 1, 0, 0)};
    eval(results);
    EXPECT_TRUE(ref::matches(results[0], repeated_laplacian(given, 4)));
    EXPECT_TRUE(ref::matches(results[1], repeated_laplacian(given, 3)));
}

TEST_P(Stencils, FilterAnUpsampledImage) {
    using namespace filters;
    std::mt19937 random(5);
    // A pipeline pays only if each core gets some tiles.
    const std::int64_t rows = GetParam() == "cpu" ? 2000 : 40;
    const ref::Array coarse = ref::random_integers(random, int32, {rows, 36}, -9, 9);
    const ref::Array fine = ref::generate(int32, {2 * rows, 72}, [&](const Shape& at) {
        return ref::at(coarse, {at[0] / 2, at[1] / 2});
    });
    const Tensor blocks =
        broadcast_to(reshape(ref::upload(coarse), {rows, 1, 36, 1}), {rows, 2, 36, 2});
    const Tensor result = repeated_laplacian(reshape(blocks, {2 * rows, 72}), 3);
    EXPECT_THAT(schedules_of(result), ::testing::Contains("stencil pipeline"));
    EXPECT_TRUE(ref::matches(result, repeated_laplacian(fine, 3)));
}

TEST_P(Stencils, CarryScalarsThroughTheirSteps) {
    using namespace filters;
    std::mt19937 random(4);
    ref::Array expected = ref::random_integers(random, int32, {40, 52}, -9, 9);
    const auto step = [](const Tensor&, const Inputs& state) {
        return Inputs{state[0] + 3, laplacian(state[1]) + state[0]};
    };
    const Inputs last = fori_loop(0, 9, step, Inputs{full({}, 1, int32), ref::upload(expected)});
    EXPECT_THAT(schedules_of(last[1]), ::testing::Contains("time-tiled stencil"));
    for (int time = 1; time < 28; time += 3)
        expected = ref::binary("add", laplacian(expected), {int32, {}, {ref::Real(time)}});
    EXPECT_TRUE(ref::matches(last[0], {int32, {}, {28}}));
    EXPECT_TRUE(ref::matches(last[1], expected));
}

FUSILE_TEST_ON_EVERY_DEVICE(Stencils);

}  // namespace
}  // namespace fusile::testing
