#include "serve.hpp"

#include <iostream>

#include "measure.hpp"

namespace bench {
namespace {

void write_types(const Tensors& tensors) {
    const char* separator = "";
    for (const fu::Tensor& tensor : tensors) {
        std::cout << std::exchange(separator, ";") << tensor.dtype();
        for (const std::int64_t extent : tensor.shape()) std::cout << ' ' << extent;
    }
    std::cout << '\n';
}

fu::Tensor read_like(const fu::Tensor& model) {
    std::vector<char> bytes(model.nbytes());
    if (!std::cin.read(bytes.data(), model.nbytes())) throw fu::ValueError("an input ended early");
    return fu::from_bytes(std::as_bytes(std::span(bytes)), model.dtype(), model.shape(),
                          model.device());
}

fu::Tensor stored_like(const fu::Tensor& model) {
    const std::vector bytes(model.nbytes(), std::byte{0x3f});  // about 0.75 in either float dtype
    return fu::from_bytes(bytes, model.dtype(), model.shape(), model.device());
}

void write_results(const Tensors& results) {
    fu::eval(results);  // together, as in the timed calls
    write_types(results);
    for (const fu::Tensor& result : results) {
        std::vector<char> bytes(result.nbytes());
        result.copy_to_host(bytes.data());
        std::cout.write(bytes.data(), result.nbytes());
    }
}

}  // namespace

void serve(const Workload& workload, fu::Device device) {
    Tensors inputs;
    for (const Input& input : workload.inputs) {
        inputs.push_back(fu::zeros(input.shape, input.dtype, device));
    }
    for (std::string command; std::getline(std::cin, command); std::cout.flush()) {
        if (command == "inputs") {
            write_types(inputs);
        } else if (command == "ranges") {
            for (const Input& input : workload.inputs)
                std::cout << input.low << ' ' << input.high << ' ';
            std::cout << '\n';
        } else if (command == "memory") {
            const std::int64_t before = fu::stats().live_bytes;
            fu::reset_stats();
            time_burst(workload, inputs, 1);
            std::cout << fu::stats().peak_bytes - before << '\n';
        } else if (command == "load" || command == "prepare") {
            for (fu::Tensor& input : inputs)
                input = command == "load" ? read_like(input) : stored_like(input);
            warm_up(workload, inputs);
            std::cout << "ready\n";
        } else if (command.starts_with("burst ")) {
            const int calls = std::stoi(command.substr(command.find(' ')));
            std::cout << time_burst(workload, inputs, calls) << '\n';
        } else if (command == "kernels") {
            std::cout << kernels_per_call(workload, inputs) << '\n';
        } else if (command == "results") {
            write_results(workload.function(inputs));
        } else {
            throw fu::ValueError("unknown command '" + command + "'");
        }
    }
}

}  // namespace bench
