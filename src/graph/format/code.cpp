#include "graph/format/code.hpp"

#include <array>

#include "graph/format/public_ops.hpp"
#include "kernel/dsl/function.hpp"
#include "kernel/ir/verify.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/user_kernels.hpp"

namespace fusile::graph_format {
namespace {

using ir::Kind;

enum class Home : std::uint8_t { function, kernel, both };

struct NamedKind {
    std::string_view name;
    Kind kind;
    Home home;
    std::string_view immediate = {};  // its key, if it has one
};

constexpr std::array<NamedKind, 22> named_kinds = {{
    {"constant", Kind::constant, Home::both},
    {"variable", Kind::variable, Home::both},
    {"read", Kind::read, Home::both},
    {"assign", Kind::assign, Home::both},
    {"when", Kind::when, Home::both},
    {"loop", Kind::loop, Home::both},
    {"repeat", Kind::repeat, Home::both},
    {"parameter", Kind::parameter, Home::function, "index"},
    {"argument", Kind::argument, Home::kernel, "index"},
    {"group_id", Kind::group_id, Home::kernel},
    {"local_id", Kind::local_id, Home::kernel},
    {"pack", Kind::pack, Home::kernel},
    {"extract", Kind::extract, Home::kernel, "index"},
    {"load", Kind::load, Home::kernel, "array"},
    {"store", Kind::store, Home::kernel, "array"},
    {"atomic", Kind::atomic, Home::kernel, "array"},
    {"atomic_exchange", Kind::atomic_exchange, Home::kernel, "array"},
    {"compare_exchange", Kind::compare_exchange, Home::kernel, "array"},
    {"barrier", Kind::barrier, Home::kernel},
    {"shuffle_xor", Kind::shuffle_xor, Home::kernel, "mask"},
    {"shuffle", Kind::shuffle, Home::kernel},
    {"ballot", Kind::ballot, Home::kernel},
}};

constexpr std::array<std::string_view, 4> space_names = {"input", "output", "shared", "local"};

class CodeWriter {
public:
    explicit CodeWriter(const ir::Kernel& code) : code_(code), numbers_(code.instructions.size()) {}

    Json block(const ir::Block& ids) {
        Json list = Json::array();
        for (const ir::Id id : ids) {
            if (code_[id].kind == Kind::result) {
                results.push_back(numbers_[code_[id].operands[0]]);
                continue;
            }
            numbers_[id] = count_++;
            list.push_back(instruction(code_[id]));
        }
        return list;
    }

    Json results = Json::array();

private:
    Json instruction(const ir::Instruction& x) {
        Json entry = {{"dtype", to_string(x.dtype)}};
        if (x.kind == Kind::apply) {
            entry["op"] = scalar_op_name(x.op);
        } else {
            const auto* named = std::ranges::find(named_kinds, x.kind, &NamedKind::kind);
            expect(named != named_kinds.end(), "a portable kernel has a device's own instruction");
            entry["op"] = named->name;
            if (!named->immediate.empty()) entry[std::string(named->immediate)] = x.immediate;
        }
        if (x.kind == Kind::constant) entry["value"] = to_json(x.constant());
        if (x.kind == Kind::atomic) entry["combine"] = scalar_op_name(x.op);
        if (x.width > 1) entry["width"] = x.width;
        if (x.site != 0 && (is_access(x.kind) || is_collective(x.kind))) entry["line"] = x.site;
        for (const ir::Id operand : x.operands) entry["args"].push_back(numbers_[operand]);
        if (!x.body.empty()) entry["body"] = block(x.body);
        if (!x.otherwise.empty()) entry["otherwise"] = block(x.otherwise);
        return entry;
    }

    const ir::Kernel& code_;
    std::vector<int> numbers_;
    int count_ = 0;
};

/// Appends to a kernel that has its arrays and its arguments.
class CodeReader {
public:
    CodeReader(ir::Kernel& code, Home home, std::size_t lines)
        : code_(code), home_(home), lines_(lines) {}

