#include <fusile/profile.hpp>

#include <algorithm>
#include <ostream>
#include <tuple>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/eval.hpp>

#include "api/tracing.hpp"
#include "base/os/fork.hpp"
#include "base/types/text.hpp"
#include "compile/device_context.hpp"
#include "runtime/timeline.hpp"

namespace fusile {
namespace {

double measure_bandwidth(Device device) {
    constexpr int copies = 5;
    const Target& target = context_of(device).target();
    const std::int64_t bytes = target.features.finds_faults
                                   ? 4096
                                   : std::min<std::int64_t>(256 << 20, target.max_buffer_bytes);
    const OutsideTraces outside;
    runtime::Timeline timeline;
    Tensor x = zeros({bytes / bytes_of(int32)}, int32, device);
    eval(x);
    timeline.entries.clear();
    for (int copy = 0; copy < copies; ++copy) async_eval({x = x + 1});
    double best = 0;
    for (const auto& [label, begin, end] : timeline.entries)
        best = std::max(best, static_cast<double>(label.bytes) / end->seconds_since(*begin));
    return best;
}

double peak_bandwidth_of(Device device) {
    static os::Mutex mutex;
    static auto& known = *new std::map<std::string, double>;
    std::unique_lock lock(mutex);
    if (const auto found = known.find(device.name()); found != known.end()) return found->second;
    lock.unlock();
    const double measured = measure_bandwidth(device);
    lock.lock();
    return known.try_emplace(device.name(), measured).first->second;
}

}  // namespace

std::vector<KernelTotal> totals(const Profile& profile) {
    const auto key_of = [](const KernelTiming& x) {
        return std::tie(x.device, x.name, x.line, x.shapes, x.layout, x.bytes, x.flops);
    };
    std::map<decltype(key_of(profile.launches[0])), KernelTotal> sums;
    for (const KernelTiming& launch : profile.launches) {
        KernelTotal& row = sums.try_emplace(key_of(launch), KernelTotal{launch}).first->second;
        ++row.launches;
        row.seconds += launch.seconds;
    }
    std::vector<KernelTotal> rows;
    for (const auto& [key, row] : sums) rows.push_back(row);
    std::ranges::stable_sort(rows, std::greater(), &KernelTotal::seconds);
    return rows;
}

Profile profile(const std::function<void()>& work) {
    runtime::Timeline timeline;
    work();
    Profile result;
    std::map<std::string, const runtime::Stamp*> origins;
    for (const auto& [label, begin, end] : timeline.entries) {
        const std::string& device = label.device.name();
        const auto [origin, is_first] = origins.try_emplace(device, begin.get());
        if (is_first) result.peak_bandwidth[device] = peak_bandwidth_of(label.device);
        result.launches.push_back(
            {label.name, label.layout, device, begin->seconds_since(*origin->second),
             end->seconds_since(*begin), label.bytes, label.flops, label.line, label.shapes});
    }
    return result;
}

std::string to_string(const Profile& profile) {
    if (profile.launches.empty()) return "no kernels: nothing was evaluated\n";
    double total = 0;
    for (const KernelTiming& launch : profile.launches) total += launch.seconds;
    LineWriter out;
    out.line("{:>10} {:>6} {:>6} {:>9} {:>10} {:>7} {:>7} {:>8}  kernel", "us", "share", "calls",
             "us each", "bytes each", "GB/s", "of peak", "GFLOP/s");
    for (const auto& [first, launches, seconds] : totals(profile)) {
        const double each = seconds / launches;
        const double bandwidth = static_cast<double>(first.bytes) / each;
        const auto peak = profile.peak_bandwidth.find(first.device);
        out.line(
            "{:10.1f} {:5.1f}% {:6} {:9.1f} {:>10} {:7.1f} {:>7} {:>8}  {}{} on {}: {}",
            seconds * 1e6, 100 * seconds / total, launches, each * 1e6, format_bytes(first.bytes),
            bandwidth / 1e9,
            peak != profile.peak_bandwidth.end()
                ? fmt::format("{:.0f}%", 100 * bandwidth / peak->second)
                : "",
            first.flops > 0 ? fmt::format("{:.1f}", static_cast<double>(first.flops) / each / 1e9)
                            : "",
            first.name, first.line.empty() ? "" : " at " + first.line, first.device, first.shapes);
    }
    out.line("{:10.1f} {:6} {:6}", total * 1e6, "in all", profile.launches.size());
    return out.text();
}

std::ostream& operator<<(std::ostream& stream, const Profile& profile) {
    return stream << to_string(profile);
}

}  // namespace fusile
