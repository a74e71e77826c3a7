include(NvidiaHeaders)
stepscope_find_nvidia_header(CUPTI_INCLUDE_DIR cupti_activity.h)
stepscope_find_nvidia_header(CUDNN_INCLUDE_DIR cudnn.h)
stepscope_find_nvidia_header(NVML_INCLUDE_DIR nvml.h)
if(NOT EXISTS "${CUPTI_INCLUDE_DIR}/crt" OR NOT CUDNN_INCLUDE_DIR OR NOT NVML_INCLUDE_DIR)
  return() # ./check installs them. Without them the tests that need a GPU fail, and say why.
endif()

# No wheel of PyTorch's has <nv/target>. Host code needs only this from it.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/include")
file(CONFIGURE OUTPUT "${generated}/nv/target" CONTENT "#define NV_IF_ELSE_TARGET(target, onDevice, ...) { __VA_ARGS__ }\n")

# The names that cuptiGetCallbackName gives.
foreach(domain IN ITEMS runtime driver)
  set(entry "^ *CUPTI_[A-Z]+_TRACE_CBID_(_*cu[A-Za-z0-9_]+) *= *([0-9]+).*")
  file(STRINGS "${CUPTI_INCLUDE_DIR}/cupti_${domain}_cbid.h" names REGEX "${entry}")
  list(TRANSFORM names REPLACE "${entry}" "{\\2, \"\\1\"},\n")
  string(JOIN "" names ${names})
  file(CONFIGURE OUTPUT "${generated}/${domain}_names.inc" CONTENT "${names}")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(simulated_gpu SHARED ${sources})
target_include_directories(simulated_gpu SYSTEM PRIVATE "${CUPTI_INCLUDE_DIR}" "${CUDNN_INCLUDE_DIR}" "${NVML_INCLUDE_DIR}"
  "${generated}")
target_compile_options(simulated_gpu PRIVATE -O2) # Its host time is part of what tests measure.
target_link_options(simulated_gpu PRIVATE LINKER:-Bsymbolic,-z,defs)
target_link_libraries(simulated_gpu PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(simulated_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver")

# One library under several names. It is preloaded under CUPTI's, since tools look for a loaded CUPTI by name.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver" "${CMAKE_CURRENT_BINARY_DIR}/preload")
file(CREATE_LINK libcuda.so.1 "${CMAKE_CURRENT_BINARY_DIR}/driver/libnvidia-ml.so.1" SYMBOLIC)
file(CREATE_LINK ../driver/libcuda.so.1 "${CMAKE_CURRENT_BINARY_DIR}/preload/libcupti.so.13" SYMBOLIC)
