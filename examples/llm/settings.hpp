// Reading a model's settings. Those of a GGUF file are put in JSON too.
#pragma once

#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fusile/error.hpp>

namespace llm {

using Json = nlohmann::json;

/// Runs `read`, and names the file in what that throws.
template <class Read>
auto reading(const std::filesystem::path& path, Read read) {
    try {
        return read();
    } catch (const Json::exception& error) {
        throw fusile::FileError(
            fmt::format("{} is not a language model's: {}", path.string(), error.what()));
    } catch (const fusile::ValueError& error) {
        throw fusile::FileError(fmt::format("{}: {}", path.string(), error.what()));
    }
}

/// The value of a key, or `usual` if that is absent or null.
inline Json setting(const Json& object, const std::string& key, const Json& usual = {}) {
    const auto found = object.find(key);
    return found == object.end() || found->is_null() ? usual : *found;
}

[[noreturn]] inline void refuse(std::string_view key, const Json& given, std::string_view known) {
    throw fusile::ValueError(fmt::format("'{}' is {:.200}, and what is implemented is {}", key,
                                         given.dump(-1, ' ', true, Json::error_handler_t::replace),
                                         known));
}

/// For a key that changes the results in a way that is not implemented.
inline void require_usual(const Json& object, const std::string& key, const Json& usual) {
    if (const Json given = setting(object, key, usual); given != usual)
        refuse(key, given, usual.dump());
}

/// A number of heads, blocks or positions.
inline std::int64_t count_in(const Json& object, const std::string& key, const Json& usual = {}) {
    const Json given = usual.is_null() ? object.at(key) : setting(object, key, usual);
    if (!given.is_number_integer() || given < 1 || given > 1 << 30)
        refuse(key, given, "a positive integer");
    return given;
}

}  // namespace llm
