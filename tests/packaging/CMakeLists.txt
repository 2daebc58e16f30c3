file(GLOB sources CONFIGURE_DEPENDS *.cpp)
mlbuild_add_tests(packaging ${sources})
set_source_files_properties(package_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "MLBUILD_CMAKE=\"${CMAKE_COMMAND}\";MLBUILD_CPACK=\"${CMAKE_CPACK_COMMAND}\";MLBUILD_TRAINER=$<BOOL:${MLBUILD_TRAINER}>")
