// Where the time goes, kernel by kernel.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

namespace fusile {

/// One kernel launch, or one call of a vendor's library.
struct KernelTiming {
    /// As `explain` has them.
    std::string name;
    std::string layout;
    std::string device;
    /// Since the profile's first launch on that device began.
    double start_seconds = 0;
    double seconds = 0;
    /// Read and written, counting each element once.
    std::int64_t bytes = 0;
    /// As `explain` has them.
    std::int64_t flops = 0;
    std::string line = {};
    std::string shapes = {};
};

struct Profile {
    /// In the order in which they were started.
    std::vector<KernelTiming> launches;
    /// By device: the bytes a second of a large copy. A kernel whose data is in a cache can pass
    /// it.
    std::map<std::string, double> peak_bandwidth;
};

/// Times all that this thread launches while it calls `work`, which has to evaluate what is to be
/// timed. Launches then start one by one, so their sum can exceed the time of a `jit` call. The
/// first profile on a device also measures its bandwidth.
Profile profile(const std::function<void()>& work);

/// The launches of one kernel, line and layout.
struct KernelTotal {
    KernelTiming first;
    int launches = 0;
    double seconds = 0;
};

/// The slowest first.
std::vector<KernelTotal> totals(const Profile& profile);

/// A table of the totals.
std::string to_string(const Profile& profile);
std::ostream& operator<<(std::ostream& stream, const Profile& profile);

/// For Perfetto and chrome://tracing, with a track for each device.
void save_chrome_trace(const std::filesystem::path& path, const Profile& profile);

}  // namespace fusile
