#pragma once

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

namespace fu = fusile;

namespace fusile::testing {

/// Every available device, and `check` in the guise of each back end. FUSILE_TEST_DEVICES, a
/// comma-separated list, chooses others; one that is named there and missing fails its tests.
const std::vector<std::string>& device_names();

/// Those of them that are fast enough for large tensors.
std::vector<std::string> hardware_names();

std::string device_test_name(const ::testing::TestParamInfo<std::string>& info);

/// Whether a GPU's back end runs on a driver that compiles for the CPU.
bool is_emulated(Device device);

/// Whether the device promises IEEE arithmetic. docs/numerics.md says what the others promise.
bool is_ieee(Device device);

/// Whether the device computes in the dtype, and its math functions too if they are wanted.
/// Prints the reason if it does not.
bool supports(Device device, DType dtype, bool needs_math = false);
/// The real ones. tests/numpy has the complex.
std::vector<DType> dtypes_on(Device device);

/// Runs a test with each device as the default device.
class OnEveryDevice : public ::testing::TestWithParam<std::string> {
protected:
    void SetUp() override { set_default_device(device()); }
    void TearDown() override { set_default_device(Device("cpu")); }

    static Device device() { return Device(GetParam()); }
    static bool is_interpreted() { return GetParam().starts_with("check"); }
};

}  // namespace fusile::testing

#define FUSILE_TEST_ON(Suite, names) \
    INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(names), fusile::testing::device_test_name)
#define FUSILE_TEST_ON_EVERY_DEVICE(Suite) FUSILE_TEST_ON(Suite, fusile::testing::device_names())
#define FUSILE_TEST_ON_HARDWARE(Suite) FUSILE_TEST_ON(Suite, fusile::testing::hardware_names())
