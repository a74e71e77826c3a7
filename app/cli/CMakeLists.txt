find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stepscope ${sources})
target_link_libraries(stepscope PRIVATE stepscope_jobs CLI11::CLI11)
