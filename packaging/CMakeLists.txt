# What `cmake --install` installs. packages.cmake makes a .deb and an .rpm of the same.
include(GNUInstallDirs)

set(CTPROF_NATIVE "" CACHE FILEPATH
  "For a cross build without an emulator: a ctprof of the same sources that runs on this machine")

install(TARGETS ctprof)
install(FILES ../README.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)
install(FILES parca.yaml container/daemonset.yaml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

# systemd looks in lib, also where libraries go to lib64.
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME ctprof.conf)
install(CODE "set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")")
install(SCRIPT systemd/install.cmake)

# The man pages and the completions are made from the help texts.
if(CTPROF_NATIVE)
  set(HELP_COMMAND ${CTPROF_NATIVE})
elseif(CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING)
  set(HELP_COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:ctprof>)
else()
  message(STATUS "No man pages or completions, since this ctprof cannot run here. "
    "For them, set CMAKE_CROSSCOMPILING_EMULATOR or CTPROF_NATIVE")
  return()
endif()
set(HELP ${CMAKE_CURRENT_BINARY_DIR}/help)
file(GLOB HELP_SOURCES CONFIGURE_DEPENDS help/*)
string(TIMESTAMP TODAY %Y-%m-%d UTC)
add_custom_command(
  OUTPUT ${HELP}/done
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/help/generate ${HELP} ${PROJECT_VERSION} ${TODAY} ${HELP_COMMAND}
  DEPENDS ctprof ${CTPROF_NATIVE} ${HELP_SOURCES}
  COMMENT "Generating the man pages and completions"
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${HELP}/done)
install(DIRECTORY ${HELP}/man1 TYPE MAN)
install(FILES ${HELP}/ctprof.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME ctprof)
install(FILES ${HELP}/ctprof.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _ctprof)

# A package's dependencies are read off the libraries of this machine.
if(NOT CMAKE_CROSSCOMPILING)
  include(packages.cmake)
endif()
