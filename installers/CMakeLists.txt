# Components: `headless` is the command line, the recorder and the collector; `worker` and `desktop` add to it.
set(support lib/stepscope)

install(TARGETS stepscope RUNTIME DESTINATION bin COMPONENT headless)
install(TARGETS stepscope_collector LIBRARY DESTINATION ${support} COMPONENT headless)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/core/python" DESTINATION ${support} COMPONENT headless
  PATTERN __pycache__ EXCLUDE PATTERN *.egg-info EXCLUDE)
install(FILES files/completion.bash DESTINATION share/bash-completion/completions RENAME stepscope COMPONENT headless)
install(FILES files/NOTICES.md DESTINATION share/doc/stepscope COMPONENT headless)
# The archives and the wheel carry their libraries here. Unlike LD_LIBRARY_PATH, a search path
# in the program is not inherited by the script that it records.
set_target_properties(stepscope PROPERTIES INSTALL_RPATH "$ORIGIN/../${support}/libraries")

if(STEPSCOPE_WORKER)
  # PyTorch lies in each user's cache folder, so a script in bin finds it.
  set_target_properties(stepscope-worker PROPERTIES INSTALL_RPATH "")
  install(TARGETS stepscope-worker RUNTIME DESTINATION ${support} COMPONENT worker)
  install(PROGRAMS files/worker.sh DESTINATION bin RENAME stepscope-worker COMPONENT worker)
  install(PROGRAMS environment.sh DESTINATION ${support} COMPONENT worker)
  install(FILES requirements/constraints.txt requirements/runtime.txt DESTINATION ${support}/requirements
    COMPONENT worker)
endif()

if(TARGET stepscope-desktop)
  set_target_properties(stepscope-desktop PROPERTIES INSTALL_RPATH "$ORIGIN/../${support}/libraries")
  install(TARGETS stepscope-desktop RUNTIME DESTINATION bin COMPONENT desktop)
  install(FILES files/stepscope.desktop DESTINATION share/applications COMPONENT desktop)
  install(FILES files/stepscope.xml DESTINATION share/mime/packages COMPONENT desktop)
  install(FILES "${PROJECT_SOURCE_DIR}/resources/icons/stepscope.svg"
    DESTINATION share/icons/hicolor/scalable/apps COMPONENT desktop)
endif()
