// Reading JSON that cannot be trusted. Every fault is a FileError that names the field.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/types/error.hpp"
#include "base/types/number.hpp"
#include "graph/format/limits.hpp"

namespace fusile::graph_format {

using Json = nlohmann::json;

/// A value, under the key that it or its list has.
class Field {
public:
    Field(const Json& json, std::string_view key) : json_(&json), key_(key) {}

    const Json& json() const { return *json_; }

    bool flag() const;
    std::int64_t wide_integer(std::int64_t least, std::int64_t most) const;
    int integer(int least, int most) const { return static_cast<int>(wide_integer(least, most)); }
    /// A position in a list of so many.
    int index(std::size_t count) const { return integer(0, static_cast<int>(count) - 1); }
    const std::string& text() const;
    /// Text that lasts as long as the process, as a CallSite's and an Origin's must. It has no
    /// control characters.
    const char* lasting_text() const;
    DType dtype() const;
    Number number(DType dtype) const;
    std::vector<Field> items(std::size_t most = max_items) const;

    /// The position of its text among `names`.
    template <class Enum>
    Enum one_of(std::span<const std::string_view> names) const {
        const auto found = std::ranges::find(names, text());
        if (found == names.end()) refuse_name();
        return static_cast<Enum>(found - names.begin());
    }

    [[noreturn]] void refuse(std::string_view wanted) const;
    /// For a name that this release does not know.
    [[noreturn]] void refuse_name() const;

private:
    const Json* json_;
    std::string_view key_;
};

/// An object, of which every key must be read: one that is not may change its meaning.
class Record {
public:
    explicit Record(const Field& field);

    Field operator[](std::string_view key);
    std::optional<Field> find(std::string_view key);
    /// A list that may be left out.
    std::vector<Field> items(std::string_view key, std::size_t most = max_items);
    void finish() const;

private:
    const Json& json_;
    std::vector<std::string_view> read_;
};

/// What `Field::number` reads back bit for bit.
Json to_json(Number number);
/// `[file, line]`, without the file's folders.
Json to_json(CallSite site);
CallSite read_site(const Field& field);

/// Runs `read`. Any Error but a lack of memory becomes a FileError that starts with `place()`.
template <class Place, class Read>
auto read_within(const Place& place, const Read& read) {
    try {
        return read();
    } catch (const MemoryError&) {
        throw;
    } catch (const DeviceError&) {
        throw;
    } catch (const Error& error) {
        fail<FileError>("in {}, {}", place(), error.what());
    }
}

}  // namespace fusile::graph_format
