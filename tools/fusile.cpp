// The `fusile` command.
#include <algorithm>
#include <cstdio>
#include <exception>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <fusile/device.hpp>
#include <fusile/version.hpp>

namespace {

void list_devices() {
    const std::vector<fusile::DeviceStatus> statuses = fusile::device_statuses();
    std::size_t width = 0;
    for (const auto& status : statuses) width = std::max(width, status.name.size());
    for (const auto& status : statuses) {
        fmt::print("{:{}}  {:11}  {}\n", status.name, width,
                   status.available ? "available" : "unavailable", status.description);
    }
}

}  // namespace

int main(int argc, char** argv) try {
    CLI::App app("Fusile, a tensor compiler for C++.", "fusile");
    app.set_version_flag("--version", fmt::format("fusile {}", fusile::version()));
    app.add_subcommand("devices", "List the devices, and say why any is unavailable")
        ->callback(list_devices);
    // With `require_subcommand`, the message for a misspelt one would not name it.
    CLI11_PARSE(app, argc, argv);
    if (!app.get_subcommands().empty()) return 0;
    fmt::print(stderr, "{}", app.help());
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "fusile: %s\n", error.what());
    return 1;
}
