include(NvidiaHeaders)
stepscope_find_nvidia_header(NVML_INCLUDE_DIR nvml.h)

# ./check installs the header. Without it the tests that need the stand-in fail, and say why.
if(NVML_INCLUDE_DIR)
  add_library(nvml_standin SHARED nvml_standin.cpp)
  target_include_directories(nvml_standin SYSTEM PRIVATE "${NVML_INCLUDE_DIR}")
  set_target_properties(nvml_standin PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endif()
