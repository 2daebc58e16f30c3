find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
mlbuild_add_tests(torch_tests ${sources} LIBRARIES mlbuild_trainer JPEG::JPEG PNG::PNG)
add_dependencies(torch_tests mlbuild-torch)
