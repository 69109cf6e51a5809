// Each axis has a label: its letter, or for an axis under `...` a character below the letters, by
// its place from the end.

#include <algorithm>
#include <limits>
#include <map>
#include <string>

#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using Labels = std::string;

struct Labelled {
    Tensor tensor;
    Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

template <class Test>
Labels those_of(Labels labels, Test test) {
    std::erase_if(labels, [&](char label) { return !test(label); });
    return labels;
}

Labels unnamed_axes(std::size_t count) {
    Labels labels;
    while (count > 0) labels += static_cast<char>(count--);
    return labels;
}

class Einsum {
public:
    Einsum(const Call& call, std::string_view subscripts, const std::vector<Tensor>& operands)
        : call_(call), subscripts_(subscripts) {
        const Labels text = those_of(Labels(subscripts), [](char c) { return c != ' '; });
        const std::size_t arrow = text.find("->");
        const Labels inputs = text.substr(0, arrow) + ',';
        if (const auto count = std::ranges::count(inputs, ','); count != std::ssize(operands))
            reject(fmt::format("name {} operands, and {} were given", count, operands.size()));

        DType dtype = bool_;
        for (const Tensor& operand : operands) dtype = promote(call, dtype, operand.dtype());
        dtype_ = dtype;
        Labels all;
        std::size_t start = 0;
        for (const Tensor& operand : operands) {
            const std::size_t comma = inputs.find(',', start);
            const Labels term = inputs.substr(start, comma - start);
            start = comma + 1;
            const auto letters = static_cast<int>(std::ranges::count_if(term, is_letter));
            const Labels labels = labels_of(term, std::max(operand.ndim() - letters, 0));
            if (std::ssize(labels) != operand.ndim())
                reject(fmt::format("give '{}' to a tensor of shape {}", term,
                                   format_shape(operand.dims())));
            all += labels;
            add(call.cast(operand, dtype), labels);
        }
        choose_output(all,
                      arrow == Labels::npos ? std::nullopt : std::optional(text.substr(arrow + 2)));
    }

    Tensor run() {
        while (terms_.size() > 1) {
            const auto [first, second] = cheapest_pair();
            const Labels needed = labels_outside(first, second);
            terms_[first] = multiply(terms_[first], terms_[second], needed);
            terms_.erase(terms_.begin() + second);
        }
        return call_.reshape(arranged(summed(terms_[0], output_), output_), extents_of(output_));
    }

private:
    [[noreturn]] void reject(const std::string& fault) const {
        fail<ValueError>("einsum: the subscripts '{}' {}", subscripts_, fault);
    }

    Labels labels_of(Labels term, std::size_t unnamed) const {
        const std::size_t dots = term.find("...");
        if (dots != Labels::npos) term.erase(dots, 3);
        if (!std::ranges::all_of(term, is_letter))
            reject("may hold only letters, commas, one '->', and one '...' an operand");
        return dots == Labels::npos ? term : term.insert(dots, unnamed_axes(unnamed));
    }

    // An axis of extent 1 is dropped, which lets it broadcast. A repeated label is a diagonal.
    void add(const Tensor& operand, const Labels& labels) {
        const Dims strides = contiguous_strides(operand.dims());
        graph::Layout layout;
        Labels kept;
        for (std::size_t axis = 0; axis < labels.size(); ++axis) {
            const Dim& extent = operand.dims()[axis];
            Dim& known = extents_.try_emplace(labels[axis], 1).first->second;
            const bool stretches = known_equal(extent, 1);
            const Dim other = labels.find(labels[axis]) < axis
                                  ? operand.dims()[labels.find(labels[axis])]
                              : stretches || known_equal(known, 1) ? extent
                                                                   : known;
            if (other != extent) {
                fail<ShapeError>("einsum: '{}' stands for extents {} and {} in '{}'",
                                 is_letter(labels[axis]) ? labels.substr(axis, 1) : "...", other,
                                 extent, subscripts_);
            }
            if (stretches) continue;
            known = extent;
            if (!has(kept, labels[axis])) {
                kept += labels[axis];
                layout.shape.push_back(extent);
                layout.strides.push_back(0);
            }
            layout.strides[kept.find(labels[axis])] += strides[axis];
        }
        const bool is_whole = known_equal(element_count(layout.shape), operand.count());
        terms_.push_back(
            {is_whole ? call_.reshape(operand, layout.shape) : call_.as_strided(operand, layout),
             kept});
    }

