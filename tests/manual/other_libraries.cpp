// Runs the code of docs/eigen-and-opencv.md, and compares it with those libraries' own results.

#include <gtest/gtest.h>

// The build takes these from the page.
#include "eigen.cpp"
#include "eigen_lambda.cpp"
#include "opencv.cpp"

namespace {

TEST(Eigen, MatricesAreReadAndWrittenInPlace) {
    Eigen::MatrixXf m = Eigen::MatrixXf::Random(50, 30);
    fu::reset_stats();
    EXPECT_TRUE(centred_columns(m).isApprox(m.rowwise() - m.colwise().mean()));
    EXPECT_LT(fu::stats().peak_bytes, m.size() * sizeof(float));

    const fu::Tensor block = from_eigen(m.block(2, 3, 4, 5));
    m(3, 5) = 7;  // a copy would not see this
    EXPECT_EQ(block(1, 2).item<float>(), 7);
    EXPECT_EQ(to_eigen(block), m.block(2, 3, 4, 5));
    EXPECT_EQ(to_eigen(from_eigen(m.transpose())), m.transpose());

    const fu::Tensor doubled = block * 2;
    EXPECT_EQ(eigen_view(doubled), 2 * m.block(2, 3, 4, 5));
}

TEST(Eigen, FormulasOfTracedValuesAreAKernelWithDerivatives) {
    const Eigen::MatrixX3f points = Eigen::MatrixX3f::Random(20, 3);
    const Eigen::Vector3f spin(1, 2, 4);
    const fu::Tensor x = from_eigen(points);
    EXPECT_TRUE(to_eigen(velocities(x, spin)).isApprox(-points.rowwise().cross(spin)));

    const auto slope = fu::grad([&](const fu::Tensor& y) { return fu::sum(velocities(y, spin)); });
    const Eigen::RowVector3f each = Eigen::Vector3f::Ones().cross(spin);
    EXPECT_EQ(to_eigen(slope(x)), each.replicate(20, 1));
}

TEST(OpenCv, ImagesAreReadAndWrittenInPlace) {
    cv::Mat whole(40, 60, CV_8UC3);
    cv::randu(whole, 0, 256);
    const cv::Mat region = whole(cv::Rect(5, 3, 31, 20));
    std::vector<cv::Mat> channels;
    cv::split(region, channels);
    std::swap(channels[0], channels[2]);
    cv::Mat expected;
    cv::merge(channels, expected);
    expected.convertTo(expected, CV_32F, 1 / 255.0);

    fu::reset_stats();
    EXPECT_LT(cv::norm(to_rgb_floats(region), expected, cv::NORM_INF), 1e-6);
    EXPECT_EQ(fu::stats().launches, 1);
    EXPECT_LT(fu::stats().peak_bytes, region.total());
}

TEST(OpenCv, ATensorKeepsItsImageAlive) {
    cv::Mat image(2, 2, CV_32FC1, 3.0);
    const fu::Tensor x = from_opencv<float>(image);
    EXPECT_EQ(fu::data_pointer(x), image.data);
    EXPECT_GT(image.u->refcount, 1);
    image.release();
    EXPECT_EQ(fu::sum(x).item<float>(), 12);
}

}  // namespace
