#include "loops/channels.hpp"

#include <algorithm>

namespace fusile::loops {
namespace {

using graph::Index;

std::optional<int> short_stride(const Dim& scale) {
    const auto size = small_value(magnitude(scale), max_channels);
    if (size.value_or(0) < 2) return std::nullopt;
    return static_cast<int>(known_at_most(0, scale) ? *size : -*size);
}

bool is_aligned(const Channel& channel, int width) {
    return channel.stride > 0 && known_multiple(channel.first.offset(), width) &&
           std::ranges::all_of(channel.first.terms(), [&](const Index::Term& part) {
               return part.digit.is_of(inner_variable(parallel)) ||
                      known_multiple(part.scale, width);
           });
}

std::vector<Channel> aligned_channels(const Nest& nest, const Schedule& schedule,
                                      const Term& access, int width) {
    if (!access.accesses_memory() || access.inputs.size() != (access.writes() ? 1 : 0)) return {};
    std::vector<Index> indices = {access.index};
    for (const Loop loop : nest.loops().subspan(reduced)) {
        if (!access.is_in(loop)) continue;
        if (schedule[loop].style != LoopMapping::Style::unrolled) return {};
        for (const Index& index : std::exchange(indices, {})) {
            for (std::int64_t position = 0; position < schedule[loop].slots(); ++position)
                indices.push_back(index.substitute(inner_variable(loop), Index(position)));
        }
    }
    std::vector<Channel> channels;
    for (const Index& index : indices) {
        std::optional<Channel> channel = as_channel(index, parallel);
        if (!channel || !is_aligned(*channel, width)) return {};
        channels.push_back(std::move(*channel));
    }
    return channels;
}

}  // namespace

std::int64_t widest_value(const Nest& nest) {
    std::int64_t widest = 1;
    for (const Term& term : nest.terms) {
        if (!term.is_in(parallel) || term.kind == Term::Kind::coordinate) continue;
        widest = std::max(widest, bytes_of(term.dtype));
        if (!term.function) continue;
        for (const ir::Instruction& x : term.function->body.instructions)
            widest = std::max(widest, bytes_of(x.dtype));
    }
    return widest;
}

bool has_channels(const Nest& nest, const Schedule& schedule) {
    const Loop lanes = schedule.lanes();
    return std::ranges::any_of(nest.terms, [&](const Term& term) {
        return term.accesses_memory() &&
               std::ranges::any_of(term.index.terms(), [&](const Index::Term& part) {
                   return part.digit.is_of(lanes) &&
                          known_equal(part.digit.divisor, schedule[lanes].split.divisor) &&
                          short_stride(part.scale);
               });
    });
}

std::optional<Channel> as_channel(const Index& index, Loop loop) {
    int uses = 0;
    index.for_each_variable(
        [&](int variable) { uses += variable == inner_variable(loop) ? 1 : 0; });
    const auto part = std::ranges::find_if(index.terms(), [&](const Index::Term& x) {
        return x.digit.is_of(inner_variable(loop)) && x.digit.is_lowest() && !x.digit.wraps();
    });
    if (uses != 1 || part == index.terms().end()) return std::nullopt;
    const std::optional<int> stride = short_stride(part->scale);
    if (!stride) return std::nullopt;
    int number = std::abs(*stride) - 1;
    while (number > 0 && !known_multiple(index.offset() - number, std::abs(*stride))) --number;
    return Channel{*stride, number, index + Index(-number)};
}

std::vector<Channel> channels_in_packs(const Nest& nest, const Schedule& schedule,
                                       const Term& access, int width) {
    if (!schedule.has<Deinterleave>() || schedule.lanes() != parallel) return {};
    std::vector<Channel> channels = aligned_channels(nest, schedule, access, width);
    // A vector that holds a wanted element must not pass the end of the buffer.
    if (channels.empty() || !known_multiple(schedule[parallel].split.inner, width) ||
        !known_multiple(nest.buffers[access.buffer].size, width))
        return {};
    if (!access.writes()) return channels;

    // A pixel can be stored whole only if the nest stores all its channels.
    int stored = 0;
    for (const Term& other : nest.terms) {
        if (!other.writes() || other.buffer != access.buffer) continue;
        stored += static_cast<int>(std::ranges::count(
            aligned_channels(nest, schedule, other, width), channels[0].first, &Channel::first));
    }
    const bool is_one_pixel =
        std::ranges::count(channels, channels[0].first, &Channel::first) == std::ssize(channels);
    return is_one_pixel && stored == channels[0].stride ? channels : std::vector<Channel>();
}

}  // namespace fusile::loops
