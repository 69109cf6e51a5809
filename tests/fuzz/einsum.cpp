// The input is subscripts, and then a line of digits for each operand's shape. Over ones, every
// element that einsum gives is the same number, and anything else that it does is an Error.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <fusile/fusile.hpp>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const fusile::Device device("check");
    std::istringstream input(std::string(data, data + size));
    std::string subscripts;
    std::getline(input, subscripts);
    std::vector<fusile::Tensor> operands;
    double work = 1;
    for (std::string line; std::getline(input, line);) {
        fusile::Shape shape;
        for (const unsigned char digit : line.substr(0, 20)) {
            shape.push_back(digit % 4);
            work *= std::max(digit % 4, 1);
        }
        operands.push_back(fusile::ones(shape, fusile::int32, device));
    }
    try {
        const fusile::Tensor result = fusile::einsum(subscripts, operands);
        if (work > 1000) return 0;
        const std::vector<int> values = result.to_vector<int>();
        if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) std::abort();
    } catch (const fusile::ValueError&) {
        return 0;
    }
    return 0;
}
