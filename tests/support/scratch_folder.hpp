#pragma once

#include <filesystem>
#include <random>
#include <string>
#include <vector>

namespace fusile::testing {

/// A new empty folder, which is removed with its contents.
class ScratchFolder {
public:
    ScratchFolder() { std::filesystem::create_directory(path_); }
    ~ScratchFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    const std::filesystem::path& path() const { return path_; }

    /// At any depth.
    std::vector<std::filesystem::path> files() const {
        std::vector<std::filesystem::path> found;
        for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
            if (entry.is_regular_file()) found.push_back(entry.path());
        }
        return found;
    }

private:
    std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                  ("fusile-test-" + std::to_string(std::random_device()()));
};

}  // namespace fusile::testing
