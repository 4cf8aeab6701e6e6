# A project of a user's, built against an installed Weir.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(weir 0.1 REQUIRED)

add_executable(shared consumer.c)
target_link_libraries(shared weir::weir)
add_executable(static consumer.c)
target_link_libraries(static weir::static)
