find_package(SQLite3 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(COMPRESSION REQUIRED IMPORTED_TARGET libzstd libisal minizip)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  run/*.cpp store/*.cpp journal/*.cpp ingest/*.cpp import/*.cpp library/*.cpp
  sampler/*.cpp launch/*.cpp analysis/*.cpp export/*.cpp)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/resources/*.sql" "${PROJECT_SOURCE_DIR}/resources/*.json")

add_library(stepscope_core STATIC ${sources})
stepscope_embed_resources(stepscope_core ${resources})
target_link_libraries(stepscope_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE SQLite::SQLite3 simdjson::simdjson PkgConfig::COMPRESSION ${CMAKE_DL_LIBS})
