if(TARGET stepscope_finetune_host)
  stepscope_add_tests(stepscope_finetune_host)
endif()

add_library(cuda_driver_standin SHARED cuda_driver_standin.cpp)
set_target_properties(cuda_driver_standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver")
