#include "report.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <string>

#include <fmt/core.h>

#include <fusile/error.hpp>

namespace train {

void show_progress(std::string_view label, std::int64_t done, std::int64_t total,
                   std::string_view note, bool finished) {
    constexpr std::int64_t width = 24;
    const bool is_terminal = isatty(STDOUT_FILENO) != 0;
    if (!is_terminal && !finished) return;
    fmt::print("{}{} [{:-<{}}] {}/{}  {}{}", is_terminal ? "\r\x1b[K" : "", label,
               std::string(width * done / total, '#'), width, done, total, note,
               finished ? "\n" : "");
    std::fflush(stdout);
}

void plot_losses(const std::filesystem::path& path, std::span<const float> losses) {
    constexpr double left = 50;
    constexpr double top = 30;
    constexpr double width = 620;
    constexpr double height = 300;
    constexpr double highest = 2.5;  // a guess among ten classes loses 2.3
    const auto steps = static_cast<double>(losses.size());
    const auto y_of = [&](double loss) {
        return top + height * (1 - std::fmin(loss, highest) / highest);
    };

    std::string axes;
    for (int tick = 0; tick <= 5; ++tick) {
        const double share = tick / 5.0;
        axes += fmt::format(
            R"(<path d="M{} {}h{}" stroke="#ddd"/><text x="{}" y="{}" text-anchor="end">{:.1f}</text>)"
            R"(<text x="{}" y="{}" text-anchor="middle">{:.0f}</text>)"
            "\n",
            left, y_of(share * highest), width, left - 8, y_of(share * highest) + 4,
            share * highest, left + share * width, top + height + 18, share * steps);
    }
    std::string each;
    std::string mean;
    double step = 0;
    double running = 0;
    for (const float loss : losses) {
        ++step;
        running += (loss - running) / std::min(step, 30.0);
        each += fmt::format("{:.1f},{:.1f} ", left + width * step / steps, y_of(loss));
        mean += fmt::format("{:.1f},{:.1f} ", left + width * step / steps, y_of(running));
    }
    std::ofstream file(path);
    file << fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 380" font-family="sans-serif" font-size="12">
<rect width="700" height="380" fill="white"/>
<text x="360" y="18" text-anchor="middle">Cross-entropy of each batch, and its running mean</text>
<text x="360" y="370" text-anchor="middle">step</text>
{}<polyline points="{}" fill="none" stroke="#b5cde8"/>
<polyline points="{}" fill="none" stroke="#1f5fa8" stroke-width="2"/>
</svg>
)",
        axes, each, mean);
    if (!file.flush()) throw fusile::FileError(fmt::format("cannot write '{}'", path.string()));
}

}  // namespace train
