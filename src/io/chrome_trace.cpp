#include <map>

#include <nlohmann/json.hpp>

#include <fusile/profile.hpp>

#include "base/os/files.hpp"

namespace fusile {

void save_chrome_trace(const std::filesystem::path& path, const Profile& profile) {
    using Json = nlohmann::json;
    Json events = Json::array();
    std::map<std::string, std::size_t> tracks;
    for (const KernelTiming& launch : profile.launches) {
        const auto [track, is_new] = tracks.try_emplace(launch.device, tracks.size() + 1);
        if (is_new)
            events.push_back({{"ph", "M"},
                              {"name", "thread_name"},
                              {"pid", 1},
                              {"tid", track->second},
                              {"args", {{"name", launch.device}}}});
        Json details = {{"line", launch.line},
                        {"shapes", launch.shapes},
                        {"layout", launch.layout},
                        {"bytes", launch.bytes},
                        {"GFLOP/s", static_cast<double>(launch.flops) / launch.seconds / 1e9}};
        if (const auto peak = profile.peak_bandwidth.find(launch.device);
            peak != profile.peak_bandwidth.end())
            details["share of peak bandwidth"] =
                static_cast<double>(launch.bytes) / launch.seconds / peak->second;
        events.push_back({{"ph", "X"},
                          {"name", launch.name},
                          {"pid", 1},
                          {"tid", track->second},
                          {"ts", launch.start_seconds * 1e6},
                          {"dur", launch.seconds * 1e6},
                          {"args", details}});
    }
    const std::string text =
        Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace);
    os::write_atomically(path, {std::as_bytes(std::span(text))}, os::Durability::durable);
}

}  // namespace fusile
