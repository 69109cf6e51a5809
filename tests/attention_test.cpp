// Compares the attention kernels' derivatives with those of plain ops. tests/numpy checks values.
#include <limits>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;

using Attention = OnEveryDevice;

Tensor plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& is_seen) {
    const auto for_each_head = [&](const Tensor& x) {
        return repeat(x, q.shape(0) / x.shape(0), 0);
    };
    const Tensor scores = sum(expand_dims(q, 2) * expand_dims(for_each_head(k), 1), -1) * 0.25;
    const Tensor weights = softmax(where(is_seen, scores, -1e30));
    return sum(expand_dims(weights, -1) * expand_dims(for_each_head(v), 1), 2);
}

TEST_P(Attention, GradientsAreThoseOfPlainOps) {
    const std::int64_t queries = is_interpreted() ? 17 : 70;
    const std::int64_t keys = queries + 20;
    const auto draw = [](int seed, const Shape& shape) {
        return ref::upload(ref::download(random::normal(random::key(seed), shape)));
    };
    const Tensor q = draw(1, {4, queries, 8});
    const Tensor k = draw(2, {2, keys, 8});
    const Tensor v = draw(3, {2, keys, 5});
    const Tensor cotangent = draw(4, {4, queries, 5});
    const Tensor mask = draw(5, {queries, keys}) < 1;
    const Tensor causal = tril(ones({queries, keys}, bool_), keys - queries);
    for (const bool is_causal : {false, true}) {
        const nn::AttentionOptions options{is_causal, is_causal ? nn::OptionalTensor() : mask,
                                           0.25};
        const auto gradients = [&](const auto& attend) {
            const auto loss = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
                return sum(attend(a, b, c) * cotangent);
            };
            return tree::leaves(grad<0, 1, 2>(loss)(q, k, v));
        };
        const std::vector<Tensor> found =
            gradients([&](const auto&... x) { return nn::attention(x..., options); });
        const std::vector<Tensor> wanted = gradients(
            [&](const auto&... x) { return plain_attention(x..., is_causal ? causal : mask); });
        eval(found);
        eval(wanted);
        for (int i = 0; i < 3; ++i)
            EXPECT_TRUE(ref::matches(found[i], ref::download(wanted[i]), 2e-5)) << i << is_causal;
    }
}

// Such a mask rounds the row's scores away, so the row weighs all the values alike.
TEST_P(Attention, ARowThatALargeNumberMasksGivesEachValueOneShare) {
    constexpr int length = 32;
    for (const DType dtype : {float32, bfloat16}) {
        for (const float large : {-1e9F, -3e12F, std::numeric_limits<float>::lowest()}) {
            const Tensor x = astype(random::normal(random::key(1), {length, 16}), dtype);
            const Tensor is_first = reshape(arange(length) == 0, {length, 1});
            const Tensor mask = where(is_first, large, zeros({length, length}));
            const auto first_row = [&](const Tensor& v) {
                return sum(where(is_first, nn::attention(x, x, v, {.mask = mask}), 0));
            };
            EXPECT_THAT(grad(first_row)(x).to_vector<float>(),
                        ::testing::Each(::testing::FloatNear(1.0F / length, 1e-7)))
                << to_string(dtype) << ' ' << large;
        }
    }
}

TEST_P(Attention, NoKernelStoresTheScores) {
    const Tensor x = tensor(std::vector<float>(2 * 2048 * 16), {2, 2048, 16});
    const auto loss = [](const Tensor& q, const Tensor& k, const Tensor& v) {
        return sum(square(nn::attention(q, k, v, {.is_causal = true})));
    };
    for (const KernelReport& kernel : explain(tree::leaves(grad<0, 1, 2>(loss)(x, x, x))).kernels)
        EXPECT_LE(kernel.bytes_written, 3 * x.nbytes()) << kernel.name;
}

FUSILE_TEST_ON_EVERY_DEVICE(Attention);

}  // namespace
}  // namespace fusile::testing
