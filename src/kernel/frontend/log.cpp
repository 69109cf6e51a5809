#include "kernel/frontend/log.hpp"

#include <map>

#include <fmt/args.h>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"

namespace fusile::frontend {
namespace {

// A record holds its line's number plus 1, the group and the invocation, followed by two words for
// each value.
constexpr std::size_t record_head = 3;

std::size_t record_words(const LogLine& line) { return record_head + 2 * line.values.size(); }

std::string format_record(const LogLine& line, std::span<const std::uint32_t> record) {
    fmt::dynamic_format_arg_store<fmt::format_context> values;
    auto word = record.begin() + record_head;
    for (const DType dtype : line.values) {
        const Number number{dtype, word[0] | std::uint64_t{word[1]} << 32};
        word += 2;
        if (dtype == bool_) {
            values.push_back(number.bits != 0);
        } else if (dtype == float64) {
            values.push_back(number.as_double());
        } else if (is_float(dtype)) {
            values.push_back(static_cast<float>(number.as_double()));
        } else {
            is_signed_integer(dtype) ? values.push_back(number.as_int64())
                                     : values.push_back(number.bits);
        }
    }
    try {
        return fmt::vformat(line.format, values) + '\n';
    } catch (const std::runtime_error& reason) {
        fail<ValueError>("debug_print: \"{}\" does not fit its {} values: {}", line.format,
                         line.values.size(), reason.what());
    }
}

}  // namespace

std::string read_log(std::span<const LogLine> lines, std::span<const std::uint32_t> words) {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::string> by_invocation;
    std::size_t next = 1;
    while (next < words.size() && words[next] != 0) {
        const LogLine& line = lines[words[next] - 1];
        by_invocation[{words[next + 1], words[next + 2]}] +=
            format_record(line, words.subspan(next));
        next += record_words(line);
    }
    std::string text;
    for (const auto& [invocation, printed] : by_invocation) text += printed;
    return next > words[0] ? text
                           : text + "(more lines did not fit; print from fewer invocations)\n";
}

}  // namespace fusile::frontend

void fusile::detail::debug_print(std::string_view format, const std::vector<Id>& values) {
    using lang::Expr;
    auto& kernel = frontend::KernelTracer::current("debug_print");
    frontend::LogLine line{std::string(format), {}};
    std::vector<Expr> record = {0, lang::group_id(int32), lang::local_id(int32)};
    for (const Id id : values) {
        const Expr value = frontend::expr(id);
        line.values.push_back(value.dtype());
        const Expr bits =
            value.dtype() == bool_ ? value : bitcast(value, unsigned_like(value.dtype()));
        record.insert(record.end(), {bits, itemsize(value.dtype()) == 8 ? bits >> 32 : 0});
    }
    frontend::format_record(line,
                            std::vector<std::uint32_t>(record.size()));  // throws now, not later

    const auto [log, number] = kernel.add_log_line(std::move(line));
    record[0] = number + 1;
    // The count stops once the log is full, so that it cannot wrap.
    lang::when(log.atomic_add(0, 0) < frontend::log_words, [&, &words = log] {
        const Expr first = bitcast(words.atomic_add(0, record.size()), int32) + 1;
        for (std::size_t i = 0; i < record.size(); ++i)
            words.store(first + i, cast(record[i], uint32),
                        first + record.size() <= frontend::log_words);
    });
}
