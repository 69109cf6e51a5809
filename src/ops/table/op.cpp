#include "ops/table/op.hpp"

#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "base/types/error.hpp"
#include "ops/table/signature.hpp"

namespace fusile::dynamic {

std::string choice_among(std::string_view names) {
    return fmt::format("Literal['{}']", fmt::join(words_of(names), "', '"));
}

std::vector<const Op*> Op::all() {
    std::vector<const Op*> ops;
    for (const Op* op = last_; op != nullptr; op = op->previous_) ops.push_back(op);
    return ops;
}

std::string Op::name() const {
    std::string name = name_;
    const std::size_t colons = name.find("::");
    return colons == std::string::npos ? name : name.replace(colons, 2, ".");
}

List Op::defaults() const {
    const std::vector<Parameter> parameters = parse_signature(signature_).parameters;
    if (std::ssize(parameters) < positionals_)
        internal_error(fmt::format("the signature of {} names too few parameters", name_));
    List defaults;
    for (int place = 0; place < positionals_; ++place) {
        if (const auto& value = parameters[place].default_value) defaults.push_back(*value);
    }
    return defaults;
}

OpDescription Op::describe() const {
    const OpDescription typed = types_();
    OpDescription description = parse_signature(signature_);
    description.summary = summary_;
    description.kind = kind_;
    if (description.result.empty()) description.result = typed.result;
    std::vector<Parameter>& parameters = description.parameters;
    for (int place = 0; place < positionals_; ++place) {
        if (parameters[place].type.empty()) parameters[place].type = typed.parameters[place].type;
    }
    for (Parameter keyword : std::span(typed.parameters).subspan(positionals_)) {
        const auto named = std::ranges::find(parameters, keyword.name, &Parameter::name);
        if (named == parameters.end()) {
            parameters.push_back(std::move(keyword));
        } else {
            keyword.passing = named->passing;
            *named = std::move(keyword);
        }
    }
    if (parameters.size() != typed.parameters.size())
        internal_error(fmt::format("the signature of {} names a parameter that it lacks", name_));
    return description;
}

Any Op::operator()(const Request& request) const {
    const auto least = positionals_ - std::ssize(request.defaults);
    if (const auto count = std::ssize(request.arguments); count < least || count > positionals_) {
        fail<TypeError>("{}: {} arguments were given, and it takes {}{}", request.op, count,
                        least < positionals_ ? fmt::format("{} to ", least) : "", positionals_);
    }
    for (const auto& [keyword, value] : request.keywords) {
        if (!has_options_ && !is_device(keyword))
            refuse_keyword(request.op, keyword, has_device_ ? "device" : "");
    }
    return invoke_(*this, request);
}

Given Op::positional(const Request& request, int place) const {
    return {place < std::ssize(request.arguments) ? request.arguments[place]
                                                  : request.defaults.end()[place - positionals_],
            request.op,
            {},
            place + 1};
}

Device Op::device(const Request& request) const {
    for (const auto& [keyword, value] : request.keywords) {
        if (is_device(keyword)) return read({value, request.op, keyword}, As<Device>());
    }
    return default_device();
}

}  // namespace fusile::dynamic
