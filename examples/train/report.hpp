// What the user sees of a run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace train {

/// On a terminal it redraws one line until that is `finished`. Elsewhere it prints only that one.
void show_progress(std::string_view label, std::int64_t done, std::int64_t total,
                   std::string_view note, bool finished);

/// The loss of each step and its running mean, as SVG.
void plot_losses(const std::filesystem::path& path, std::span<const float> losses);

}  // namespace train
