// Prints the worst error of each math function as a table, and fails if one passes its bound.
#include <cstdio>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "measure.hpp"

namespace accuracy {
namespace {

struct Column {
    std::string heading;
    bool is_ieee;
    Errors errors;
};

double allowed_ulps(const Column& column, std::string_view function) {
    // Float64 is the device's own, and OpenCL's specification allows this much.
    if (function == "erfc" && column.heading.starts_with("opencl") &&
        column.heading.ends_with("float64"))
        return 16;
    return column.is_ieee ? 4 : function == "pow" ? 16 : 8;
}

std::vector<Column> measure(fu::Device device, int samples, bool is_exhaustive) {
    const bool is_ieee = device.name().find("webgpu") == std::string::npos;
    std::vector<Column> columns = {
        {device.name() + " float32", is_ieee, measure_sample<float>(device, samples, is_ieee)}};
    try {
        columns.push_back({device.name() + " float64", is_ieee,
                           measure_sample<double>(device, samples, is_ieee)});
    } catch (const fu::TypeError& refusal) {
        fmt::print(stderr, "Not measuring float64 on {}: {}\n", device.name(), refusal.what());
        return columns;
    }
    for (const auto& [name, worst] : is_exhaustive ? measure_every_float32(device) : Errors()) {
        if (worst.ulps > columns[0].errors[name].ulps) columns[0].errors[name] = worst;
    }
    return columns;
}

bool report(const std::vector<Column>& columns) {
    std::string heading = "| Function |";
    std::string rule = "|---|";
    for (const Column& column : columns) {
        heading += fmt::format(" {} |", column.heading);
        rule += "--:|";
    }
    fmt::print("{}\n{}\n", heading, rule);
    std::string faults;
    const auto print_row = [&](std::string_view name) {
        fmt::print("| `{}` |", name);
        for (const Column& column : columns) {
            const auto [ulps, first, second] = column.errors.at(name);
            fmt::print(" {:.2f} |", ulps);
            if (ulps > allowed_ulps(column, name))
                faults += fmt::format("{}: {} is {:.2f} ULP off at {}, {}\n", column.heading, name,
                                      ulps, first, second);
        }
        fmt::print("\n");
    };
    for (const UnaryFunction& function : unary_functions()) print_row(function.name);
    for (const BinaryFunction& function : binary_functions()) print_row(function.name);
    fmt::print(stderr, "{}", faults);
    return faults.empty();
}

}  // namespace
}  // namespace accuracy

int main(int argc, char** argv) try {
    std::vector<std::string> names;
    int samples = 8000;
    bool is_exhaustive = false;
    CLI::App app("Measures the math functions' worst errors, in units in the last place.",
                 "accuracy");
    app.add_option("devices", names, "Where to measure; by default everywhere")
        ->envname("FUSILE_TEST_DEVICES")
        ->delimiter(',');
    app.add_option("--samples", samples, "Seeded arguments, besides the special values")
        ->check(CLI::Range(1, 100'000'000))
        ->capture_default_str();
    app.add_flag("--exhaustive", is_exhaustive,
                 "Also try every float32, on devices that have float64 math");
    CLI11_PARSE(app, argc, argv);

    std::vector<accuracy::Column> columns;
    for (const fusile::Device& device :
         names.empty() ? fusile::devices()
                       : std::vector<fusile::Device>(names.begin(), names.end())) {
        for (accuracy::Column& column : accuracy::measure(device, samples, is_exhaustive))
            columns.push_back(std::move(column));
    }
    return accuracy::report(columns) ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "accuracy: %s\n", error.what());
    return 1;
}
