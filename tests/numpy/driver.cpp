// Lets the Python tests call the library in a process of its own, as the sanitizers need. Each line
// of input is `[op, arguments, keywords]`, and each line of output `{"result": ...}` or
// `{"error": its class, "message": ...}`. A tensor is a number in a table. Raw bytes follow the
// request of `from_bytes`, and the answer to `to_bytes`.
//
// `jit` and `vmap` are answered with the parameters of a function that is being traced. The
// requests that follow are its body, up to `return`, which is answered with the transform's
// results.

#include <cxxabi.h>

#include <iostream>
#include <typeinfo>

#include <nlohmann/json.hpp>

#include <fusile/creation.hpp>
#include <fusile/dynamic.hpp>
#include <fusile/error.hpp>
#include <fusile/explain.hpp>
#include <fusile/jit.hpp>
#include <fusile/options.hpp>
#include <fusile/vmap.hpp>

namespace {

namespace fu = fusile;
using fu::dynamic::Any;
using fu::dynamic::List;
using fu::dynamic::Named;
using Json = nlohmann::json;
using Tensors = std::vector<fu::Tensor>;

Tensors tensors_in(const Any& list) {
    Tensors tensors;
    for (const Any& item : std::get<List>(list)) tensors.push_back(std::get<fu::Tensor>(item));
    return tensors;
}

List list_of(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

List op_names() {
    List names;
    for (const std::string_view name : fu::dynamic::op_names())
        names.emplace_back(std::string(name));
    return names;
}

List schedules_of(const Tensors& tensors) {
    List schedules;
    for (const fu::KernelReport& kernel : fu::explain(tensors).kernels)
        schedules.emplace_back(kernel.schedule + "; " + kernel.layout);
    return schedules;
}

class Server {
public:
    /// Up to the end of the input, or to a `return`, whose tensors it gives.
    Tensors answer_requests() {
        for (std::string line; std::getline(std::cin, line);) {
            const Json request = Json::parse(line);
            if (request[0] == "return") return tensors_in(read(request[1][0]));
            answer(request);
        }
        return {};
    }

private:
    void answer(const Json& request) {
        Json answer;
        try {
            answer["result"] = written(serve(request[0], read(request[1]), read(request[2])));
        } catch (const fu::Error& error) {
            answer = {{"error", class_of(error)}, {"message", error.what()}};
        }
        std::cout << answer << '\n';
        std::cout.write(reinterpret_cast<const char*>(payload_.data()), std::ssize(payload_));
        std::cout.flush();
        payload_.clear();
    }

    Any serve(const std::string& op, const Any& arguments, const Any& keywords) {
        const auto& list = std::get<List>(arguments);
        if (op == "from_bytes")
            return receive(std::get<fu::Tensor>(fu::dynamic::call("zeros", list)));
        if (op == "op_names") return op_names();
        if (op == "schedules") return schedules_of(tensors_in(list.at(0)));
        if (op == "jit" || op == "vmap") return list_of(transformed(op, tensors_in(list.at(0))));
        if (op == "to_bytes") {
            payload_ = std::get<fu::Tensor>(list.at(0)).to_bytes();
        } else if (op == "keep_only") {
            Tensors kept(tensors_.size());
            for (const Any& item : list) {
                const std::uint64_t number = std::get<fu::Scalar>(item).bits();
                kept.at(number) = tensors_.at(number);
            }
            tensors_ = std::move(kept);
        } else if (op == "forget") {
            tensors_.clear();
            fu::set_options(fu::Options());
        } else {
            return fu::dynamic::call(op, list, std::get<Named>(keywords), {"python", 1});
        }
        return {};
    }

    Tensors transformed(std::string_view transform, const Tensors& arguments) {
        const auto body = [this](const Tensors& parameters) {
            std::cout << Json{{"result", written(list_of(parameters))}} << '\n' << std::flush;
            return answer_requests();
        };
        return transform == "jit" ? fu::jit(body)(arguments) : fu::vmap(body)(arguments);
    }

    static fu::Tensor receive(const fu::Tensor& model) {
        std::vector<char> bytes(model.nbytes());
        std::cin.read(bytes.data(), std::ssize(bytes));
        return fu::from_bytes(std::as_bytes(std::span(bytes)), model.dtype(), model.shape());
    }

    Any read(const Json& json) const {
        if (json.is_null()) return {};
        if (json.is_boolean()) return fu::Scalar(json.get<bool>());
        if (json.is_number_unsigned()) return fu::Scalar(json.get<std::uint64_t>());
        if (json.is_number_integer()) return fu::Scalar(json.get<std::int64_t>());
        if (json.is_string()) return json.get<std::string>();
        if (json.is_array()) {
            List list;
            for (const Json& item : json) list.push_back(read(item));
            return list;
        }
        const auto part = [&](const char* key) { return std::stod(json[key].get<std::string>()); };
        if (json.contains("$imag")) return fu::Scalar(std::complex(part("$real"), part("$imag")));
        if (json.contains("$real")) return fu::Scalar(part("$real"));
        if (json.contains("$tensor")) return tensors_.at(json["$tensor"]);
        Named named;
        for (const auto& item : json.items()) named.emplace_back(item.key(), read(item.value()));
        return named;
    }

    Json written(const Any& value) {
        Json json;
        if (const auto* text = std::get_if<std::string>(&value)) json = *text;
        if (const auto* x = std::get_if<fu::Tensor>(&value)) {
            json = {{"tensor", tensors_.size()},
                    {"dtype", to_string(x->dtype())},
                    {"shape", x->shape()}};
            tensors_.push_back(*x);
        } else if (const auto* list = std::get_if<List>(&value)) {
            json = Json::array();
            for (const Any& item : *list) json.push_back(written(item));
        } else if (const auto* named = std::get_if<Named>(&value)) {
            json = Json::object();
            for (const auto& [name, item] : *named) json[name] = written(item);
        }
        return json;
    }

    static std::string class_of(const fu::Error& error) {
        const std::unique_ptr<char, void (*)(void*)> name(
            abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr), std::free);
        return name.get() + std::string_view("fusile::").size();
    }

    std::vector<fu::Tensor> tensors_;
    std::vector<std::byte> payload_;
};

}  // namespace

int main() { Server().answer_requests(); }
