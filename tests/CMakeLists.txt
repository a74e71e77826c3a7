find_package(Qt6 REQUIRED COMPONENTS Test)

# Tests gain nothing from optimisation, and it doubles their compile time.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(stepscope_test_support STATIC ${support_sources})
target_link_libraries(stepscope_test_support PUBLIC stepscope_jobs Qt6::Test)

# One Qt Test program for each test_*.cpp in the calling folder. Arguments are libraries to link.
function(stepscope_add_tests)
  file(GLOB files CONFIGURE_DEPENDS test_*.cpp)
  foreach(file IN LISTS files)
    get_filename_component(name "${file}" NAME_WE)
    add_executable(${name} "${file}")
    set_target_properties(${name} PROPERTIES AUTOMOC ON)
    target_link_libraries(${name} PRIVATE stepscope_test_support ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
      "QT_QPA_PLATFORM=offscreen;STEPSCOPE_SOURCE_DIR=${PROJECT_SOURCE_DIR};STEPSCOPE_BUILD_DIR=${PROJECT_BINARY_DIR}")
  endforeach()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  get_filename_component(folder "${folder}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
