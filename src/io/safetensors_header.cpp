#include "io/safetensors_header.hpp"

#include <cstring>
#include <tuple>

#include <nlohmann/json.hpp>

#include "base/types/dtype.hpp"
#include "base/types/shape.hpp"
#include "io/formats.hpp"
#include "io/npy_header.hpp"

namespace fusile::io {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t max_json_bytes = 100'000'000;  // the format's own limit
constexpr const char* metadata_key = "__metadata__";

constexpr std::array<std::string_view, all_dtypes.size()> dtype_codes = {
    "BOOL", "I8",   "I16", "I32", "I64", "U8", "U16",     "U32",    "U64",
    "F16",  "BF16", "F32", "F64", "C64", "",   "F8_E4M3", "F8_E5M2"};

std::string json_of(Source& source) {
    const std::string file = source.text(0, 48);  // enough to tell what else it is
    std::uint64_t length = 0;
    if (file.size() < sizeof length) throw FileError("it is truncated inside its header");
    std::memcpy(&length, file.data(), sizeof length);
    const std::string rest = file.substr(sizeof length);
    if (length > max_json_bytes) {
        if (is_zip(file))
            throw FileError(
                "it is a zip archive, such as an .npz file or one of PyTorch's pickles");
        if (is_pickle(file)) throw FileError("it looks like a pickle, not a safetensors file");
        if (file.starts_with(npy_magic)) throw FileError("it is a .npy file; use load_npy");
        if (rest.starts_with('{')) fail<FileError>("it claims a header of {} bytes", length);
        fail<FileError>("it is not a safetensors file: it starts with \"{}\"", excerpt(file, 48));
    }
    if (length > source.size() - sizeof length)
        throw FileError("it is truncated inside its header");
    return source.text(sizeof length, length);
}

std::vector<std::int64_t> naturals_in(const Json& entry, const char* key) {
    const auto is_natural = [](const Json& x) {
        return x.is_number_unsigned() && x.get<std::int64_t>() >= 0;
    };
    const Json& list = entry.at(key);
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_natural))
        fail<FileError>("'{}' is not a list of whole numbers", key);
    return list;
}

SafetensorsEntry read_entry(const std::string& name, const Json& json) {
    const std::string code = json.at("dtype");
    const std::vector<std::int64_t> offsets = naturals_in(json, "data_offsets");
    if (offsets.size() != 2) throw FileError("'data_offsets' is not a pair");
    SafetensorsEntry entry{name, std::nullopt, naturals_in(json, "shape"),
                           static_cast<std::size_t>(offsets[0]),
                           static_cast<std::size_t>(offsets[1])};
    if (entry.end < entry.begin) throw FileError("'data_offsets' ends before it begins");
    const auto* known = std::ranges::find(dtype_codes, code);
    if (code.empty() || known == dtype_codes.end()) {
        entry.unknown_dtype = code;
        return entry;
    }
    entry.dtype = all_dtypes[known - dtype_codes.begin()];
    const std::size_t needed = claimed_size(entry.shape) * itemsize(*entry.dtype);
    if (entry.end - entry.begin != needed) {
        fail<FileError>("{} of shape {} takes {} bytes, but lies from {} to {}", *entry.dtype,
                        format_shape(entry.shape), needed, entry.begin, entry.end);
    }
    return entry;
}

void require_exact_cover(const std::vector<SafetensorsEntry>& entries, std::size_t data_bytes) {
    std::size_t covered = 0;
    for (const SafetensorsEntry& entry : entries) {
        if (entry.begin != covered) {
            fail<FileError>("'{}' {} the tensor before it", excerpt(entry.name, 100),
                            entry.begin < covered ? "overlaps" : "leaves a gap after");
        }
        covered = entry.end;
    }
    if (covered == data_bytes) return;
    fail<FileError>("it is {}: its tensors take {} bytes, but {} follow the header",
                    covered > data_bytes ? "truncated" : "too long", covered, data_bytes);
}

}  // namespace

SafetensorsHeader parse_safetensors_header(Source& source) {
    const std::string text = json_of(source);
    SafetensorsHeader header;
    header.data_offset = sizeof(std::uint64_t) + text.size();
    try {
        const Json document = Json::parse(text);
        if (!document.is_object()) throw FileError("its header is malformed: it is not an object");
        for (auto item = document.begin(); item != document.end(); ++item) {
            if (item.key() != metadata_key) {
                header.entries.push_back(
                    decode_entry(item.key(), [&] { return read_entry(item.key(), *item); }));
            } else if (!item->is_null()) {
                item->get_to(header.metadata);
            }
        }
    } catch (const Json::exception& error) {
        fail<FileError>("its header is malformed: {}", excerpt(error.what(), 160));
    }
    std::ranges::sort(header.entries, {}, [](const SafetensorsEntry& entry) {
        return std::pair(entry.begin, entry.end);
    });
    require_exact_cover(header.entries, source.size() - header.data_offset);
    return header;
}

std::string format_safetensors_header(const std::vector<SafetensorsEntry>& entries,
                                      const Metadata& metadata) {
    Json document = Json::object();
    if (!metadata.empty()) document[metadata_key] = metadata;
    for (const SafetensorsEntry& entry : entries) {
        const std::string_view code = dtype_codes[static_cast<int>(*entry.dtype)];
        if (entry.name == metadata_key)
            fail<ValueError>("save_safetensors: the format reserves the name '{}'", metadata_key);
        if (code.empty())
            fail<TypeError>("save_safetensors: '{}' is {}, which the format lacks; use save_npz",
                            entry.name, *entry.dtype);
        document[entry.name] = {
            {"dtype", code}, {"shape", entry.shape}, {"data_offsets", {entry.begin, entry.end}}};
    }
    std::string text;
    try {
        text = document.dump();
    } catch (const Json::exception&) {
        throw ValueError("save_safetensors: a name or the metadata is not UTF-8");
    }
    const std::uint64_t length = round_up(std::ssize(text), 8);  // so that the data is aligned
    if (length > max_json_bytes)
        throw ValueError(
            "save_safetensors: the names and the metadata pass the format's limit of 100 MB");
    text.resize(length, ' ');
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace fusile::io
