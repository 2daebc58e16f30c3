# What `cmake --install` and CPack lay out. mlbuild finds lib/mlbuild from its own place, so these folders are
# fixed, and the whole can be moved.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME engine)
install(TARGETS mlbuild DESTINATION bin)
install(TARGETS mlbuild-re2 mlbuild-http DESTINATION lib/mlbuild)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/rules DESTINATION share/mlbuild)
install(FILES ${PROJECT_SOURCE_DIR}/environment.yml DESTINATION share/mlbuild)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/mlbuild)

# Installs what `mlbuild ARGUMENT...` prints, so that it describes the very program that is installed.
function(install_printed path)
  install(CODE "
    set(file \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${path}\")
    message(STATUS \"Installing: \${file}\")
    execute_process(COMMAND \"$<TARGET_FILE:mlbuild>\" ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE \"\${file}\" \"\${text}\")
    file(CHMOD \"\${file}\" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${path}\")")
endfunction()

install_printed(share/man/man1/mlbuild.1 manual)
install_printed(share/bash-completion/completions/mlbuild "completion bash")
install_printed(share/zsh/vendor-completions/_mlbuild "completion zsh")

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME mlbuild-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "mlbuild developers <mlbuild@localhost>" CACHE STRING "The maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "build system for machine learning")
set(CPACK_PACKAGE_DESCRIPTION "It reruns the stale steps of a pipeline, and records what made every model.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
include(debian_dependencies.cmake)
include(CPack)
