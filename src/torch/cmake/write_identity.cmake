# Run at build time by identity.cmake: with STAGE=draft before compiling, and STAGE=publish after linking.
cmake_minimum_required(VERSION 3.22)

file(GLOB_RECURSE names RELATIVE "${SOURCES}"
  "${SOURCES}/*.cpp" "${SOURCES}/*.h" "${SOURCES}/*.in" "${SOURCES}/*.cmake" "${SOURCES}/CMakeLists.txt")
list(SORT names)
set(listing "")
foreach(name IN LISTS names)
  file(SHA256 "${SOURCES}/${name}" digest)
  string(APPEND listing "${digest}  ${name}\n")
endforeach()
string(SHA256 sources "${listing}")
file(READ "${TEMPLATE}" template)
string(REPLACE "@sources@" "${sources}" identity "${template}")

if(STAGE STREQUAL "draft")
  file(REMOVE "${RESULT}")
  file(WRITE "${DRAFT}" "${identity}")
  return()
endif()

file(READ "${DRAFT}" draft)
if(NOT draft STREQUAL identity)
  file(REMOVE "${DRAFT}")
  message(FATAL_ERROR "The trainer's sources changed while it was being built. Build again.")
endif()
file(WRITE "${RESULT}.partial" "${identity}")
file(RENAME "${RESULT}.partial" "${RESULT}")
