find_package(CLI11 2 REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

fusile_add_program(quickstart quickstart.cpp)

fusile_add_program(kmeans kmeans/main.cpp kmeans/kmeans.cpp kmeans/idx.cpp kmeans/picture.cpp)
target_link_libraries(kmeans PRIVATE CLI11::CLI11 PNG::PNG ZLIB::ZLIB)
