# The part of core/base that needs only the standard library, for the worker.
add_library(stepscope_base_std STATIC)
foreach(part json_string small_json suggestion text text_decoder)
  target_sources(stepscope_base_std PRIVATE "${PROJECT_SOURCE_DIR}/core/base/${part}.cpp")
endforeach()
