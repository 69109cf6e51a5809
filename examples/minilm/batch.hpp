// Sentences in and embeddings out, as lines of numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

/// Sentences that are padded to one length.
struct Batch {
    /// Each line has one sentence's tokens.
    explicit Batch(std::istream& lines) {
        std::vector<std::vector<std::int32_t>> sentences;
        for (std::string line; std::getline(lines, line);) {
            std::istringstream numbers(line);
            sentences.emplace_back(std::istream_iterator<std::int32_t>(numbers),
                                   std::istream_iterator<std::int32_t>());
            if (!numbers.eof() || sentences.back().empty())
                throw std::runtime_error("line " + std::to_string(sentences.size()) +
                                         " is not a list of tokens");
            length = std::max(length, std::ssize(sentences.back()));
        }
        size = std::ssize(sentences);
        for (const auto& sentence : sentences) {
            tokens.insert(tokens.end(), sentence.begin(), sentence.end());
            mask.resize(tokens.size(), 1);
            tokens.resize(tokens.size() + length - sentence.size());
            mask.resize(tokens.size());
        }
    }

    void print(std::span<const float> embeddings) const {
        const std::size_t width = embeddings.size() / size;
        for (std::size_t i = 1; const float value : embeddings)
            std::cout << value << (i++ % width == 0 ? '\n' : ' ');
    }

    std::int64_t size = 0;
    std::int64_t length = 0;
    std::vector<std::int32_t> tokens;
    std::vector<std::uint8_t> mask;
};
