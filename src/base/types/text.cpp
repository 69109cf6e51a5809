#include "base/types/text.hpp"

#include <array>

namespace fusile {

std::string format_bytes(std::int64_t bytes) {
    constexpr std::array units = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) return fmt::format("{} B", bytes);
    double amount = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; amount >= 1024; ++unit) amount /= 1024;
    return fmt::format("{:.1f} {}", amount, units[unit]);
}

}  // namespace fusile