    ir::Block block(const std::vector<Field>& fields, int depth = 0) {
        if (depth > max_block_depth)
            fail<FileError>("blocks are nested more than {} deep", max_block_depth);
        ir::Block ids;
        for (const Field& field : fields) {
            const auto id = static_cast<ir::Id>(code_.instructions.size());
            ids.push_back(id);
            std::optional<Record> record;
            code_.instructions.push_back(
                read_within([&] { return fmt::format("instruction {}", id); },
                            [&] { return instruction(record.emplace(field)); }));
            if (owns_blocks(code_[id].kind)) {
                ir::Block body = block(record->items("body"), depth + 1);
                ir::Block otherwise = block(record->items("otherwise"), depth + 1);
                code_.instructions[id].body = std::move(body);
                code_.instructions[id].otherwise = std::move(otherwise);
            }
            record->finish();
        }
        return ids;
    }

private:
    ir::Instruction instruction(Record& record) const {
        const Field name = record["op"];
        ir::Instruction x{.kind = Kind::apply, .dtype = record["dtype"].dtype()};
        const auto* named = std::ranges::find(named_kinds, name.text(), &NamedKind::name);
        if (named == named_kinds.end()) {
            x.op = scalar_op(name);
        } else {
            x.kind = named->kind;
            if (named->home != Home::both && named->home != home_)
                name.refuse(home_ == Home::kernel ? "for a kernel" : "for a function");
            if (!named->immediate.empty())
                x.immediate = record[named->immediate].index(
                    x.kind == Kind::shuffle_xor ? lower::portable_target().subgroup_size
                                                : max_items);
        }
        if (x.kind == Kind::constant) x.immediate = record["value"].number(x.dtype).bits;
        if (x.kind == Kind::atomic) x.op = scalar_op(record["combine"]);
        if (x.kind == Kind::load || x.kind == Kind::store || x.kind == Kind::pack) {
            if (const auto width = record.find("width")) x.width = width->integer(1, 16);
        }
        if (const auto line = record.find("line")) x.site = line->index(lines_);
        for (const Field& operand : record.items("args", 16))
            x.operands.push_back(operand.index(code_.instructions.size()));
        require_supported(x, record["dtype"]);
        return x;
    }

    static ir::Op scalar_op(const Field& name) {
        const std::optional<ir::Op> op = find_scalar_op(name.text());
        if (!op) name.refuse_name();
        // Derivatives of code have no rules for these.
        if (op == ir::Op::complex || op == ir::Op::real || op == ir::Op::imag)
            name.refuse("an op of code");
        return *op;
    }

    // `ir::verify` allows more, since the schedules write more than users can.
    void require_supported(const ir::Instruction& x, const Field& dtype) const {
        const auto require = [&](bool holds, const char* wanted) {
            if (!holds) dtype.refuse(wanted);
        };
        const bool may_be_complex =
            x.kind == Kind::constant || x.kind == Kind::parameter || x.kind == Kind::apply;
        require(!is_complex(x.dtype) || (may_be_complex && home_ == Home::function), "real");
        if (x.kind == Kind::group_id || x.kind == Kind::local_id)
            require(x.dtype == int32, "int32");
        if (x.kind == Kind::ballot) require(x.dtype == uint32, "uint32");
        if (!is_atomic(x.kind)) return;

        constexpr std::array atomic_ops = {ir::Op::add,     ir::Op::minimum, ir::Op::maximum,
                                           ir::Op::bit_and, ir::Op::bit_or,  ir::Op::bit_xor};
        const bool has_op = x.kind != Kind::atomic || std::ranges::count(atomic_ops, x.op) != 0;
        require(has_op && itemsize(x.dtype) >= 4 && (is_integer(x.dtype) || x.op == ir::Op::add),
                "one that has this atomic");
        if (x.immediate < code_.arrays.size() &&
            code_.arrays[x.immediate].space == ir::Space::local)
            throw FileError("a local array has no atomics");
        if (x.operands.size() <= ir::expected_operand) return;
        const ir::Instruction& expected = code_[x.operands[ir::expected_operand]];
        require(expected.dtype == x.dtype && expected.width == 1, "that of the expected value");
    }

