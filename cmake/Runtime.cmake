# Chooses the Python environment that holds PyTorch, and leaves what core/launch/runtime.h needs to find
# it and the Python package from a built program's own path.
if(NOT "$ENV{STEPSCOPE_PYTHON}" STREQUAL "")
  get_filename_component(chosen_python "$ENV{STEPSCOPE_PYTHON}" PROGRAM)
  if(NOT chosen_python)
    message(FATAL_ERROR "STEPSCOPE_PYTHON names $ENV{STEPSCOPE_PYTHON}, which is not a program.")
  endif()
elseif(STEPSCOPE_PYTHON)
  set(chosen_python "${STEPSCOPE_PYTHON}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(chosen_python "$ENV{XDG_CACHE_HOME}/stepscope/runtime/bin/python")
else()
  set(chosen_python "$ENV{HOME}/.cache/stepscope/runtime/bin/python")
endif()
set(STEPSCOPE_PYTHON "${chosen_python}" CACHE FILEPATH "The interpreter whose PyTorch the worker uses" FORCE)

# A text file, because Python loses its virtual environment when it is started through a link.
set(support_folder "${PROJECT_BINARY_DIR}/lib/stepscope")
file(WRITE "${support_folder}/interpreter" "${STEPSCOPE_PYTHON}\n")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/core/python" "${support_folder}/python" SYMBOLIC)
