# The tests build it again with sanitizers.
function(stepscope_add_collector target folder)
  set(here "${PROJECT_SOURCE_DIR}/core/collector")
  file(GLOB sources CONFIGURE_DEPENDS "${here}/*.cpp")
  add_library(${target} MODULE ${sources} "${PROJECT_SOURCE_DIR}/core/journal/journal_writer.cpp"
    "${PROJECT_SOURCE_DIR}/core/base/json_string.cpp")
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${here}/exports.map,-z,nodelete,--gc-sections")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME stepscope-collector LIBRARY_OUTPUT_DIRECTORY "${folder}")
endfunction()

find_package(Threads REQUIRED)
stepscope_add_collector(stepscope_collector "${PROJECT_BINARY_DIR}/lib/stepscope")
# It loads into other people's processes, whose C++ library may be older than ours.
target_link_options(stepscope_collector PRIVATE -static-libstdc++ -static-libgcc)
