# The .deb and the .rpm: `cpack -G DEB` or `cpack -G RPM` in the build folder.

set(CTPROF_PACKAGE_MAINTAINER "The ctprof authors <packages@ctprof.invalid>" CACHE STRING
  "Who answers for the packages, as NAME <ADDRESS>")

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
# From the top folder, CPack would overwrite the install_manifest.txt of a real installation.
set(CPACK_INSTALL_CMAKE_PROJECTS ${CMAKE_CURRENT_BINARY_DIR} ctprof ALL /)
set(CPACK_PACKAGE_CONTACT "${CTPROF_PACKAGE_MAINTAINER}")
set(CPACK_PACKAGE_VENDOR "${CTPROF_PACKAGE_MAINTAINER}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sampling profiler that writes whole stacks for pprof")
set(CPACK_PACKAGE_DESCRIPTION
"ctprof records whole kernel and user stacks of programs that are built
without frame pointers. It names them, with inlined functions and source
lines, and writes one file for pprof.

The service ctprof-agent stores a profile of each minute. It is installed
disabled.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/stage.cmake)

# The libraries that ctprof loads with dlopen() escape dpkg-shlibdeps and rpmbuild, and so are
# recommended by name.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libmicrohttpd12, libcurl4 | libcurl3-gnutls, libdebuginfod1, pci.ids, binutils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "golang-go, graphviz")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_SPEC_MORE_DEFINE "Packager: ${CTPROF_PACKAGE_MAINTAINER}
Suggests: golang, graphviz
Recommends: libmicrohttpd.so.12()(64bit), libcurl.so.4()(64bit), libdebuginfod.so.1()(64bit), hwdata, binutils")
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/ctprof/agent.conf"
  "%license /usr/share/doc/ctprof/LICENSE")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  /usr/lib/systemd /usr/lib/systemd/system /usr/lib/sysusers.d /usr/share/man /usr/share/man/man1)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm/postun)
string(TIMESTAMP RPM_DATE "%a %b %d %Y" UTC)
set(CPACK_RPM_CHANGELOG_FILE ${CMAKE_CURRENT_BINARY_DIR}/rpm-changelog)
file(WRITE ${CPACK_RPM_CHANGELOG_FILE}
  "* ${RPM_DATE} ${CTPROF_PACKAGE_MAINTAINER} - ${PROJECT_VERSION}-1\n"
  "- Package ctprof ${PROJECT_VERSION}.\n")

include(CPack)
