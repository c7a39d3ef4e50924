add_library(fuzz_support STATIC fuzz.c profile.c unwinding.c)
target_link_libraries(fuzz_support PUBLIC ctprof_core)
set(WRAPPED input_peek input_whole input_next_line file_open_regular file_open_in_root
  file_read_text workers_run)
list(TRANSFORM WRAPPED PREPEND -Wl,--wrap=)
target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer -Wl,--undefined=LLVMFuzzerTestOneInput
  ${WRAPPED})

add_test(NAME fuzz/seeds COMMAND ${SYSTEM_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_seeds.py seeds)
set_tests_properties(fuzz/seeds PROPERTIES LABELS fuzz FIXTURES_SETUP seeds ENVIRONMENT "${PROGRAMS}")

# The same mutations in every run, for about a second each. tools/fuzz runs longer.
set(SLOW_TARGETS json lines perf_data protobuf)
file(GLOB TARGETS CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${TARGETS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)

  string(REGEX REPLACE ^fuzz_ "" target ${name})
  set(runs 2000)
  if(target IN_LIST SLOW_TARGETS)
    set(runs 500)
  endif()
  # With a folder to read, it would add to it, and the next run would differ.
  add_test(NAME fuzz/${target} COMMAND sh -c
    "./${name} -seed=1 -runs=${runs} -timeout=60 -dict=${CMAKE_CURRENT_SOURCE_DIR}/extremes.dict \
-seed_inputs=$(ls -d seeds/${target}/* | paste -sd,)")
  set_tests_properties(fuzz/${target} PROPERTIES LABELS fuzz FIXTURES_REQUIRED seeds TIMEOUT 120
    ENVIRONMENT UBSAN_OPTIONS=print_stacktrace=1)
endforeach()
