#include "graph/format/fields.hpp"

#include <charconv>
#include <cmath>
#include <mutex>
#include <set>

#include "base/os/fork.hpp"
#include "io/formats.hpp"

namespace fusile::graph_format {
namespace {

bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == 0x7f; }

}  // namespace

bool Field::flag() const {
    if (!json_->is_boolean()) refuse("true or false");
    return json_->get<bool>();
}

std::int64_t Field::wide_integer(std::int64_t least, std::int64_t most) const {
    const bool wraps = json_->is_number_unsigned() && json_->get<std::int64_t>() < 0;
    if (!json_->is_number_integer() || wraps || json_->get<std::int64_t>() < least ||
        json_->get<std::int64_t>() > most)
        refuse(least <= most ? fmt::format("an integer from {} to {}", least, most)
                             : "anything, since there is nothing for it to name");
    return json_->get<std::int64_t>();
}

const std::string& Field::text() const {
    const auto* text = json_->get_ptr<const std::string*>();
    if (text == nullptr || text->size() > max_name_bytes)
        refuse(fmt::format("text of at most {} bytes", max_name_bytes));
    return *text;
}

const char* Field::lasting_text() const {
    if (std::ranges::any_of(text(), is_control)) refuse("free of control characters");
    static os::Mutex& mutex = *new os::Mutex;
    static std::set<std::string>& texts = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    return texts.insert(text()).first->c_str();
}

DType Field::dtype() const {
    const auto* found =
        std::ranges::find(all_dtypes, text(), [](DType dtype) { return to_string(dtype); });
    if (found == all_dtypes.end()) refuse_name();
    return *found;
}

Number Field::number(DType dtype) const {
    if (dtype == bool_) return Number::from(flag(), dtype);
    if (dtype == uint64 && json_->is_number_unsigned()) return {dtype, json_->get<std::uint64_t>()};
    if (is_integer(dtype)) {
        const Number most = Number::highest(dtype == uint64 ? int64 : dtype);
        return Number::from(wide_integer(Number::lowest(dtype).as_int64(), most.as_int64()), dtype);
    }
    if (json_->is_number()) return Number::from(json_->get<double>(), dtype);

    const std::string_view digits = json_->is_string() ? text() : std::string_view();
    Number number{dtype};
    if (!digits.starts_with("0x") || digits.size() != 2 + 2 * itemsize(real_like(dtype)) ||
        std::from_chars(digits.begin() + 2, digits.end(), number.bits, 16).ptr != digits.end())
        refuse(fmt::format("a {}", dtype));
    return number;
}

std::vector<Field> Field::items(std::size_t most) const {
    if (!json_->is_array() || json_->size() > most)
        refuse(fmt::format("a list of at most {}", most));
    std::vector<Field> fields;
    fields.reserve(json_->size());
    for (const Json& item : *json_) fields.emplace_back(item, key_);
    return fields;
}

void Field::refuse(std::string_view wanted) const {
    const std::string given = json_->is_array()    ? fmt::format("a list of {}", json_->size())
                              : json_->is_object() ? "an object"
                                                   : io::excerpt(json_->dump(), 60);
    fail<FileError>("'{}' has {}, which is not {}", key_, given, wanted);
}

void Field::refuse_name() const {
    fail<FileError>("'{}' has '{}', which this release of Fusile does not know", key_,
                    io::excerpt(text(), 60));
}

Record::Record(const Field& field) : json_(field.json()) {
    if (!json_.is_object()) field.refuse("an object");
}

Field Record::operator[](std::string_view key) {
    const std::optional<Field> field = find(key);
    if (!field) fail<FileError>("'{}' is missing", key);
    return *field;
}

std::optional<Field> Record::find(std::string_view key) {
    const auto found = json_.find(std::string(key));
    if (found == json_.end()) return std::nullopt;
    return Field(*found, read_.emplace_back(found.key()));
}

std::vector<Field> Record::items(std::string_view key, std::size_t most) {
    const std::optional<Field> list = find(key);
    return list ? list->items(most) : std::vector<Field>();
}

void Record::finish() const {
    for (auto item = json_.begin(); item != json_.end(); ++item) {
        if (std::ranges::count(read_, item.key()) == 0)
            fail<FileError>("there is a key '{}', which this release of Fusile does not know",
                            io::excerpt(item.key(), 60));
    }
}

Json to_json(Number number) {
    if (number.dtype == bool_) return number.bits != 0;
    if (is_unsigned_integer(number.dtype)) return number.bits;
    if (is_integer(number.dtype)) return number.as_int64();
    const double value = number.real().as_double();
    if (std::isfinite(value)) return value;
    return fmt::format("0x{:0{}x}", number.bits, 2 * itemsize(real_like(number.dtype)));
}

Json to_json(CallSite site) {
    const std::string_view path = site.file;
    std::string name(path.substr(path.find_last_of('/') + 1, max_name_bytes / 4));
    std::ranges::replace_if(name, is_control, '?');
    // A file's name need not be UTF-8, and JSON must.
    const std::string quoted = Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
    return Json::array({Json::parse(quoted), std::max(site.line, 0)});
}

CallSite read_site(const Field& field) {
    const std::vector<Field> parts = field.items(2);
    if (parts.size() != 2) field.refuse("a file and a line");
    return {parts[0].lasting_text(), parts[1].integer(0, std::numeric_limits<int>::max())};
}

}  // namespace fusile::graph_format
