# Compiles text files into a target, so that the programs need no data folder.
# core/base/resources.h reads them back, by their path below resources/ or else by their file name.
function(stepscope_embed_resources target)
  set(entries "")
  foreach(path IN LISTS ARGN)
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/resources" "${path}")
    string(REGEX REPLACE "^\\.\\./.*/" "" name "${name}")
    file(READ "${path}" text)
    string(APPEND entries "        {\"${name}\", R\"resource(${text})resource\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  endforeach()
  configure_file("${PROJECT_SOURCE_DIR}/cmake/resources.cpp.in" resources.cpp @ONLY)
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/resources.cpp")
endfunction()
