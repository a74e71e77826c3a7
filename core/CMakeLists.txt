find_package(SQLite3 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(COMPRESSION REQUIRED IMPORTED_TARGET libzstd libisal minizip)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
find_path(UTF8CPP_FOLDER utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

include(BaseStd)
get_target_property(std_sources stepscope_base_std SOURCES)

# The collector and the worker have their own build files, since they also build without these libraries.
file(STRINGS layers.txt layers REGEX "^[a-z]+:")
list(FILTER layers EXCLUDE REGEX "^(collector|finetune):")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.txt)
foreach(layer IN LISTS layers)
  string(REGEX MATCHALL "[^: ]+" uses "${layer}")
  list(POP_FRONT uses name)
  list(FILTER uses EXCLUDE REGEX "/")
  list(TRANSFORM uses PREPEND stepscope_)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(REMOVE_ITEM sources ${std_sources})
  add_library(stepscope_${name} STATIC ${sources})
  set_target_properties(stepscope_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  # GCC takes each source of a unity build for a header, which others might include too.
  target_compile_options(stepscope_${name} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")
  target_link_libraries(stepscope_${name} PUBLIC ${uses})
  if(NOT name MATCHES "^(base|run)$")
    target_link_libraries(stepscope_${name} PUBLIC stepscope_run)
  endif()
endforeach()

# In a larger unit GCC stops inlining the JSON scanner, and a trace takes a fifth longer to read.
set_source_files_properties(import/chrome_events.cpp import/chrome_trace.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB_RECURSE resources CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/resources/*.sql" "${PROJECT_SOURCE_DIR}/resources/*.json"
  "${PROJECT_SOURCE_DIR}/resources/report.*")
stepscope_embed_resources(stepscope_base ${resources}
  "${PROJECT_SOURCE_DIR}/core/python/stepscope/secret_patterns.txt")
target_link_libraries(stepscope_base
  PUBLIC stepscope_base_std fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::COMPRESSION PkgConfig::PCRE2)
target_include_directories(stepscope_base SYSTEM PRIVATE "${UTF8CPP_FOLDER}")
target_link_libraries(stepscope_run PUBLIC stepscope_base)
target_link_libraries(stepscope_journal PRIVATE simdjson::simdjson)
target_link_libraries(stepscope_store PRIVATE SQLite::SQLite3 PkgConfig::COMPRESSION)
target_link_libraries(stepscope_import PRIVATE PkgConfig::COMPRESSION)
target_compile_definitions(stepscope_import PRIVATE $<$<BOOL:${STEPSCOPE_FUZZ}>:STEPSCOPE_LIBFUZZER>)
target_link_libraries(stepscope_launch PRIVATE PkgConfig::COMPRESSION)
target_link_libraries(stepscope_sampler PRIVATE ${CMAKE_DL_LIBS})
