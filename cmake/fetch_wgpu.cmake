# cmake -DFOLDER=<folder> -P fetch_wgpu.cmake
#
# Debian has no wgpu-native, so this installs conda-forge's there, if it finds a client for that.
cmake_minimum_required(VERSION 3.22)
set(packages wgpu-native=27.0.4.0 webgpu-headers=0.0.0.2024.11.12.bac5208)
list(JOIN packages " " wanted)

if(EXISTS ${FOLDER}/installed)
    file(STRINGS ${FOLDER}/installed installed)
    if(installed STREQUAL wanted)
        return()
    endif()
endif()
find_program(client NAMES micromamba mamba conda)
if(NOT client)
    message(NOTICE "Building without WebGPU. Install micromamba, mamba or conda; or unpack "
                   "wgpu-native 27 and set FUSILE_WGPU_ROOT to the folder with its include/ and lib/")
    return()
endif()
message(STATUS "Installing wgpu-native into ${FOLDER}")
file(REMOVE_RECURSE ${FOLDER})
execute_process(COMMAND ${client} create --quiet --yes --prefix ${FOLDER} --override-channels
                        --channel conda-forge --no-deps ${packages}
                COMMAND_ERROR_IS_FATAL ANY)
file(WRITE ${FOLDER}/installed "${wanted}\n")
