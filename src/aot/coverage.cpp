#include "aot/coverage.hpp"

#include <algorithm>

#include "base/sizes/size_program.hpp"
#include "base/types/error.hpp"

namespace fusile::aot {
namespace {

// Each class is planned, and may need kernels of its own, for each target.
constexpr double max_classes = 9;
constexpr std::int64_t class_ratio = 16;
// For the sizes that fail the guards of their class's first variant.
constexpr int max_further_variants = 32;
// Where no proof is found, each point of a small box is tried, which takes a microsecond or so.
constexpr double max_enumerated_points = 4096;
constexpr int max_unproved_boxes = 4096;

// The greatest value of each class but the last: 0, 1, 16, 256 and so on. A schedule that suits
// the top of a class is fair for the rest of it.
std::vector<std::int64_t> class_tops(sizes::Range range) {
    std::vector<std::int64_t> tops;
    for (std::int64_t top = 0; top <= 1 ? top < range.max : top < range.max / 2;
         top = std::max<std::int64_t>(top * class_ratio, 1)) {
        if (top >= range.min) tops.push_back(top);
    }
    return tops;
}

std::vector<SizeBox> classes_of(const SizeBox& whole) {
    std::vector<std::vector<std::int64_t>> tops;
    for (std::size_t axis = 0; axis < whole.symbols().size(); ++axis)
        tops.push_back(class_tops(whole.range(axis)));
    // Nothing is planned for empty tensors, so 0 always is a class, and does not count.
    const auto count_on = [](const std::vector<std::int64_t>& axis) {
        return static_cast<double>(1 + std::ssize(axis) - std::ranges::count(axis, 0));
    };
    const auto count = [&] {
        double product = 1;
        for (const auto& axis : tops) product *= count_on(axis);
        return product;
    };
    while (count() > max_classes) std::ranges::max_element(tops, {}, count_on)->pop_back();

    std::vector<SizeBox> boxes = {whole};
    for (std::size_t axis = 0; axis < tops.size(); ++axis) {
        tops[axis].push_back(whole.range(axis).max);
        for (const SizeBox& box : std::exchange(boxes, {})) {
            for (std::int64_t least = box.range(axis).min; const std::int64_t top : tops[axis])
                boxes.push_back(box.with_range(axis, {std::exchange(least, top + 1), top}));
        }
    }
    return boxes;
}

// A choice that depends on a size's factors then suits most sizes.
Shape odd_example(const SizeBox& box) {
    Shape example = box.top();
    for (std::size_t axis = 0; axis < example.size(); ++axis) {
        if (example[axis] % 2 == 0 && example[axis] > box.range(axis).min) --example[axis];
    }
    return example;
}

[[noreturn]] void refuse_guard(const sizes::Guard& guard, std::string_view trouble) {
    const Origin& origin = guard.origin;
    fail<ShapeError>(
        "{}{} relies on {:.200}, and {}; give that size one value, or bounds that are closer",
        *origin.op != '\0' ? origin.op : "a schedule",
        origin.site.line > 0 ? fmt::format(" at {}:{}", origin.site.file, origin.site.line) : "",
        to_string(guard), trouble);
}

class Coverer {
public:
    explicit Coverer(const VariantPlanner& plan) : plan_(plan) {}

    void cover_class(const SizeBox& box) {
        variants_.clear();
        add_variant(box, odd_example(box));
        cover_part(box, box);
    }

private:
    struct Guarded {
        std::vector<sizes::Guard> guards;
        sizes::SizeProgram program;
    };

    void add_variant(const SizeBox& box, const Shape& example) {
        Guarded variant{plan_(box, example), sizes::SizeProgram(box.symbols())};
        for (const sizes::Guard& guard : variant.guards) variant.program.require(guard);
        variants_.push_back(std::move(variant));
        expect(is_covered(example), "a plan's example fails its guards");
    }

    bool is_covered(const Shape& point) {
        return std::ranges::any_of(
            variants_, [&](const Guarded& x) { return x.program.run(point, registers_); });
    }

    // Null if all are proved.
    static const sizes::Guard* unproved_guard(const Guarded& variant, const SizeBox& part) {
        const auto found = std::ranges::find_if_not(
            variant.guards, [&](const sizes::Guard& guard) { return part.proves(guard); });
        return found != variant.guards.end() ? &*found : nullptr;
    }

    void cover_point(const SizeBox& box, const Shape& point) {
        if (is_covered(point)) return;
        if (++further_variants_ > max_further_variants) {
            SizeBox alone = box;
            for (std::size_t axis = 0; axis < point.size(); ++axis)
                alone = alone.with_range(axis, {point[axis], point[axis]});
            const sizes::Guard* guard = unproved_guard(variants_.back(), alone);
            expect(guard != nullptr, "a point fails no guard, and is not covered");
            refuse_guard(*guard, fmt::format("the sizes that differ need more than {} plans",
                                             max_further_variants));
        }
        add_variant(box, point);
    }

    void cover_part(const SizeBox& box, const SizeBox& part) {
        cover_point(box, part.top());
        if (std::ranges::any_of(
                variants_, [&](const Guarded& x) { return unproved_guard(x, part) == nullptr; }))
            return;
        if (++unproved_boxes_ > max_unproved_boxes) {
            refuse_guard(*unproved_guard(variants_.front(), part),
                         "there are too many sizes to try for those that differ");
        }
        if (part.point_count() > max_enumerated_points) {
            const auto [lower, upper] = part.halves();
            cover_part(box, upper);
            cover_part(box, lower);
            return;
        }
        while (const auto point = part.find_point([&](const Shape& x) { return !is_covered(x); }))
            cover_point(box, *point);
    }

    const VariantPlanner& plan_;
    std::vector<Guarded> variants_;  // of the class in hand
    Shape registers_;
    int further_variants_ = 0;
    int unproved_boxes_ = 0;
};

}  // namespace

void cover(const SizeBox& whole, const VariantPlanner& plan) {
    constexpr int max_optional_sizes = 4;  // each doubles the classes
    if (std::ranges::count(whole.symbols(), 0, [](const Dim& x) { return x.bounds().min; }) >
        max_optional_sizes)
        fail<ShapeError>("at most {} of its sizes may have a min of 0", max_optional_sizes);
    Coverer coverer(plan);
    for (const SizeBox& box : classes_of(whole)) coverer.cover_class(box);
}

}  // namespace fusile::aot
