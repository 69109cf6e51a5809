#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include <gtest/gtest.h>

#include <fusile/error.hpp>

namespace fusile::testing {

template <class Exception>
::testing::AssertionResult throws(const std::function<void()>& action,
                                  std::initializer_list<std::string_view> phrases) {
    try {
        action();
    } catch (const Exception& error) {
        for (const std::string_view phrase : phrases) {
            if (std::string_view(error.what()).find(phrase) == std::string_view::npos) {
                return ::testing::AssertionFailure()
                       << '"' << error.what() << "\" lacks " << phrase;
            }
        }
        return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace fusile::testing

/// The statement throws `Exception`, whose message holds each of the phrases.
#define EXPECT_ERROR(statement, Exception, ...) \
    EXPECT_TRUE(fusile::testing::throws<Exception>([&] { statement; }, {__VA_ARGS__}))
