include(NvidiaHeaders)
stepscope_find_nvidia_header(CUPTI_INCLUDE_DIR cupti_activity.h)
# Triton, which comes with PyTorch, carries the headers of CUDA 12.
get_filename_component(cupti_12_headers "${CUPTI_INCLUDE_DIR}/../../../triton/backends/nvidia/include" ABSOLUTE)
if(NOT EXISTS "${CUPTI_INCLUDE_DIR}/crt" OR NOT EXISTS "${cupti_12_headers}")
  return() # ./check installs both. Without them the collector's tests fail, and say why.
endif()

# A folder with the stand-in, the player and, where there are flags, a collector built with them.
function(stepscope_add_collector_rig name headers)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(targets cupti_standin_${name} cuda_player_${name})
  add_library(cupti_standin_${name} SHARED cupti_standin.cpp cupti_layout.cpp)
  target_include_directories(cupti_standin_${name} SYSTEM PRIVATE "${headers}")
  target_link_libraries(cupti_standin_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(cupti_standin_${name} PROPERTIES OUTPUT_NAME cupti-standin LIBRARY_OUTPUT_DIRECTORY "${folder}")

  add_executable(cuda_player_${name} cuda_player.cpp "${PROJECT_SOURCE_DIR}/core/journal/journal_writer.cpp"
    "${PROJECT_SOURCE_DIR}/core/base/json_string.cpp")
  target_link_libraries(cuda_player_${name} PRIVATE cupti_standin_${name} ${CMAKE_DL_LIBS})
  set_target_properties(cuda_player_${name} PROPERTIES OUTPUT_NAME cuda_player RUNTIME_OUTPUT_DIRECTORY "${folder}")

  if(ARGN)
    stepscope_add_collector(collector_${name} "${folder}")
    set_target_properties(collector_${name} PROPERTIES UNITY_BUILD ON)
    foreach(target IN LISTS targets ITEMS collector_${name})
      target_compile_options(${target} PRIVATE -g1 ${ARGN})
      target_link_options(${target} PRIVATE ${ARGN})
    endforeach()
  endif()
endfunction()

stepscope_add_collector_rig(plain "${CUPTI_INCLUDE_DIR}")
target_compile_options(cupti_standin_plain PRIVATE -O2) # The benchmark uses it.
stepscope_add_collector_rig(thread "${CUPTI_INCLUDE_DIR}" -fsanitize=thread)
stepscope_add_collector_rig(address "${cupti_12_headers}" -fsanitize=address,undefined -fno-sanitize-recover=all)
