#pragma once

#include <string>
#include <vector>

#include "base/sizes/dim.hpp"

namespace fusile {

/// A description with sizes in it, which stays true when others take their place.
class SizedText {
public:
    SizedText() = default;
    /// Each "{}" of the pattern stands for one of the sizes.
    SizedText(std::string pattern, std::vector<Dim> sizes = {})
        : pattern_(std::move(pattern)), sizes_(std::move(sizes)) {}

    SizedText& operator+=(const SizedText& more) {
        pattern_ += more.pattern_;
        sizes_.insert(sizes_.end(), more.sizes_.begin(), more.sizes_.end());
        return *this;
    }

    template <class Change>
    std::string text(Change&& change) const {
        std::string text = pattern_;
        for (const Dim& size : sizes_)
            text.replace(text.find("{}"), 2, to_string(Dim(change(size))));
        return text;
    }

private:
    std::string pattern_;
    std::vector<Dim> sizes_;
};

}  // namespace fusile
