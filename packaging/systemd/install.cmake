# Installs the unit and its config file. It runs when installing, since only then is the prefix known.
# BINDIR is set.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY "${prefix}")
cmake_path(APPEND prefix lib/systemd/system OUTPUT_VARIABLE unit_folder)
set(PROGRAM "${BINDIR}/ctprof")
if(prefix MATCHES "^/(usr(/local)?)?$")
  set(config_folder /etc/ctprof)
else()
  set(config_folder "${prefix}/etc/ctprof")
endif()
set(CONFIG "${config_folder}/agent.conf")
string(JOIN " " CAPABILITIES CAP_BPF CAP_PERFMON CAP_IPC_LOCK CAP_SYS_NICE CAP_SYS_ADMIN CAP_SYS_PTRACE
  CAP_DAC_READ_SEARCH CAP_CHECKPOINT_RESTORE CAP_SYSLOG)

# The first step makes the folder, and enters the unit in install_manifest.txt.
set(unit "$ENV{DESTDIR}${unit_folder}/ctprof-agent.service")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/ctprof-agent.service.in" DESTINATION "${unit_folder}"
  RENAME ctprof-agent.service)
configure_file("${CMAKE_CURRENT_LIST_DIR}/ctprof-agent.service.in" "${unit}" @ONLY NO_SOURCE_PERMISSIONS)

# The config file is the user's: it is never replaced, and stays out of the manifest.
if(EXISTS "$ENV{DESTDIR}${CONFIG}")
  message(STATUS "Keeping: $ENV{DESTDIR}${CONFIG}")
else()
  file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/agent.conf" DESTINATION "${config_folder}")
  list(POP_BACK CMAKE_INSTALL_MANIFEST_FILES)
endif()