    ir::Kernel& code_;
    Home home_;
    std::size_t lines_;
};

ir::Kernel verified(const ir::Kernel& code) {
    if (const std::optional<std::string> fault = ir::find_fault(code)) throw FileError(*fault);
    return lower::remove_dead_code(code);
}

Json dtype_list(const std::vector<DType>& dtypes) {
    Json list = Json::array();
    for (const DType dtype : dtypes) list.push_back(to_string(dtype));
    return list;
}

std::vector<DType> read_dtypes(const Field& field) {
    std::vector<DType> dtypes;
    for (const Field& item : field.items(max_arguments)) dtypes.push_back(item.dtype());
    return dtypes;
}

std::vector<ir::Array> read_arrays(const Field& field) {
    std::vector<ir::Array> arrays;
    std::int64_t local_bytes = 0;
    for (const Field& item : field.items(max_arrays)) {
        Record record(item);
        ir::Array array{record["dtype"].dtype(), record["space"].one_of<ir::Space>(space_names)};
        if (is_complex(array.dtype)) record["dtype"].refuse("real");
        if (!is_buffer(array.space))
            array.length = record["length"].wide_integer(1, max_shared_length);
        if (array.space == ir::Space::local) local_bytes += array.length * bytes_of(array.dtype);
        record.finish();
        arrays.push_back(array);
    }
    if (local_bytes > max_local_bytes)
        fail<FileError>("its local arrays take more than {} bytes", max_local_bytes);
    return arrays;
}

}  // namespace

Json to_json(const ir::Function& function) {
    CodeWriter writer(function.body);
    Json entry = {{"parameters", dtype_list(function.parameters)}};
    entry["body"] = writer.block(function.body.body);
    entry["results"] = std::move(writer.results);
    return entry;
}

std::shared_ptr<const ir::Function> read_function(const Field& field) {
    Record record(field);
    ir::Function function{read_dtypes(record["parameters"]), {}, {}};
    ir::Kernel& code = function.body;
    code.name = "function";
    code.body = CodeReader(code, Home::function, 0).block(record["body"].items());
    for (const ir::Instruction& x : code.instructions) {
        if (x.kind == Kind::parameter && (x.immediate >= function.parameters.size() ||
                                          function.parameters[x.immediate] != x.dtype))
            fail<FileError>("there is no {} parameter {}", x.dtype, x.immediate);
    }
    const std::size_t values = code.instructions.size();
    for (const Field& result : record["results"].items(max_arguments)) {
        const auto value = static_cast<ir::Id>(result.index(values));
        code.body.push_back(code.instructions.size());
        code.instructions.push_back({.kind = Kind::result,
                                     .dtype = code[value].dtype,
                                     .immediate = function.results.size(),
                                     .operands = {value}});
        function.results.push_back(code[value].dtype);
    }
    record.finish();
    code = verified(code);
    return lang::trace_function(function.parameters, [&](std::span<const lang::Expr> parameters) {
        return lang::call(function, parameters);
    });
}

Json to_json(const graph::UserKernel& kernel) {
    Json entry = {{"name", kernel.name},
                  {"group_size", kernel.code.group_size},
                  {"arguments", dtype_list(kernel.code.arguments)}};
    for (const ir::Array& array : kernel.code.arrays) {
        Json& item = entry["arrays"].emplace_back();
        item = {{"dtype", to_string(array.dtype)},
                {"space", space_names[static_cast<int>(array.space)]}};
        if (!is_buffer(array.space)) item["length"] = array.length;
    }
    for (const CallSite line : std::span(kernel.checked_accesses).subspan(1))
        entry["lines"].push_back(to_json(line));
    entry["body"] = CodeWriter(kernel.code).block(kernel.code.body);
    return entry;
}

std::shared_ptr<const graph::UserKernel> read_kernel(const Field& field) {
    Record record(field);
    const std::string name = record["name"].text();
    ir::Kernel code;
    code.name = lower::entry_name(name);
    code.group_size = record["group_size"].integer(1, lower::max_portable_group_size);
    code.arrays = read_arrays(record["arrays"]);
    code.arguments = read_dtypes(record["arguments"]);
    if (std::ranges::any_of(code.arguments, is_complex)) record["arguments"].refuse("real");
    std::vector<CallSite> lines(1);
    for (const Field& line : record.items("lines", std::numeric_limits<std::uint16_t>::max()))
        lines.push_back(read_site(line));
    code.body = CodeReader(code, Home::kernel, lines.size()).block(record["body"].items());
    if (lower::has_subgroup_ops(code) &&
        code.group_size % lower::portable_target().subgroup_size != 0)
        record["group_size"].refuse("a whole number of subgroups");
    record.finish();
    return graph::make_portable_kernel(name, verified(code), std::move(lines));
}

std::vector<std::string_view> instruction_names() {
    std::vector<std::string_view> names;
    for (const NamedKind& named : named_kinds) names.push_back(named.name);
    return names;
}

}  // namespace fusile::graph_format
