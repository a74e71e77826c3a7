find_package(Qt6 REQUIRED COMPONENTS Widgets PrintSupport Svg)
find_package(QCustomPlotQt6 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(stepscope_ui STATIC ${sources})
set_target_properties(stepscope_ui PROPERTIES AUTOMOC ON AUTOGEN_ORIGIN_DEPENDS OFF)
target_compile_definitions(stepscope_ui PRIVATE QCUSTOMPLOT_USE_LIBRARY)
# Drawing time is spent inside Qt, so more optimisation here would only slow the build.
target_compile_options(stepscope_ui PRIVATE "$<$<CONFIG:Release>:-O1>")
target_precompile_headers(stepscope_ui PRIVATE <QtWidgets> <filesystem> <fstream>)
target_link_libraries(stepscope_ui
  PUBLIC stepscope_jobs Qt6::Widgets
  PRIVATE Qt6::Svg QCustomPlotQt6::QCustomPlotQt6)
file(GLOB icons CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/resources/icons/*.svg")
qt_add_resources(stepscope_ui icons PREFIX / BASE "${PROJECT_SOURCE_DIR}/resources"
  FILES ${icons})

add_executable(stepscope-desktop "${PROJECT_SOURCE_DIR}/app/desktop/main.cpp")
target_link_libraries(stepscope-desktop PRIVATE stepscope_ui)
