# eosplug export copper --format native -o /some/folder
# cmake -S . -B build -DCMAKE_PREFIX_PATH=/some/folder && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(shock_tubes C Fortran)
find_package(eosplug 0.1 REQUIRED)

add_executable(shock_tube_c shock_tube.c)
target_link_libraries(shock_tube_c eosplug::eosplug m)

add_executable(shock_tube_fortran shock_tube.f90)
target_link_libraries(shock_tube_fortran eosplug::fortran)
