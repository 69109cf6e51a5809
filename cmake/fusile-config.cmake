# Read by find_package(fusile). Defines the target fusile::fusile.
include("${CMAKE_CURRENT_LIST_DIR}/fusile-targets.cmake")
