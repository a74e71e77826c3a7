# This folder also builds alone (cmake -S core/finetune), on a machine that has only PyTorch and a compiler.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.22)
  project(StepscopeWorker LANGUAGES CXX)
  get_filename_component(PROJECT_SOURCE_DIR ../.. ABSOLUTE)
  include("${PROJECT_SOURCE_DIR}/cmake/CompilerSettings.cmake")
  include("${PROJECT_SOURCE_DIR}/cmake/Runtime.cmake")
endif()

# find_package(Torch) would demand a CUDA toolkit, and importing torch takes seconds.
execute_process(
  COMMAND "${STEPSCOPE_PYTHON}" -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${torch_folder}/lib/libtorch_cpu.so")
  message(FATAL_ERROR "${STEPSCOPE_PYTHON} has no PyTorch. Run ./run to install it, set STEPSCOPE_PYTHON, "
                      "or configure with -DSTEPSCOPE_WORKER=OFF.")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${torch_folder}/version.py")
find_package(Threads REQUIRED)

file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
add_library(stepscope_finetune_host STATIC ${host_sources})
target_link_libraries(stepscope_finetune_host PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB torch_sources CONFIGURE_DEPENDS models/*.cpp training/*.cpp)
add_library(stepscope_finetune STATIC ${torch_sources})
target_include_directories(stepscope_finetune SYSTEM PRIVATE "${torch_folder}/include")
target_compile_definitions(stepscope_finetune PRIVATE AT_PER_OPERATOR_HEADERS)
target_precompile_headers(stepscope_finetune PRIVATE aten.h)
# The time goes into LibTorch's own code, so more optimisation here would only slow the build.
target_compile_options(stepscope_finetune PRIVATE -O1)
set_target_properties(stepscope_finetune PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9)
target_link_libraries(stepscope_finetune
  PUBLIC stepscope_finetune_host "${torch_folder}/lib/libtorch_cpu.so" "${torch_folder}/lib/libc10.so")

add_executable(stepscope-worker "${PROJECT_SOURCE_DIR}/app/worker/main.cpp")
target_link_libraries(stepscope-worker PRIVATE stepscope_finetune)
set_target_properties(stepscope-worker PROPERTIES INSTALL_RPATH "${torch_folder}/lib")
# LibTorch's own dependencies are found at run time, through its search path.
target_link_options(stepscope-worker PRIVATE "LINKER:--allow-shlib-undefined")

# The parts of the core that the worker uses need only the standard library.
if(TARGET stepscope_spec)
  target_link_libraries(stepscope_finetune_host PRIVATE $<LINK_ONLY:stepscope_spec> $<LINK_ONLY:stepscope_journal>)
else()
  include("${PROJECT_SOURCE_DIR}/cmake/BaseStd.cmake")
  target_link_libraries(stepscope_finetune_host PRIVATE stepscope_base_std)
  foreach(part journal/journal_writer spec/architecture spec/examples spec/finetune_spec spec/tensor_file)
    target_sources(stepscope_finetune_host PRIVATE "${PROJECT_SOURCE_DIR}/core/${part}.cpp")
  endforeach()
endif()