    void choose_output(Labels all, const std::optional<Labels>& given) {
        std::ranges::sort(all);
        const auto unnamed = static_cast<std::size_t>(std::ranges::count_if(
            extents_, [](const auto& entry) { return !is_letter(entry.first); }));
        if (!given) {
            output_ = unnamed_axes(unnamed) + those_of(all, [&](char label) {
                          return is_letter(label) && std::ranges::count(all, label) == 1;
                      });
            return;
        }
        output_ = labels_of(*given, unnamed);
        for (const char label : output_) {
            if (!has(all, label)) reject(fmt::format("have '{}' in the result alone", label));
            if (std::ranges::count(output_, label) > 1)
                reject(fmt::format("repeat '{}' in the result", label));
        }
    }

    Dims extents_of(const Labels& labels) const {
        Dims shape;
        for (const char label : labels) shape.push_back(extents_.at(label));
        return shape;
    }

    Labels labels_outside(std::size_t first, std::size_t second) const {
        Labels labels = output_;
        for (std::size_t i = 0; i < terms_.size(); ++i)
            labels += i == first || i == second ? "" : terms_[i].labels;
        return labels;
    }

    std::pair<std::size_t, std::size_t> cheapest_pair() const {
        std::pair<std::size_t, std::size_t> best(0, 1);
        Estimate least = std::numeric_limits<double>::infinity();
        for (std::size_t second = 1; second < terms_.size(); ++second) {
            for (std::size_t first = 0; first < second; ++first) {
                const Labels needed = labels_outside(first, second);
                Estimate size = 1;
                for (const auto& [label, extent] : extents_) {
                    if (has(needed, label) &&
                        has(terms_[first].labels + terms_[second].labels, label))
                        size *= extent;
                }
                const Estimate growth =
                    size - (terms_[first].tensor.count() + terms_[second].tensor.count());
                if (growth >= least) continue;
                least = growth;
                best = {first, second};
            }
        }
        return best;
    }

    Labelled summed(const Labelled& x, const Labels& needed) const {
        std::vector<int> axes;
        for (int axis = 0; axis < x.tensor.ndim(); ++axis) {
            if (!has(needed, x.labels[axis])) axes.push_back(axis);
        }
        if (axes.empty()) return x;
        return {call_.cast(sum(x.tensor, axes), dtype_),
                those_of(x.labels, [&](char label) { return has(needed, label); })};
    }

    static Tensor arranged(const Labelled& x, const Labels& order) {
        std::vector<int> axes;
        for (const char label : order) {
            if (has(x.labels, label)) axes.push_back(static_cast<int>(x.labels.find(label)));
        }
        return permute_dims(x.tensor, axes);
    }

    Labelled multiply(const Labelled& first, const Labelled& second, const Labels& needed) const {
        const Labelled a = summed(first, needed + second.labels);
        const Labelled b = summed(second, needed + first.labels);
        const Labels batch = those_of(
            a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
        const Labels contracted =
            those_of(a.labels, [&](char label) { return !has(needed, label); });
        const Labels rows = those_of(a.labels, [&](char label) { return !has(b.labels, label); });
        const Labels columns =
            those_of(b.labels, [&](char label) { return !has(a.labels, label); });
        const auto matrices = [&](const Labelled& x, const Labels& down, const Labels& across) {
            const auto count = [&](const Labels& labels) {
                return element_count(extents_of(labels));
            };
            return call_.reshape(arranged(x, batch + down + across),
                                 {count(batch), count(down), count(across)});
        };
        const Labels labels = batch + rows + columns;
        return {
            call_.reshape(matmul(matrices(a, rows, contracted), matrices(b, contracted, columns)),
                          extents_of(labels)),
            labels};
    }

    const Call& call_;
    std::string_view subscripts_;
    DType dtype_ = float32;
    std::vector<Labelled> terms_;
    std::map<char, Dim> extents_;
    Labels output_;
};

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands, CallSite site) {
    const Call call("einsum", site);
    return Einsum(call, subscripts, operands).run();
}

namespace {

Tensor any_einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
    return einsum(subscripts, operands);
}

}  // namespace

FUSILE_OP_AS(einsum, any_einsum, "subscripts, /, *operands",
             "Sums of products in Einstein's notation, as in NumPy.");

}  // namespace fusile
