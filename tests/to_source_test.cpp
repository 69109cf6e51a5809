// The text of a lambda goes through each language's own compiler, and runs where there is a device.
#include <array>
#include <cstdlib>
#include <fstream>
#include <limits>

#include <gmock/gmock.h>

#include "base/os/library.hpp"
#include "compile/device_context.hpp"
#include "runtime/buffer.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

const auto medley = [](auto x, auto n) {
    auto sum = x;
    auto bits = cast<std::uint32_t>(n);
    loop(n, [&](auto i) {
        when(i == 2, continue_loop);
        when(sum > 40, break_loop);
        const auto before = sum;
        sum += erf(x) + pow(x, cast<float>(i)) - log1p(hypot(x, before)) * tanh(before);
        bits = mul_hi(bits * 2654435761U, 77U) + popcount(bits) + count_leading_zeros(bits - bits);
    });
    const auto wide = cast<std::int64_t>(n) * 5'000'000'000 / 7 % 1000;
    const auto rest = minimum(remainder(-x, 0.3F), std::numeric_limits<float>::infinity()) +
                      copysign(rsqrt(x), -x) + sigmoid(x);
    return std::tuple(sum + rest + cast<float>(cast<Float16>(x)),
                      cast<int>(bits) + cast<int>(wide) - n % 4 + cast<int>(x * 1e20F) / 9,
                      isnan(x) || x < 1);
};

constexpr float medley_x = 1.3F;
constexpr int medley_n = 6;

/// Two functions in one file, which must not get in each other's way.
std::string two_functions(Language language) {
    return to_source<float, int>(medley, language, {"medley", {"v1", "result0"}}) +
           to_source<float>([](auto x) { return -x * 2; }, language, {.name = "scaled"});
}

void expect_medley(const std::array<float, 3>& actual) {
    const auto [sum, bits, test] = evaluate(medley, medley_x, medley_n);
    EXPECT_NEAR(actual[0], sum * -2, 1e-2);
    EXPECT_EQ(actual[1], bits % 100'000);
    EXPECT_EQ(actual[2], test);
}

constexpr std::string_view calls_in_c =
    "float sum; int bits; bool test; medley(1.3f, 6, &sum, &bits, &test);"
    "out[0] = scaled(sum); out[1] = bits % 100000; out[2] = test;";

/// The file that the command made.
std::filesystem::path compile_with(const ScratchFolder& folder, std::string_view command,
                                   const char* file, const std::string& source) {
    std::ofstream(folder.path() / file) << source;
    const std::string line =
        fmt::format("cd '{}' && {} {} -o built -lm", folder.path().string(), command, file);
    EXPECT_EQ(std::system(line.c_str()), 0) << source;
    return folder.path() / "built";
}

TEST(ToSource, IsReadable) {
    const auto wave = [](auto x) { return sin(x * 2 + 4) * x + 1; };
    EXPECT_EQ(to_source<float>(wave, Language::opencl),
              "float f(float x) {\n    return (sin((x * 2.0f) + 4.0f) * x) + 1.0f;\n}\n");
    EXPECT_EQ(to_source<float>(wave, Language::wgsl, {"wave", {"time"}}),
              "fn wave(time: f32) -> f32 {\n    return (sin((time * 2f) + 4f) * time) + 1f;\n}\n");
}

TEST(ToSource, RefusesWhatWouldNotCompile) {
    const auto same = [](auto x) { return x; };
    EXPECT_ERROR(to_source<float>(same, Language::c, {"f() {} void g"}), ValueError, "no name");
    EXPECT_ERROR(to_source<float>(same, Language::c, {"f", {"exp"}}), ValueError, "'exp' is taken");
    EXPECT_ERROR(to_source<float>(same, Language::c, {"f", {"a", "b"}}), ValueError, "2 names");
    EXPECT_ERROR(to_source<double>(same, Language::wgsl), TypeError, "no float64");
}

TEST(ToSource, InCRuns) {
    const ScratchFolder folder;
    const std::string source =
        fmt::format("{}void run(float* out) {{ {} }}\n", two_functions(Language::c), calls_in_c);
    const os::Library built(std::array{
        compile_with(folder, "cc -std=c99 -pedantic -Wall -Werror -shared -fPIC", "f.c", source)
            .string()});
    void (*run)(float*) = built.function("run");
    std::array<float, 3> results{};
    run(results.data());
    expect_medley(results);
}

TEST(ToSource, InCudaCompiles) {
    if (std::system("command -v nvcc > /dev/null") != 0) GTEST_SKIP() << "nvcc is not on the path";
    const ScratchFolder folder;
    const std::string source = fmt::format("{}__global__ void run(float* out) {{ {} }}\n",
                                           two_functions(Language::cuda), calls_in_c);
    EXPECT_TRUE(exists(compile_with(folder, "nvcc -cubin", "f.cu", source)));
}

std::vector<std::string> names_that_take_source() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) {
        return !name.starts_with("opencl") && !name.starts_with("webgpu");
    });
    return names;
}

using PastedSource = OnEveryDevice;

TEST_P(PastedSource, Runs) {
    const std::string source =
        GetParam().starts_with("opencl")
            ? fmt::format("{}__kernel void run(__global float* out) {{ {} }}",
                          two_functions(Language::opencl), calls_in_c)
            : two_functions(Language::wgsl) + R"(
        @group(0) @binding(1) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn run() {
            var sum: f32; var bits: i32; var test: bool;
            medley(1.3, 6, &sum, &bits, &test);
            out[0] = scaled(sum); out[1] = f32(bits % 100000); out[2] = f32(test);
        })";
    detail::DeviceContext& context = context_of(device());
    std::array<float, 3> results{};
    const runtime::Buffer buffer(context.allocator(), sizeof results);
    const runtime::Memory memory = buffer.memory();
    const auto loaded = context.driver().load({.entry = "run", .code = source, .writes = {true}});
    loaded->launch({1, 0, {&memory, 1}, {}});
    context.driver().download(results.data(), memory);
    expect_medley(results);
}

FUSILE_TEST_ON(PastedSource, names_that_take_source());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(PastedSource);

}  // namespace
}  // namespace fusile::testing
