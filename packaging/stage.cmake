# CPack runs this on the installed files, before it packs them. It adds what distributions want.
if(NOT CPACK_GENERATOR MATCHES "^(DEB|RPM)$")
  return()
endif()
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
set(doc "${share}/doc/ctprof")
file(GLOB to_compress "${share}/man/man1/*.1")

if(CPACK_GENERATOR STREQUAL DEB)
  # Debian's zsh looks for packages' completions here alone.
  file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")

  file(RENAME "${doc}/LICENSE" "${doc}/copyright")
  string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(CONFIGURE OUTPUT "${doc}/changelog" CONTENT
"ctprof (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Package ctprof ${CPACK_PACKAGE_VERSION}.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
" @ONLY)
  file(CHMOD "${doc}/changelog" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  list(APPEND to_compress "${doc}/changelog")
endif()

execute_process(COMMAND gzip -9n ${to_compress} COMMAND_ERROR_IS_FATAL ANY)
