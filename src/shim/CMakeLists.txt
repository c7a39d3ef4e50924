# The library that is loaded into targets. Their glibc may be as old as 2.17.
find_path(OPENCL_HEADER CL/cl_layer.h REQUIRED)

# glibc 2.34 moved these functions into libc, with new symbol versions. Linking against a stand-in
# leaves them without a version, so that they are found in either place.
set(MOVED pthread_create pthread_getcpuclockid dladdr dlclose dlerror dlopen dlsym)
list(TRANSFORM MOVED REPLACE "^.+$" "void \\0(void) {}\n")
string(JOIN "" MOVED ${MOVED})
file(CONFIGURE OUTPUT stand_in.c CONTENT "${MOVED}")
add_library(shim_stand_in SHARED ${CMAKE_CURRENT_BINARY_DIR}/stand_in.c)
target_compile_options(shim_stand_in PRIVATE -w)
target_link_options(shim_stand_in PRIVATE LINKER:-soname,libpthread.so.0)
set_target_properties(shim_stand_in PROPERTIES NO_SONAME ON)

file(GLOB_RECURSE SHIM_SOURCES CONFIGURE_DEPENDS *.c)
add_library(ctprof-gpu MODULE ${SHIM_SOURCES})
add_dependencies(ctprof-gpu shim_stand_in)
target_compile_options(ctprof-gpu PRIVATE -iquote${CMAKE_SOURCE_DIR}/src -O2 -fasynchronous-unwind-tables)
target_link_libraries(ctprof-gpu PRIVATE -Wl,--no-as-needed $<TARGET_FILE:shim_stand_in> -l:libdl.so.2)
# It is stripped here, since the installed file must equal the one that ctprof carries.
target_link_options(ctprof-gpu PRIVATE -s LINKER:--build-id,-z,nodelete,-z,defs,-z,relro,-z,now)
set_target_properties(ctprof-gpu PROPERTIES
  C_VISIBILITY_PRESET hidden SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

foreach(target shim_stand_in ctprof-gpu)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
