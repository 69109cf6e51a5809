// Lets the Python tests use the library:
//     npy_driver copy FILE...     saves what each file holds as FILE.copy
//     npy_driver print FILE...    prints what each holds, and then a form feed
#include <iostream>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    for (std::size_t i = 1; i < arguments.size(); ++i) {
        const fusile::Tensor tensor = fusile::load_npy(arguments[i]);
        if (arguments[0] == "copy") {
            fusile::save_npy(arguments[i] + ".copy", tensor);
        } else {
            std::cout << tensor << '\f';
        }
    }
} catch (const fusile::FileError& error) {
    std::cerr << "FileError: " << error.what() << '\n';
    return 1;
}
