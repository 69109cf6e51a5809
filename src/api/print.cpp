// Lays a tensor out as NumPy's `print` does with its default options.
#include <ostream>

#include <fusile/creation.hpp>
#include <fusile/indexing.hpp>
#include <fusile/tensor.hpp>

#include "api/host_bytes.hpp"
#include "api/print_numbers.hpp"

namespace fusile {
namespace {

constexpr std::size_t line_width = 75;
// Past this many elements, only `edge_items` are shown at each end of an axis.
constexpr std::int64_t summary_threshold = 1000;
constexpr std::int64_t edge_items = 3;

// Returns the elements that are shown. The device gathers them, so the rest never reach the host.
Tensor shown_part(const Tensor& whole) {
    if (whole.size() <= summary_threshold) return whole;
    std::vector<std::int64_t> ends;
    for (std::int64_t i = 0; i < 2 * edge_items; ++i) {
        ends.push_back(i < edge_items ? i : i - 2 * edge_items);
    }
    const Tensor indices = tensor(ends, {std::ssize(ends)}, whole.device());
    Tensor shown = whole;
    for (int axis = 0; axis < whole.ndim(); ++axis) {
        if (whole.shape(axis) > indices.size()) shown = take(shown, indices, axis);
    }
    return shown;
}

std::vector<Number> read_parts(const Tensor& tensor, int part) {
    const HostBytes bytes(tensor);
    std::vector<Number> numbers;
    for (std::int64_t i = 0; i < tensor.size(); ++i) numbers.push_back(bytes.part_of(i, part));
    return numbers;
}

// Puts brackets and line breaks around the words of the shown elements.
class Layout {
public:
    Layout(const Shape& whole, const Shape& shown, std::span<const std::string> words)
        : whole_(whole), shown_(shown), next_word_(words.begin()) {
        write_axis(0);
    }

    const std::string& text() const { return text_; }

private:
    void write_axis(std::size_t axis) {
        const bool innermost = axis + 1 == shown_.size();
        text_ += '[';
        for (std::int64_t i = 0; i < shown_[axis]; ++i) {
            if (i == edge_items && shown_[axis] < whole_[axis]) {
                separate(axis, ellipsis);
                text_ += ellipsis;
            }
            if (i > 0) separate(axis, *next_word_);
            if (innermost) {
                text_ += *next_word_++;
            } else {
                write_axis(axis + 1);
            }
        }
        text_ += ']';
    }

    // Writes what goes between two items of `axis`. A line keeps room for all its closing brackets.
    void separate(std::size_t axis, std::string_view next) {
        const std::size_t ndim = shown_.size();
        if (axis + 1 < ndim) return break_line(ndim - axis - 1, axis + 1);
        text_ += ' ';
        if (text_.size() - line_start_ + next.size() + ndim > line_width) break_line(1, ndim);
    }

    void break_line(std::size_t count, std::size_t indent) {
        text_.erase(text_.find_last_not_of(' ') + 1);
        text_.append(count, '\n');
        line_start_ = text_.size();
        text_.append(indent, ' ');
    }

    static constexpr std::string_view ellipsis = "...";

    const Shape& whole_;
    const Shape& shown_;
    std::span<const std::string>::iterator next_word_;
    std::string text_;
    std::size_t line_start_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
    if (tensor.size() == 0) return "[]";
    const Tensor shown = shown_part(tensor);
    const std::vector<Number> reals = read_parts(shown, 0);
    if (!is_complex(tensor.dtype())) {
        if (tensor.ndim() == 0) return print::format_scalar(reals[0]);
        return Layout(tensor.shape(), shown.shape(), print::format_aligned(reals)).text();
    }
    const std::vector<Number> imaginaries = read_parts(shown, 1);
    if (tensor.ndim() == 0) return print::format_scalar(reals[0], imaginaries[0]);
    return Layout(tensor.shape(), shown.shape(), print::format_aligned(reals, imaginaries)).text();
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
    return stream << to_string(tensor);
}

}  // namespace fusile
