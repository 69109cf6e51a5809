// The same files as `fusile_add_graphs` writes, built by the system's compiler.

#include "compile.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <sstream>

#include <fmt/core.h>

#include <fusile/aot.hpp>

namespace fusile::command {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

struct Installation {
    fs::path include;
    fs::path share;
    fs::path drivers;
};

Installation own_installation() {
    const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
    if (std::error_code unused; fs::equivalent(folder, FUSILE_BUILT_IN, unused)) {
        const fs::path root = FUSILE_SOURCE_DIR;
        return {root / "include", root / "share", root / "src"};
    }
    return {folder / FUSILE_TO_INCLUDE, folder / FUSILE_TO_SHARE,
            folder / FUSILE_TO_SHARE / "fusile/drivers"};
}

/// A new folder within another, which goes with all its files.
class ScratchFolder {
public:
    explicit ScratchFolder(const fs::path& parent) {
        std::string name = fs::absolute(parent / ".compiling-XXXXXX");
        if (mkdtemp(name.data()) == nullptr)
            throw FileError(
                fmt::format("cannot write in {}: {}", parent.string(), std::strerror(errno)));
        path_ = name;
    }
    ~ScratchFolder() {
        std::error_code unused;
        fs::remove_all(path_, unused);
    }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    const fs::path& path() const { return path_; }

private:
    fs::path path_;
};

Words words_in(const char* variable, const char* otherwise = "") {
    const char* value = std::getenv(variable);
    std::istringstream text(value != nullptr && *value != '\0' ? value : otherwise);
    return {std::istream_iterator<std::string>(text), {}};
}

// With no shell, so a path may have any character.
void run_program(std::initializer_list<Words> parts) {
    Words words;
    for (const Words& part : parts) words.insert(words.end(), part.begin(), part.end());
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t child = 0;
    if (const int error =
            posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ))
        throw FileError(
            fmt::format("cannot run {}: {}; CXX and AR name the compiler and the archiver",
                        words[0], std::strerror(error)));
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0)
        throw ValueError(fmt::format("{} failed, so no library was written", words[0]));
}

Words system_libraries(const Words& targets) {
    const auto has = [&](std::string_view family) {
        return std::ranges::any_of(targets, [&](const auto& x) { return x.starts_with(family); });
    };
    Words libraries = {"-lm"};
    if (has("cuda")) libraries.emplace_back("-ldl");
    if (has("opencl")) libraries.emplace_back("-lOpenCL");
    if (has("webgpu")) libraries.emplace_back("-lwgpu_native");
    return libraries;
}

fs::path build_library(const CompileOptions& options, const Installation& fusile,
                       const fs::path& folder, const std::vector<fs::path>& kernels) {
    const Words compiler = words_in("CXX", "c++");
    Words objects = {folder / (options.name + ".o")};
    run_program({compiler,
                 {"-std=c++20", "-O2", "-fPIC", "-fno-exceptions", "-fno-rtti",
                  "-fvisibility-inlines-hidden", "-I", fusile.share, "-I", fusile.drivers, "-I",
                  fusile.include},
                 words_in("CXXFLAGS"),
                 {"-c", folder / (options.name + ".cpp"), "-o", objects[0]}});
    objects.insert(objects.end(), kernels.begin(), kernels.end());

    fs::path library = folder / ("lib" + options.name + (options.is_shared ? ".so" : ".a"));
    if (options.is_shared) {
        run_program({compiler,
                     {"-shared", "-Wl,--as-needed", "-o", library},
                     objects,
                     words_in("LDFLAGS"),
                     system_libraries(options.targets)});
    } else {
        run_program({words_in("AR", "ar"), {"rcs", library}, objects});
    }
    return library;
}

void move_into(const fs::path& folder, const fs::path& file) {
    fs::create_directories(folder);
    fs::rename(file, folder / file.filename());
    fmt::print("{}\n", (folder / file.filename()).string());
}

}  // namespace

void compile(const CompileOptions& options) {
    const Installation fusile = own_installation();
    fs::create_directories(options.output);
    const ScratchFolder scratch(options.output);
    const std::vector<fs::path> kernels = detail::write_library(
        {options.name, scratch.path(), fusile.share / "fusile/runtime", options.models,
         options.targets, options.threads, options.vendor_libraries, options.dims});
    const auto written = [&](const char* ending) {
        return scratch.path() / (options.name + ending);
    };

    const auto for_web = std::ranges::count_if(options.targets, [](const std::string& target) {
        return target == "web" || target.starts_with("web:");
    });
    if (for_web < std::ssize(options.targets)) {
        move_into(options.output / "lib", build_library(options, fusile, scratch.path(), kernels));
        const fs::path headers = options.output / "include";
        for (const char* ending : {".h", ".hpp"}) move_into(headers, written(ending));
        fs::create_directories(headers / "fusile");
        for (const char* header : {"compiled.h", "compiled.hpp", "half.hpp", "status.h"}) {
            const fs::path original = fusile.include / "fusile" / header;
            // The output may be Fusile's own prefix.
            if (std::error_code unused;
                !fs::equivalent(original, headers / "fusile" / header, unused))
                fs::copy(original, headers / "fusile", fs::copy_options::overwrite_existing);
        }
    }
    if (for_web > 0) {
        for (const char* ending : {".js", ".bin"})
            move_into(options.output / "web", written(ending));
    }
}

}  // namespace fusile::command
