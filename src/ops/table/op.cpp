#include "ops/table/op.hpp"

#include "base/types/error.hpp"

namespace fusile::dynamic {

Any Op::operator()(const Request& request) const {
    const auto least = positionals_ - std::ssize(defaults_);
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
                                                  : defaults_.end()[place - positionals_],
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
