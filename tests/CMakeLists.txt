pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB UNIT_TESTS CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${UNIT_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ctprof_core PkgConfig::CMOCKA)
  # Some tests unwind and name themselves.
  target_compile_options(${name} PRIVATE -g -fomit-frame-pointer -fno-optimize-sibling-calls)
  add_test(NAME unit/${name} COMMAND ${name})
  set_tests_properties(unit/${name} PROPERTIES LABELS unit TIMEOUT 120)
endforeach()

add_executable(benchmark_recorder benchmark/recorder.c)
target_link_libraries(benchmark_recorder PRIVATE ctprof_core)

add_custom_command(
  OUTPUT profile.descriptor
  COMMAND ${PROTOC_C} --descriptor_set_out=profile.descriptor -I ${CMAKE_SOURCE_DIR}/proto
          profile.proto nflxprofile.proto push.proto
  DEPENDS ${CMAKE_SOURCE_DIR}/proto/profile.proto ${CMAKE_SOURCE_DIR}/proto/nflxprofile.proto
          ${CMAKE_SOURCE_DIR}/proto/push.proto
  VERBATIM)
add_custom_target(descriptor ALL DEPENDS profile.descriptor)

# The distribution's Python, since its packages bring pytest and protobuf.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)
set(PROGRAMS
  "CTPROF=$<TARGET_FILE:ctprof>;CTPROF_DESCRIPTOR=${CMAKE_CURRENT_BINARY_DIR}/profile.descriptor")
file(GLOB SYSTEM_TESTS CONFIGURE_DEPENDS system/test_*.py)
foreach(source ${SYSTEM_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME system/${name}
    COMMAND ${SYSTEM_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${source})
  set_tests_properties(system/${name} PROPERTIES LABELS system TIMEOUT 600 ENVIRONMENT "${PROGRAMS}")
endforeach()

# Two tests run at a time. The longest starts first, and those that go by wall time run alone.
set_tests_properties(system/test_guest PROPERTIES COST 1000 TIMEOUT 1200) # for two boots
set_tests_properties(system/test_waits PROPERTIES RUN_SERIAL ON)

if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
  add_subdirectory(fuzz)
endif()
