cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(DEFINED FUSILE_GIT_URL)
    include(FetchContent)
    FetchContent_Declare(fusile GIT_REPOSITORY ${FUSILE_GIT_URL} GIT_TAG ${FUSILE_GIT_TAG})
    FetchContent_MakeAvailable(fusile)
else()
    find_package(fusile 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fusile::fusile)
