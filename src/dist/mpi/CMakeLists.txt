set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
    message(STATUS "Building without MPI: install its headers (libopenmpi-dev)")
    return()
endif()

fusile_add_module(dist/mpi transport.cpp)
target_link_libraries(fusile_mpi PRIVATE MPI::MPI_CXX)
