// The derivatives of norms and factorisations at the matrices where the usual formulas fail.
#include <gmock/gmock.h>

#include "support/devices.hpp"

namespace fusile::testing {
namespace {

using MatrixGradients = OnEveryDevice;

auto is_near(const std::vector<float>& wanted) {
    return ::testing::Pointwise(::testing::FloatNear(2e-5), wanted);
}

template <class F>
std::vector<float> gradient_at(const Tensor& a, const F& f) {
    return grad([&](const Tensor& x) { return sum(f(x)); })(a).template to_vector<float>();
}

Tensor diagonal_matrix(const std::vector<float>& values) {
    return eye(std::ssize(values)) * tensor(values);
}

TEST_P(MatrixGradients, OfASingularDeterminantAreItsCofactors) {
    const auto of_det = [](const Tensor& a) {
        return gradient_at(a, [](const Tensor& x) { return det(x); });
    };
    EXPECT_THAT(of_det(diagonal_matrix({0, 2})), is_near({2, 0, 0, 0}));
    EXPECT_THAT(of_det(diagonal_matrix({0, 2, 3})), is_near({6, 0, 0, 0, 0, 0, 0, 0, 0}));
    EXPECT_THAT(of_det(reshape(arange(1, 10, 1, float32), {3, 3})),
                is_near({-3, 6, -3, 6, -12, 6, -3, 6, -3}));
    EXPECT_THAT(of_det(diagonal_matrix({1, 2, 3, 0})),
                is_near(diagonal_matrix({0, 0, 0, 6}).to_vector<float>()));
    // Only the corner below closes this chain into a cycle, which is an odd permutation.
    std::vector<float> corner(16);
    corner[12] = -1;
    EXPECT_THAT(of_det(eye(4, {.k = 1})), is_near(corner));
    EXPECT_THAT(of_det(ones({5, 5})), is_near(std::vector<float>(25)));
}

TEST_P(MatrixGradients, OfASingularDeterminantGoToTheSecondOrder) {
    const auto gradient = grad([](const Tensor& x) { return det(x); });
    const Tensor curvature = jvp(gradient, diagonal_matrix({2, 2, 0, 0}), eye(4)).second;
    EXPECT_THAT(curvature.to_vector<float>(),
                is_near(diagonal_matrix({0, 0, 4, 4}).to_vector<float>()));
}

TEST_P(MatrixGradients, OfAPseudoInverseHoldWhereSingularValuesCoincide) {
    EXPECT_THAT(gradient_at(eye(3), [](const Tensor& x) { return pinv(x); }),
                is_near(std::vector<float>(9, -1)));
    EXPECT_THAT(gradient_at(eye(2, {3}), [](const Tensor& x) { return pinv(x, {.rtol = 0.1}); }),
                is_near({-1, -1, 1, -1, -1, 1}));
}

// For [[a, b], [b, c]], the Cholesky factor's lower corner is b / sqrt(a), and the gradient of the
// greater eigenvalue is the outer product of its eigenvector with itself.
TEST_P(MatrixGradients, OfSymmetricMatricesAreSymmetric) {
    const Tensor a = tensor<float>({4, 2, 2, 4}, {2, 2});
    const Tensor below = eye(2, {.k = -1});
    EXPECT_THAT(gradient_at(a, [&](const Tensor& x) { return cholesky(x) * below; }),
                is_near({-0.125, 0.25, 0.25, 0}));
    EXPECT_THAT(
        gradient_at(
            a, [&](const Tensor& x) { return cholesky(x, {.upper = true}) * transpose(below); }),
        is_near({-0.125, 0.25, 0.25, 0}));
    EXPECT_THAT(gradient_at(a, [](const Tensor& x) { return narrow(eigvalsh(x), 0, 1, 1); }),
                is_near({0.5, 0.5, 0.5, 0.5}));
}

TEST_P(MatrixGradients, OfANormAreItsDirectionAtEveryScale) {
    for (const float scale : {1e-25F, 1.0F, 1e20F}) {
        const Tensor a = tensor<float>({3 * scale, 4 * scale}, {1, 2});
        EXPECT_THAT(gradient_at(a, [](const Tensor& x) { return matrix_norm(x); }),
                    is_near({0.6, 0.8}))
            << scale;
        EXPECT_THAT(gradient_at(a, [](const Tensor& x) { return fusile::std(x); }),
                    is_near({-0.5, 0.5}))
            << scale;
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(MatrixGradients);

}  // namespace
}  // namespace fusile::testing
