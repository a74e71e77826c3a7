# NVIDIA's headers come with PyTorch's CUDA wheels, or from a CUDA toolkit. No NVIDIA library is linked.
get_filename_component(python_prefix "${STEPSCOPE_PYTHON}/../.." ABSOLUTE)
file(GLOB wheel_includes "${python_prefix}/lib/python3*/site-packages/nvidia/*/include"
  "$ENV{XDG_CACHE_HOME}/stepscope/runtime/lib/python3*/site-packages/nvidia/*/include"
  "$ENV{HOME}/.cache/stepscope/runtime/lib/python3*/site-packages/nvidia/*/include")

function(stepscope_find_nvidia_header variable header)
  find_path(${variable} ${header} HINTS ${wheel_includes} PATHS ENV CUDA_HOME /usr/local/cuda
    PATH_SUFFIXES include extras/CUPTI/include)
endfunction()
