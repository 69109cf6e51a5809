#pragma once

#include <string>
#include <vector>

#include "base/sizes/dim.hpp"

namespace fusile {

/// A description with sizes in it, which stays true when others take their place.
class SizedText {
public:
    SizedText() = default;
    /// Each "{}" of the pattern stands for one of the sizes, and a "{s}" after it for its plural.
    SizedText(std::string pattern, std::vector<Dim> sizes = {})
        : pattern_(std::move(pattern)), sizes_(std::move(sizes)) {}

    SizedText& operator+=(const SizedText& more) {
        pattern_ += more.pattern_;
        sizes_.insert(sizes_.end(), more.sizes_.begin(), more.sizes_.end());
        return *this;
    }

    bool empty() const { return pattern_.empty(); }

    template <class Change>
    std::string text(Change&& change) const {
        std::string text = pattern_;
        for (const Dim& size : sizes_) {
            const std::string number = to_string(Dim(change(size)));
            text.replace(text.find("{}"), 2, number);
            if (const std::size_t plural = text.find("{s}"); plural < text.find("{}"))
                text.replace(plural, 3, number == "1" ? "" : "s");
        }
        return text;
    }

private:
    std::string pattern_;
    std::vector<Dim> sizes_;
};

/// Such as "(3, 4)", or "(3,)" for one axis.
inline SizedText describe_shape(const std::vector<Dim>& shape) {
    std::string places;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) places += axis == 0 ? "{}" : ", {}";
    return {'(' + places + (shape.size() == 1 ? ",)" : ")"), shape};
}

}  // namespace fusile
