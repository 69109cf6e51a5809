// The ops by name. Each file of ops registers its own; see ops/table/op.hpp.

#include <algorithm>
#include <unordered_map>

#include "api/call.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"

namespace fusile::dynamic {
namespace {

struct Entry {
    const Op* op;
    std::string name;
    List defaults;
};

class Table {
public:
    Table() {
        for (const Op* op : Op::all()) entries_.push_back({op, op->name(), op->defaults()});
        std::ranges::sort(entries_, {}, &Entry::name);
        for (const Entry& entry : entries_)
            expect(by_name_.emplace(entry.name, &entry).second, "two ops have one name");
    }

    const std::vector<Entry>& entries() const { return entries_; }

    const Entry& operator[](std::string_view name) const {
        const auto found = by_name_.find(name);
        if (found == by_name_.end()) fail<ValueError>("there is no op '{:.60}'", name);
        return *found->second;
    }

private:
    std::vector<Entry> entries_;
    std::unordered_map<std::string_view, const Entry*> by_name_;
};

// Never destroyed: tensors name their ops by its strings.
const Table& table() {
    static const Table& ops = *new Table;
    return ops;
}

}  // namespace

Any call(std::string_view op, const List& arguments, const Named& keywords, CallSite site) {
    const Entry& entry = table()[op];
    const char* name = entry.name.c_str() + (entry.name.find('.') + 1);  // as C++ names it
    const Call named(name, site);
    return (*entry.op)({name, arguments, keywords, entry.defaults});
}

std::vector<std::string_view> op_names() {
    std::vector<std::string_view> names;
    for (const Entry& entry : table().entries()) names.emplace_back(entry.name);
    return names;
}

OpDescription describe(std::string_view op) { return table()[op].op->describe(); }

}  // namespace fusile::dynamic
